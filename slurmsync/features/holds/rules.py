"""Keeps Slurm's power saving off the nodes that are held: now, and in the files for a reload."""

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

from slurmsync.features.holds import protection, repairs
from slurmsync.features.holds.state import ExclusionsFile, ExclusionsReading, HoldsState
from slurmsync.model import hostlists
from slurmsync.model.action import Action, Topic
from slurmsync.model.cluster import Cluster
from slurmsync.model.decision import Decision
from slurmsync.model.drain import is_drained_as
from slurmsync.model.finding import THE_NODE, Finding, FindingKind
from slurmsync.model.fleet import Fleet
from slurmsync.model.grouping import group
from slurmsync.model.hold import ALL, NEVER, Hold, by_name
from slurmsync.model.observation import Observation
from slurmsync.model.orders import Exclude, Unspare
from slurmsync.model.reason import Why
from slurmsync.model.request import Requests
from slurmsync.model.step import Step


def plan(
    fleet: Fleet, state: HoldsState, reading: ExclusionsReading, requests: Requests
) -> Decision:
    in_repair = repairs.to_spare(state.in_repair, requests, fleet)
    return plan_sparing(in_repair, fleet, reading, requests)


def plan_sparing(
    in_repair: Collection[str], fleet: Fleet, reading: ExclusionsReading, requests: Requests
) -> Decision:
    """Spares these nodes and the held ones, and no others."""
    seen, file = fleet.seen, reading.exclusions_file
    whys = dict.fromkeys(in_repair, (Topic.REPAIR, "its host is being reported"))
    holds = seen.holds.in_force(seen.now, seen.skew).holds
    whys |= dict.fromkeys(held(holds, fleet.cluster), (Topic.HOLD, "it is held"))

    in_files = _in_the_file(set(whys), file, reading, fleet) if file else Decision()
    is_edited = file and (file.added or whys.keys() - names_in(file.own, fleet.cluster))
    edited_files = {file.path: True} if file and is_edited else {}
    state = HoldsState(edited_files, dict.fromkeys(sorted(in_repair), True))
    running = Decision(_in_the_controller(whys, reading, fleet), states=[state])
    protecting = protection.plan(fleet, requests, can_be_spared=not why_unspared(reading))
    return in_files.then(running).then(protecting)


def _in_the_file(
    wanted: set[str], file: ExclusionsFile, reading: ExclusionsReading, fleet: Fleet
) -> Decision:
    to_add = hostlists.compress(wanted - names_in(file.own, fleet.cluster))
    if file.obstacle:
        exposed = tuple(hostlists.expand(to_add))
        text = (
            f"{THE_NODE} is on hold, but Slurm may power it down after a reload. slurmsync cannot "
            f"add it to SuspendExcNodes, because {file.path} {file.obstacle}"
        )
        cause = f"{file.path} {file.obstacle}, or a reload leaves held nodes to power saving"
        finding = Finding(FindingKind.EXPOSED, text, exposed, cause=cause)
        return Decision(findings=[finding] if exposed else [])
    why = "held nodes must stay out of power saving after a reload"
    write = Step(Action.WRITE, file.path, Topic.HOLD, why, order=Exclude(file.root))
    return Decision([write] if to_add != file.added else [])


def _in_the_controller(
    whys: Mapping[str, tuple[Topic, str]], reading: ExclusionsReading, fleet: Fleet
) -> list[Step]:
    """`whys` has each node to spare, with the topic and the reason."""
    if reading.excluded is None or ":" in reading.excluded:
        return []
    file = reading.exclusions_file
    excluded = names_in(reading.excluded, fleet.cluster)
    ours = {
        *hostlists.expand(fleet.seen.holds.spared),
        *hostlists.expand(file.added if file else ""),
    }
    # The cluster's own exclusions are never removed.
    removable = excluded - names_in(file.own if file else "", fleet.cluster) - fleet.static
    spare = [
        Step(Action.SPARE, name, topic, f"{why}, so Slurm must not power it down")
        for name, (topic, why) in sorted(whys.items())
        if name not in excluded
    ]
    why = "its hold has ended"  # The report of a host holds a node too.
    unspare = [
        Step(Action.UNSPARE, name, Topic.HOLD, why, order=Unspare(name in removable))
        for name in sorted(ours - whys.keys())
    ]
    return spare + unspare


def why_unspared(reading: ExclusionsReading) -> str:
    """Why Slurm may still power held nodes down, if it may."""
    file = reading.exclusions_file
    if file and file.obstacle:
        return f"slurmsync cannot add to SuspendExcNodes, because {file.path} {file.obstacle}"
    if reading.excluded is None:
        return "before 23.02, Slurm reads SuspendExcNodes only when it reloads"
    if ":" in reading.excluded:
        return "Slurm cannot add to a SuspendExcNodes that has a count in it until it reloads"
    return ""


def held(holds: Iterable[Hold], cluster: Cluster) -> set[str]:
    names = set(by_name(hold for hold in holds if hold.owner))
    if ALL in names:
        return {name for each in cluster.nodesets.values() for name in cluster.node_names(each)}
    return {name for name in names if cluster.locate(name).defined}


def names_in(listed: str, cluster: Cluster) -> set[str]:
    """Of a SuspendExcNodes, which may name nodesets. One before a count may not be spared."""
    names: set[str] = set()
    with suppress(ValueError):
        names.update(hostlists.expand(re.split(r":[0-9]+,?", listed)[-1]))
    for nodeset in names & cluster.nodesets.keys():
        names.update(cluster.node_names(cluster.nodesets[nodeset]))
    return names


def left_in_slurm(seen: Observation) -> tuple[Hold, ...]:
    """The holds that our drains tell of. Any end that they had is lost, so they have none."""
    nodes, holds = seen.snapshot.nodes, []
    drained = (n for n in nodes if is_drained_as(nodes[n], Why.HELD))
    for reason, names in group(drained, lambda name: nodes[name].reason.head).items():
        owner, _, why = reason.removeprefix(f"{Why.HELD.value} by ").partition(": ")
        listed = hostlists.compress(names)
        holds.append(Hold(listed, owner or "somebody", why, seen.now, NEVER, seen.skew or 0))
    return tuple(holds)
