"""How things really stand, read from the world and never from slurmsync."""

from datetime import datetime
from typing import NamedTuple

from slurmsync.emulator.slurm import ACTIVE

_TPU_STATUS = {"READY": "RUNNING", "DELETING": "STOPPING", "PREEMPTED": "TERMINATED"}


class NodeFacts(NamedTuple):
    down: bool = False
    off: bool = True  # Powered down or on its way there. So is a node that does not exist.
    booting: bool = False
    has_job: bool = False
    drainer: str = (
        ""  # "person", "Slurm", "slurmsync"; or "repair" or "rule", which ask for a step.
    )
    downed_by_person: bool = False
    reason: str = ""

    @property
    def up(self):
        return not (self.down or self.off or self.booting)


class MachineFacts(NamedTuple):
    id: str = ""
    status: str = ""  # Empty if there is no machine.
    zone: str = ""
    started: str = ""
    healthy: bool = False  # Its slurmd is alive, or is going to start.
    serves: bool = False
    stopped_by_person: bool = False
    is_tpu: bool = False
    to_replace: bool = False
    has_a_notice: bool = False  # Of a hardware fault.

    def age(self, now):
        return now - datetime.fromisoformat(self.started).timestamp()


def nodes_of(world):
    busy = {name for job in world.slurm.jobs.values() if job.state in ACTIVE for name in job.nodes}
    return {name: _node(world, node, name in busy) for name, node in world.slurm.nodes.items()}


def _node(world, node, has_job):
    down, flags = node.base == "DOWN", node.flags
    off = "POWERED_DOWN" in flags or "POWERING_DOWN" in flags
    booting = "POWERING_UP" in flags or flags >= {"POWER_UP", "POWERED_DOWN"}
    return NodeFacts(
        down,
        off and not booting,
        booting,
        has_job,
        drainer_of(world, node) if "DRAIN" in flags or "FAIL" in flags else "",
        down and world.downs_by_people.get(node.name) == node.reason,
        node.reason,
    )


def drainer_of(world, node):
    if "FAIL" not in node.flags and node.reason.startswith("slurmsync: check"):
        return "test" if node.name in world.remedied else "person"
    if "FAIL" in node.flags or node.reason.startswith(("slurmsync: check", "slurmsync: host")):
        return "person"  # Only one may end these.
    if node.reason.startswith(
        ("Low ", "gres/", "Epilog error")
    ):  # An invalid registration replaces anybody's reason.
        return "Slurm"
    return world.drainers.get(node.name, "Slurm")


def machines_of(world):
    """By the name of each node that they back."""
    machines = {vm["name"]: vm_facts(world, vm) for vm in world.compute.instances.values()}
    for tpu in world.cloud.tpus.nodes.values():
        status = _TPU_STATUS.get(tpu["state"], tpu["state"])
        started = tpu["createTime"].removesuffix("000Z") + "+00:00"
        for name in workers_of(tpu):
            health = _health(world, name, status)
            machines[name] = MachineFacts(tpu["id"], status, "", started, *health, is_tpu=True)
    return machines


def vm_facts(world, vm):
    return MachineFacts(
        vm["id"],
        vm["status"],
        vm["zone"].rpartition("/")[2],
        vm["lastStartTimestamp"],
        *_health(world, vm["name"], vm["status"]),
        _is_stopped_by_person(world, vm),
        to_replace=vm["id"] in world.to_replace,
        has_a_notice="maintenanceReasons"
        in vm.get("resourceStatus", {}).get("upcomingMaintenance", {}),
    )


def _is_stopped_by_person(world, vm):
    started = datetime.fromisoformat(vm["lastStartTimestamp"]).timestamp()
    return vm["status"] != "STAGING" and world.stopped_by_people.get(vm["id"], 0) >= started


def workers_of(tpu):
    return [entry.partition(":")[2] for entry in tpu["metadata"]["slurm_names"].split(";")]


def _health(world, name, status):
    healthy = status in ("STAGING", "RUNNING") and name not in world.never_registers
    healthy = healthy and not (world.is_hung(name) or world.is_cut_off)
    return healthy, healthy and world.serves(name)
