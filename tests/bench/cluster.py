"""The cluster of one case: its config, bucket, machines and controller."""

import json
import sys
from pathlib import Path

import yaml

from slurmsync.emulator.compute import ZONES
from tests.bench import controller
from tests.support.bucket import PROGRAMS, publish
from tests.support.site import SAMPLES, RealSite, sample_config

_SMALL_NODESETS = {"mpi": 16, "gpu": 4}
_PLACED, SPOT = "mpi", "burst"


class BenchSite(RealSite):
    def __init__(self, folder, case, server, slurm):
        self.case = case
        self.zones = list(ZONES[: case.zones])
        self.sizes = _SMALL_NODESETS | {SPOT: case.nodes - sum(_SMALL_NODESETS.values())}
        super().__init__(folder, _config(self.sizes, self.zones), server, slurm)
        self.name = self.config["slurm_cluster_name"]
        self.program = [str(Path(sys.executable).with_name("slurmsync"))]
        # Nothing of the caller's, which could hold a proxy or switch bytecode off.
        self.env = server.environ | {
            "PATH": f"{folder / 'bin'}:{slurm.path}",
            "SLURM_CONF": str(slurm.conf),
            "HOME": str(folder),
        }
        controller.start_with_nodes_up(
            slurm, {f"{self.name}-{nodeset}": size for nodeset, size in self.sizes.items()}
        )
        self.compute.quotas.a_minute["read"] *= 5  # The samples follow each other within a minute.
        self._furnish_host()
        self._fill_bucket()
        self._fill_project()

    def node(self, nodeset, index):
        return f"{self.name}-{nodeset}-{index}"

    def add_machine(self, nodeset, index):
        zone = self.zones[index % len(self.zones)]
        vm = self.add_vm(self.node(nodeset, index), zone=zone, spot=nodeset == SPOT)
        if nodeset == _PLACED:
            vm["resourceStatus"] = {"physicalHost": f"/{zone}/rack{index // 4}/host{index}"}
        return vm

    def _furnish_host(self):
        programs, etc = self.folder / "bin", self.folder / "etc"
        programs.mkdir()
        etc.mkdir()
        stand_ins = [programs / "systemctl", programs / "wall"]
        for path in (*stand_ins, *(self.folder / name for name in PROGRAMS)):
            path.write_text("#!/bin/sh\n")
            path.chmod(0o755)
        controller.provide_commands(self.slurm, programs, self.case.jobs)
        self.configure(slurm_bin_dir=str(programs), output_dir=str(etc))
        self.set(custom_scripts_dir=str(self.folder / "custom"))

    def _fill_bucket(self):
        """The warm-up installs these scripts, and stores the hash of this config."""
        main = dict(self.config)
        groups = main.pop("login_groups")
        publish(self, main, split=True)
        put = self.cloud.storage.put
        for name, group in groups.items():
            put(f"files/login_group_configs/{name}.yaml", yaml.safe_dump(group).encode())
        for script in (SAMPLES / "configs" / "split" / "bucket").glob("*/slurm-*-script-*"):
            put(f"files/{script.name}", script.read_bytes())
        self.cloud.attributes["slurm_instance_role"] = self.case.role
        if self.case.role == "login":
            self.cloud.attributes["slurm_login_group"] = next(iter(groups))

    def _fill_project(self):
        for nodeset, size in self.sizes.items():
            for index in range(size):
                vm = self.add_machine(nodeset, index)
        # As if the topology had been rendered with them: the controller here has none to change.
        vms = self.compute.instances.values()
        hosts = {
            v["name"]: v["resourceStatus"]["physicalHost"] for v in vms if "resourceStatus" in v
        }
        summary = self.folder / "etc/cloud_topology.summary.json"
        summary.write_text(json.dumps({"physical_host": hosts}))
        # The host's own attributes come in one reply, startup script and all.
        self.cloud.attributes |= {item["key"]: item["value"] for item in vm["metadata"]["items"]}
        for job in range(controller.FIRST_JOB, controller.FIRST_JOB + self.case.policies):
            self.compute.add_policy(f"{self.name}-slurmgcp-managed-{_PLACED}-{job}-0")


def _config(sizes, zones):
    """The sample cluster, with only its ordinary nodesets."""
    config = sample_config("split/local")
    changes = {
        "enable_maintenance_reservation": False,
        "enable_opportunistic_maintenance": False,
        "node_count_static": 0,
        "zone_target_shape": "ANY" if zones[1:] else "ANY_SINGLE_ZONE",
    }
    nodesets = {}
    for name, size in sizes.items():
        nodeset = nodesets[name] = config["nodeset"][name] | changes
        region = nodeset["zone_policy_allow"] + nodeset["zone_policy_deny"]
        nodeset["zone_policy_deny"] = sorted(set(region) - set(zones))
        nodeset["zone_policy_allow"] = list(zones)
        nodeset["node_count_dynamic_max"] = size
    partitions = {"batch": config["partitions"]["batch"] | {"partition_nodeset": list(sizes)}}
    return config | {
        "nodeset": nodesets,
        "partitions": partitions,
        "nodeset_dyn": {},
        "nodeset_tpu": {},
    }
