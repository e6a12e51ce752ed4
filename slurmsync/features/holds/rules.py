"""Keeps Slurm's power saving off the nodes that are held: now, and in the files for a reload."""

import re
from collections.abc import Iterable
from contextlib import suppress

from slurmsync.features.holds import protection
from slurmsync.model import hostlists
from slurmsync.model.cluster import Cluster
from slurmsync.model.decision import Decision
from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.hold import ALL, NEVER, Hold, by_name
from slurmsync.model.observation import Observation
from slurmsync.model.orders import Exclude
from slurmsync.model.reason import Why
from slurmsync.model.situation import Situation
from slurmsync.model.step import Action, Step, Topic, group


def held(holds: Iterable[Hold], cluster: Cluster) -> set[str]:
    names = set(by_name(hold for hold in holds if hold.owner))
    if ALL in names:
        return {name for each in cluster.nodesets.values() for name in cluster.node_names(each)}
    return {name for name in names if cluster.locate(name).defined}


def left_in_slurm(seen: Observation) -> tuple[Hold, ...]:
    """The holds that our drains tell of. Any end that they had is lost, so they have none."""
    nodes, holds = seen.snapshot.nodes, []
    drained = (n for n in nodes if nodes[n].reason.why is Why.HELD and nodes[n].is_drained_by_us)
    for reason, names in group(drained, lambda name: nodes[name].reason.head).items():
        owner, _, why = reason.removeprefix(f"{Why.HELD.value} by ").partition(": ")
        hold = hostlists.compress(names), owner or "somebody", why, seen.now, NEVER
        holds.append(Hold(*hold, seen.skew or 0))
    return tuple(holds)


def why_unspared(seen: Observation) -> str:
    """Why Slurm may still power held nodes down, if it may."""
    if (file := seen.exclusions_file) and file.obstacle:
        return f"{file.path} {file.obstacle}, or a reload leaves held nodes to power saving"
    if seen.excluded is None:
        return "before 23.02, Slurm cannot be told to spare nodes until it reloads"
    if ":" in seen.excluded:
        return "Slurm cannot add to a SuspendExcNodes that has a count in it until it reloads"
    return ""


def plan(situation: Situation) -> Decision:
    seen, memory, file = situation.seen, situation.memory, situation.seen.exclusions_file
    wanted = held(seen.holds.in_force(seen.now, seen.skew).holds, situation.cluster)
    own = names_in(file.own if file else "", situation.cluster)
    steps, lasting = [], hostlists.compress(wanted - own)
    if file and not file.obstacle and lasting != file.added:
        why = "held nodes must stay out of power saving after a reload"
        steps.append(Step(Action.WRITE, file.path, Topic.HOLD, why, order=Exclude(file.root)))
    edits = {file.path: True} if file and (lasting or file.added) else {}
    memory = memory._replace(edited_files=edits)
    ours = {*hostlists.expand(seen.holds.spared), *hostlists.expand(file.added if file else "")}
    can_change = seen.excluded is not None and ":" not in seen.excluded
    excluded = names_in(seen.excluded or "", situation.cluster)
    steps += (
        Step(Action.SPARE, name, Topic.HOLD, "it is held, so Slurm must not power it down")
        for name in sorted(wanted - excluded if can_change else ())
    )
    removable = excluded - own - situation.static
    # The order says whether Slurm must be told. The cluster's own exclusions are never removed.
    steps += (
        Step(Action.UNSPARE, name, Topic.HOLD, "its hold has ended", order=name in removable)
        for name in sorted(ours - wanted if can_change else ())
    )
    exposed = tuple(hostlists.expand(lasting)) if file and file.obstacle else ()
    findings = [Finding(FindingKind.EXPOSED, why_unspared(seen), exposed)] if exposed else []
    protecting = protection.plan(situation.knowing(memory), can_be_spared=not why_unspared(seen))
    return Decision(memory, steps, findings).then(protecting)


def names_in(listed: str, cluster: Cluster) -> set[str]:
    """Of a SuspendExcNodes, which may name nodesets. One before a count may not be spared."""
    names: set[str] = set()
    with suppress(ValueError):
        names.update(hostlists.expand(re.split(r":[0-9]+,?", listed)[-1]))
    for nodeset in names & cluster.nodesets.keys():
        names.update(cluster.node_names(cluster.nodesets[nodeset]))
    return names
