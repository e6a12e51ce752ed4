"""The simulated cluster's config, settings and folder."""

import json
import re

import hostlist
import yaml

from slurmsync.emulator.compute import ZONES
from tests.support.bucket import publish, renderable
from tests.support.site import nodeset
from tests.support.sizes import sizes_in

HOME_ZONES = ZONES[:3]
SLICE = ("c-tpu-0", "c-tpu-1")
FEWEST, MOST = 5, 9  # Nodes of the nodeset that is resized.
CHECK = "probe.sh"


def choose_settings(random):
    """Short waits, so that a run of an hour or two gets past them."""
    return {
        "recovery": random.choice(["restart", "restart", "recreate", "leave"]),
        "clean_up": random.random() < 0.5,
        "orphan_grace": 90,
        "stuck_after": 300,
        "clean_up_grace": 600,
        "brake_minimum": random.choice([2, 20]),
        "crowded_zone": random.choice([1, 500]),
        "nodesets": {"fixed": {"checks": [CHECK]}} if random.random() < 0.5 else {},
        "replace_at_once": random.choice([1, 3]),
        "drain_rules": [
            {"reason": "NHC: *", "action": "replace"},
            {"reason": "leaky *", "action": "reboot"},
        ],
        "pid_file": "slurmsync.pid",
        "custom_scripts_dir": "custom",
        "delete_queue_dir": "queue",
        "repairs_file": "repairs.json",
    }


class Site:
    def __init__(self, folder, settings, split):
        self.folder, self.settings, self.split = folder, settings, split
        self.config_path, self.state_dir = folder / "config.yaml", folder / ".slurmsync"
        self.cloud = None  # The world's, once there is one.
        self.config = {"slurm_cluster_name": "c", "project": "p", "nodeset": {"n": nodeset()}}
        self.config = renderable(self, FEWEST + 2, slurm_log_dir=str(folder))
        nodesets, partitions = self.config["nodeset"], self.config["partitions"]
        upkeep = {"enable_maintenance_reservation": True, "enable_opportunistic_maintenance": True}
        more = {"fixed": nodeset(4, **upkeep), "spot": nodeset(3, 3), "once": nodeset(0, 3)}
        for name, counts in more.items():
            nodesets[name] = nodesets["n"] | counts | {"nodeset_name": name}
        tpu = {"nodeset_name": "tpu", "zone": ZONES[0], "node_type": "v3-32", "preemptible": True}
        self.config["nodeset_tpu"] = {"tpu": nodeset(len(SLICE), **tpu)}
        partitions["p"] |= {"partition_nodeset": ["n", "fixed", "spot"]}
        partitions["p"] |= {"partition_nodeset_tpu": ["tpu"]}
        partitions["once"] = {"partition_name": "once", "partition_nodeset": ["once"]}
        partitions["once"] |= {"enable_job_exclusive": True}
        self.config |= {"login_groups": {}} if split else {}

    def install(self):
        self.config_path.write_text(json.dumps(self.config))
        (self.folder / "slurmsync.yaml").write_text(json.dumps(self.settings))
        for name in ("queue", "custom", "etc"):
            (self.folder / name).mkdir(exist_ok=True)
        check = f"#!/bin/sh\n[ ! -e {self.folder}/unfit-$SLURMD_NODENAME ]\n"
        (self.folder / CHECK).write_text(check)
        (self.folder / "custom/perform_maintenance.sh").write_text("#!/bin/sh\n")

    def publish(self, size):
        self.config["nodeset"]["n"]["node_count_dynamic_max"] = size
        publish(self, self.config, self.split)

    def installed(self):
        return yaml.load(self.config_path.read_bytes(), yaml.CSafeLoader)

    def sizes_in_files(self):
        return sizes_in((self.folder / "etc/cloud.conf").read_text())

    def excluded_in_files(self):
        text = (self.folder / "etc/cloud.conf").read_text()
        return set(hostlist.expand_hostlist(re.findall(r"^SuspendExcNodes=(\S+)", text, re.M)[-1]))


def node_names(config, static_only=False):
    return [
        f"c-{name}-{index}"
        for name, each in (config["nodeset"] | config.get("nodeset_tpu", {})).items()
        for index in range(
            each["node_count_static"] + (0 if static_only else each["node_count_dynamic_max"])
        )
    ]
