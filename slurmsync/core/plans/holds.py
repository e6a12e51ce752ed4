"""Keeps Slurm's power saving off the nodes that are held."""

from collections.abc import Iterable
from contextlib import suppress

from slurmsync.core import hostlists
from slurmsync.core.model.cluster import Cluster
from slurmsync.core.model.decision import Decision
from slurmsync.core.model.hold import ALL, Hold, by_name
from slurmsync.core.model.situation import Situation
from slurmsync.core.model.step import Action, Step, Topic


def held(holds: Iterable[Hold], cluster: Cluster) -> set[str]:
    names = set(by_name(hold for hold in holds if hold.owner))
    if ALL in names:
        return {name for each in cluster.nodesets.values() for name in cluster.node_names(each)}
    return names


def why_unspared(excluded: str | None) -> str:
    """Why Slurm may still power held nodes down, if it may."""
    if excluded is None:
        return "before 23.02, Slurm cannot be told to spare nodes"
    return "Slurm cannot add to a SuspendExcNodes that has a count in it" if ":" in excluded else ""


def plan(situation: Situation) -> Decision:
    """Made in every pass, since a reconfigure resets the list."""
    seen = situation.seen
    if why_unspared(seen.excluded):
        return Decision(situation.memory)
    excluded: set[str] = set()
    with suppress(ValueError):
        excluded = set(hostlists.expand(seen.excluded or ""))
    wanted = held(seen.holds.in_force(seen.now, seen.skew).holds, situation.cluster)
    steps = [
        Step(Action.SPARE, name, Topic.HOLD, "it is held, so Slurm must not power it down")
        for name in sorted(wanted - excluded)
        if situation.place(name).defined
    ]
    # The order says whether Slurm still lists it.
    steps += (
        Step(Action.UNSPARE, name, Topic.HOLD, "its hold has ended", order=name in excluded)
        for name in sorted(set(hostlists.expand(seen.holds.spared)) - wanted)
    )
    return Decision(situation.memory, steps)
