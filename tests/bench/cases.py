"""What is measured, and the targets."""

from typing import NamedTuple


class Case(NamedTuple):
    title: str
    nodes: int
    targets: dict  # The most that each figure may be.
    role: str = "controller"
    zones: int = 1
    latency: float = 0
    scene: str = "Quiet"  # Of scenes.py or waves.py.
    lost: int = 0  # How many VMs.
    jobs: int = 0
    policies: int = 0
    baseline: str = ""  # The case that its growth is measured from.


_ONE_LISTING = {"floors": 1.2, "bucket_listings": 1}

CASES = {
    "quiet-100": Case("Quiet pass, 100 nodes", 100, {"floors": 1.4}),
    "quiet-10k": Case(
        "Quiet pass, 10,000 nodes",
        10_000,
        {"floors": 1.35, "peak_mb": 62, "requests": 25, "read_mb": 6},
    ),
    "preempted": Case(
        "2,000 of 10,000 preempted at once", 10_000, {"floors": 3.5}, scene="Preemption", lost=2000
    ),
    "after": Case("The pass after that", 10_000, {"floors": 2.2}, scene="Aftermath", lost=2000),
    "gone": Case("2,000 of 10,000 VMs gone", 10_000, {"reads": 2100}, scene="Gone", lost=2000),
    "silent": Case("10,000 nodes not responding", 10_000, {"floors": 2.2}, scene="Silence"),
    "wave-cron": Case(
        "3,000 preempted, 500 in flight, under cron",
        10_000,
        {"passes": 7, "calls": 4500},
        scene="under_cron",
        lost=3000,
    ),
    "wave-watch": Case(
        "The same under watch", 10_000, {"minutes": 3}, scene="under_watch", lost=3000
    ),
    "busy-5k": Case(
        "Quiet pass, 5,000 nodes, 10,000 jobs, 200 policies", 5000, {}, jobs=10_000, policies=200
    ),
    "busy-50k": Case(
        "Quiet pass, 50,000 nodes, 100,000 jobs, 2,000 policies",
        50_000,
        {"growth": 12, "peak_mb": 300},
        jobs=100_000,
        policies=2000,
        baseline="busy-5k",
    ),
    "latency": Case(
        "10,000 nodes in three zones, 300 ms per request",
        10_000,
        {"wall_seconds": 4},
        zones=3,
        latency=0.3,
    ),
    "compute": Case("Pass on a compute node", 100, _ONE_LISTING, role="compute"),
    "login": Case("Pass on a login node", 100, _ONE_LISTING, role="login"),
}


def chosen(names):
    """These cases and their baselines, in the table's order."""
    wanted = {*names, *(CASES[name].baseline for name in names)}
    return {name: case for name, case in CASES.items() if name in wanted}
