"""A model of the original, for trials: its table of nodes, and the lines that it logs."""

import time
from pathlib import Path

import hostlist

from slurmsync.emulator.slurm import ACTIVE
from slurmsync.emulator.world import World

_POWER = {"POWER_DOWN", "POWERING_UP", "POWERING_DOWN", "POWERED_DOWN"}


def run_original(world: World, log: Path) -> None:
    def tell(words: str, name: str) -> None:
        told.setdefault(words, []).append(name)

    def update(name: str, state: str, words: str, reason: str = "") -> None:
        world.slurm.update(name, state, reason)
        tell(words, name)

    told: dict[str, list[str]] = {}
    vms = {vm["name"]: vm for vm in world.compute.instances.values()}
    for name in sorted({*world.slurm.nodes, *vms}):
        node, vm = world.slurm.nodes.get(name), vms.get(name)
        flags, down = (node.flags, node.base == "DOWN") if node else ({"POWERED_DOWN"}, False)
        if vm is None and "POWERING_UP" not in flags:
            if (down and "POWERED_DOWN" in flags) or "POWERING_DOWN" in flags:
                update(name, "resume", "nodes to idle")
            elif not flags & _POWER and down:
                update(name, "power_down", "instances to power down")
            elif not flags & _POWER:
                update(name, "down", "nodes set down", "Unbacked instance")
            elif "POWERED_DOWN" in flags and name in world.static:
                update(name, "power_up", "instances to resume")
        elif vm and vm["status"] == "TERMINATED" and not flags & {"POWERED_DOWN", "POWERING_DOWN"}:
            if vm["scheduling"].get("preemptible"):
                update(name, "down", "nodes set down", "Preempted instance")
                world.compute.set_status(vm, "RUNNING")
                tell("instances restarted", name)
                tell("instances to start", name)
            elif not down:
                update(name, "down", "nodes set down", "Instance terminated")
        elif vm and vm["status"] == "RUNNING" and "POWERED_DOWN" in flags:
            world.compute.remove(vm)
            tell("instances to delete", name)

    alive = {str(job.id) for job in world.slurm.jobs.values() if job.state in (*ACTIVE, "PENDING")}
    for key, policy in list(world.compute.policies.items()):
        if policy["name"].split("-")[-2] not in alive:
            del world.compute.policies[key]
            tell("placement groups", policy["name"])
    for words, names in told.items():
        _log(world, log, f"INFO: {len(names)} {words} ({hostlist.collect_hostlist(names)})")


def fail_to_sync(world: World, log: Path) -> None:
    """A run that syncs no node, as from v1.89 beside a VM whose nodeset has left the config."""
    traceback = "Traceback (most recent call last):\n  File \"slurmsync.py\"\nKeyError: 'old'"
    _log(world, log, f"ERROR: failed to sync instances\n{traceback}")


def _log(world: World, log: Path, message: str) -> None:
    now = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(world.clock.now()))
    log.parent.mkdir(exist_ok=True)
    with log.open("a") as file:
        print(f"{now},000 {message}", file=file)
