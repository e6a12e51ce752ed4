"""The demo's cluster, staged with every kind of drift."""

from typing import Any

from slurmsync.emulator.world import SimulatedClock, World

_SUBNETWORK = "projects/demo/regions/us-central1/subnetworks/demo"
START = 1_772_442_000  # 2026-03-02 09:00 UTC. It is fixed, so that every run prints the same.
QUIET_TIME = 1200  # For how long all was well before that.
CONFIG: dict[str, Any] = {
    "slurm_cluster_name": "demo",
    "project": "demo",
    "nodeset": {
        "base": {"node_count_static": 2, "subnetwork": _SUBNETWORK},
        "cpu": {"node_count_dynamic_max": 5, "subnetwork": _SUBNETWORK},
        "spot": {"node_count_dynamic_max": 2, "subnetwork": _SUBNETWORK},
    },
}


def stage() -> World:
    """A node of each status, a hung node, and a job that has just lost a Spot VM."""
    world = World(CONFIG, SimulatedClock(START - QUIET_TIME))
    slurm, compute = world.slurm, world.compute
    compute.operation_seconds = 20
    world.spot = {"demo-spot-0", "demo-spot-1"}
    for name in ("base-1", "cpu-0", "cpu-1", "cpu-2", "spot-0", "spot-1"):
        world.bring_up(f"demo-{name}")

    def vm(name: str) -> dict[str, Any]:
        return compute.find(f"demo-{name}") or {}

    ended = slurm.submit(["demo-cpu-0"])
    slurm.end(ended)
    compute.add_policy(f"demo-slurmgcp-managed-cpu-{ended.id}-0")
    slurm.submit(["demo-spot-0", "demo-spot-1"], user="researcher")

    world.clock.sleep(QUIET_TIME)
    world.hang("demo-base-1")
    slurm.update("demo-base-1", "down", "Not responding")
    slurm.nodes["demo-base-1"].flags.add("NOT_RESPONDING")
    compute.halt(vm("spot-1"))
    compute.halt(vm("cpu-0"), "stop", user="admin@example.com")
    compute.remove(vm("cpu-1"))
    compute.remove(vm("cpu-2"))
    slurm.update("demo-cpu-2", "down", "Not responding")
    slurm.update("demo-cpu-3", "down", "ResumeTimeout reached")
    for name, options in (("cpu-4", {}), ("old-0", {"status": "TERMINATED"})):
        world.never_registers.add(f"demo-{name}")
        world.add_vm(f"demo-{name}", **options)
    return world


def stop_a_spot_vm(world: World, by_hand: bool) -> None:
    vm = world.compute.find("demo-spot-0")
    if vm is None:
        return
    if by_hand:
        world.compute.halt(vm, "stop", user="admin@example.com")
    else:
        world.compute.halt(vm)
