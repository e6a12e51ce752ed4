"""A model of the original, for trials: its table of nodes, and the lines that it logs."""

import time
from pathlib import Path

import hostlist

from slurmsync.emulator.protocol import Json
from slurmsync.emulator.slurm import ACTIVE
from slurmsync.emulator.slurm_records import Node
from slurmsync.emulator.world import World

_POWER = {"POWER_DOWN", "POWERING_UP", "POWERING_DOWN", "POWERED_DOWN"}


def run_original(world: World, log: Path) -> None:
    run = _Run(world)
    run.sync_nodes()
    run.delete_unused_policies()
    for message, names in run.messages.items():
        _log(world, log, f"INFO: {len(names)} {message} ({hostlist.collect_hostlist(names)})")


class _Run:
    def __init__(self, world: World) -> None:
        self._world = world
        self.messages: dict[str, list[str]] = {}  # With the names that each is logged for.

    def sync_nodes(self) -> None:
        nodes = self._world.slurm.nodes
        vms = {vm["name"]: vm for vm in self._world.compute.instances.values()}
        for name in sorted({*nodes, *vms}):
            node = nodes.get(name) or Node(name)  # A node that Slurm lacks counts as powered down.
            if name in vms:
                self._sync_with_vm(node, vms[name])
            elif "POWERING_UP" not in node.flags:
                self._sync_without_vm(node)

    def _sync_without_vm(self, node: Node) -> None:
        is_down = node.base == "DOWN"
        is_powered_down = "POWERED_DOWN" in node.flags
        has_power_flag = bool(node.flags & _POWER)
        if (is_down and is_powered_down) or "POWERING_DOWN" in node.flags:
            self._update(node, "resume", "nodes to idle")
        elif is_down and not has_power_flag:
            self._update(node, "power_down", "instances to power down")
        elif not has_power_flag:
            self._update(node, "down", "nodes set down", "Unbacked instance")
        elif is_powered_down and node.name in self._world.static:
            self._update(node, "power_up", "instances to resume")

    def _sync_with_vm(self, node: Node, vm: Json) -> None:
        if vm["status"] == "TERMINATED" and not node.flags & {"POWERED_DOWN", "POWERING_DOWN"}:
            if vm["scheduling"].get("preemptible"):
                self._update(node, "down", "nodes set down", "Preempted instance")
                self._world.compute.set_status(vm, "RUNNING")
                self._note("instances restarted", node.name)
                self._note("instances to start", node.name)
            elif node.base != "DOWN":
                self._update(node, "down", "nodes set down", "Instance terminated")
        elif vm["status"] == "RUNNING" and "POWERED_DOWN" in node.flags:
            self._world.compute.remove(vm)
            self._note("instances to delete", node.name)

    def delete_unused_policies(self) -> None:
        jobs = self._world.slurm.jobs.values()
        live_ids = {str(job.id) for job in jobs if job.state in (*ACTIVE, "PENDING")}
        policies = self._world.compute.policies
        for key, policy in list(policies.items()):
            job_id = policy["name"].split("-")[-2]
            if job_id not in live_ids:
                del policies[key]
                self._note("placement groups", policy["name"])

    def _update(self, node: Node, state: str, message: str, reason: str = "") -> None:
        self._world.slurm.update(node.name, state, reason)
        self._note(message, node.name)

    def _note(self, message: str, name: str) -> None:
        self.messages.setdefault(message, []).append(name)


def fail_to_sync(world: World, log: Path) -> None:
    """A run that syncs no node, as from v1.89 beside a VM whose nodeset has left the config."""
    traceback = "Traceback (most recent call last):\n  File \"slurmsync.py\"\nKeyError: 'old'"
    _log(world, log, f"ERROR: failed to sync instances\n{traceback}")


def _log(world: World, log: Path, message: str) -> None:
    now = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(world.clock.now()))
    log.parent.mkdir(exist_ok=True)
    with log.open("a") as file:
        print(f"{now},000 {message}", file=file)
