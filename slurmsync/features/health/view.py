"""Counts each nodeset's nodes by what an operator would say they are doing."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from slurmsync.features.health.troubles import leak_of
from slurmsync.features.nodes.restarts import how_to_recover
from slurmsync.model.node import HALTED, Flag, NodeStatus
from slurmsync.model.reason import Why
from slurmsync.model.situation import Situation
from slurmsync.model.step import group
from slurmsync.model.verdict import Verdict

CONDITIONS = ("up", "booting", "off", "recovering", "resting", "held", "stuck", "out")
_RECYCLING = (NodeStatus.unbacked, NodeStatus.power_down, NodeStatus.restore)


def count_nodes(situation: Situation, verdicts: Mapping[str, Verdict]) -> dict[str, dict[str, int]]:
    counts = {name: Counter[str]() for name in situation.cluster.nodesets}
    # A node that no rule has looked at is plainly up or plainly off, and needs no look here either.
    plain = Counter(
        (name.rpartition("-")[0], name in situation.machines)
        for name in situation.nodes
        if name not in verdicts
    )
    for (prefix, is_up), number in plain.items():
        if nodeset := situation.nodeset_of(f"{prefix}-0"):
            counts[nodeset.name].update(
                {"up": number, "wanted": number} if is_up else {"off": number}
            )
    for name in verdicts.keys() & situation.nodes.keys():
        node, (nodeset, _, static) = situation.nodes[name], situation.place(name)
        if nodeset:
            counts[nodeset.name][condition_of(name, situation, verdicts[name])] += 1
            counts[nodeset.name]["wanted"] += static or node.has_jobs or not node.is_off
    return {
        name: {key: row[key] for key in ("wanted", *CONDITIONS)} for name, row in counts.items()
    }


def condition_of(name: str, situation: Situation, verdict: Verdict | None) -> str:
    node = situation.nodes[name]
    status = verdict.status if verdict else NodeStatus.unchanged
    if situation.hold_on(name):
        return "held"
    if verdict and not node.is_off and leak_of(name, situation):
        return "stuck"
    if node.is_drained_by_us and node.reason.why is Why.RESTING:
        return "resting"
    if status is NodeStatus.orphan or (situation.is_being_replaced(name) and not node.is_booting):
        return "recovering"
    if status in HALTED and not how_to_recover(name, situation):
        return "out"
    if status in HALTED or (status in _RECYCLING and (node.is_down or node.is_up)):
        return "recovering"
    if node.is_down and name in situation.memory.operations:
        return "recovering"
    if node.is_down or node.is_drained:
        return "out"
    if verdict and verdict.notice and node.has(Flag.COMPLETING):
        return "stuck"
    if node.is_booting or (node.is_off and node.has_jobs):
        return "booting"
    return "off" if node.is_off else "up"


def static_nodes_out(situation: Situation) -> list[dict[str, Any]]:
    """By reason, with the oldest time. What we have set ourselves has a column of its own."""
    nodes = situation.nodes
    out = situation.static.intersection(situation.where(lambda n, _: n.is_drained or n.is_down))
    theirs = (n for n in sorted(out) if not (nodes[n].is_drained_by_us or nodes[n].is_down_by_us))
    return [
        {
            "names": names,
            "reason": reason,
            "since": min(nodes[n].reason_time for n in names) or None,
        }
        for reason, names in group(theirs, lambda name: nodes[name].reason.text).items()
    ]
