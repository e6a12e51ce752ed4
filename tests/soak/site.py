"""The simulated cluster's config, settings and folder."""

import json

import yaml

from slurmsync.emulator.compute import ZONES
from tests.support.bucket import publish, renderable
from tests.support.site import nodeset

HOME_ZONES = ZONES[:3]
SLICE = ("c-tpu-0", "c-tpu-1")
FEWEST, MOST = 5, 9  # Nodes of the nodeset that is resized.


def choose_settings(random):
    """Short waits, so that a run of an hour or two gets past them."""
    return {
        "recovery": random.choice(["restart", "restart", "recreate", "leave"]),
        "clean_up": random.random() < 0.5,
        "stuck_after": 300,
        "clean_up_grace": 600,
        "brake_minimum": random.choice([2, 20]),
        "crowded_zone": random.choice([1, 500]),
        "pid_file": "slurmsync.pid",
        "custom_scripts_dir": "custom",
    }


class Site:
    def __init__(self, folder, settings):
        self.folder, self.settings = folder, settings
        self.config_path, self.state_dir = folder / "config.yaml", folder / ".slurmsync"
        self.cloud = None  # The world's, once there is one.
        self.config = {"slurm_cluster_name": "c", "project": "p", "nodeset": {"n": nodeset()}}
        self.config = renderable(self, FEWEST + 2, slurm_log_dir=str(folder))
        nodesets, partition = self.config["nodeset"], self.config["partitions"]["p"]
        for name, counts in (("fixed", nodeset(4)), ("spot", nodeset(3, 3))):
            nodesets[name] = nodesets["n"] | counts | {"nodeset_name": name}
        tpu = {"nodeset_name": "tpu", "zone": ZONES[0], "node_type": "v3-32", "preemptible": True}
        self.config["nodeset_tpu"] = {"tpu": nodeset(len(SLICE), **tpu)}
        partition |= {"partition_nodeset": list(nodesets), "partition_nodeset_tpu": ["tpu"]}
        self.config_path.write_text(json.dumps(self.config))
        (folder / "slurmsync.yaml").write_text(json.dumps(settings))

    def publish(self, size):
        self.config["nodeset"]["n"]["node_count_dynamic_max"] = size
        publish(self, self.config)

    def installed(self):
        return yaml.load(self.config_path.read_bytes(), yaml.CSafeLoader)


def node_names(config, static_only=False):
    return [
        f"c-{name}-{index}"
        for name, each in (config["nodeset"] | config["nodeset_tpu"]).items()
        for index in range(
            each["node_count_static"] + (0 if static_only else each["node_count_dynamic_max"])
        )
    ]
