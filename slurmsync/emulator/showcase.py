"""The demo's cluster, staged with every kind of drift."""

from typing import Any

from slurmsync.emulator.world import SimulatedClock, World

_SUBNETWORK = "projects/demo/regions/us-central1/subnetworks/demo"
CONFIG: dict[str, Any] = {
    "slurm_cluster_name": "demo",
    "project": "demo",
    "nodeset": {
        "base": {"node_count_static": 3, "subnetwork": _SUBNETWORK},
        "cpu": {"node_count_dynamic_max": 8, "subnetwork": _SUBNETWORK},
        "spot": {"node_count_dynamic_max": 2, "subnetwork": _SUBNETWORK},
    },
}


def stage(now: float) -> World:
    world = World(CONFIG, SimulatedClock(now - 1200))
    slurm, compute = world.slurm, world.compute
    compute.operation_seconds = 20
    world.spot = {"demo-spot-0", "demo-spot-1"}
    for name in ("base-0", "base-2", "cpu-0", "cpu-1", "cpu-2", "cpu-3", "spot-0", "spot-1"):
        world.bring_up(f"demo-{name}")

    def vm(name: str) -> dict[str, Any]:
        return compute.find(f"demo-{name}") or {}

    healthy = slurm.submit(["demo-cpu-0"])
    slurm.submit(["demo-spot-0", "demo-spot-1"])
    ended = slurm.submit(["demo-base-0"])
    slurm.end(ended)
    for job in (healthy, ended):
        compute.add_policy(f"demo-slurmgcp-managed-cpu-{job.id}-0")

    world.clock.sleep(1200)
    world.hang("demo-base-2")
    slurm.update("demo-base-2", "down", "Not responding")
    slurm.nodes["demo-base-2"].flags.add("NOT_RESPONDING")
    compute.halt(vm("spot-1"))
    compute.halt(vm("cpu-1"), "stop", user="admin@example.com")
    compute.remove(vm("cpu-2"))
    compute.remove(vm("cpu-3"))
    slurm.update("demo-cpu-3", "down", "Not responding")
    slurm.update("demo-cpu-4", "down", "ResumeTimeout reached")
    slurm.update("demo-cpu-5", "drain", "bad DIMM, leave it")
    for name, options in (("cpu-6", {}), ("old-0", {}), ("old-1", {"status": "TERMINATED"})):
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
