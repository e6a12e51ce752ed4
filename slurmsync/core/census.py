"""Counts each nodeset's nodes by what an operator would say they are doing."""

from collections import Counter
from collections.abc import Mapping

from slurmsync.core.leaks import leak_of
from slurmsync.core.model import HALTED, RESTING, NodeStatus
from slurmsync.core.recovery import how_to_recover
from slurmsync.core.situation import Situation
from slurmsync.core.verdict import Verdict

CONDITIONS = ("up", "booting", "off", "recovering", "resting", "held", "stuck", "out")
_RECYCLING = (NodeStatus.unbacked, NodeStatus.power_down, NodeStatus.restore)


def census(situation: Situation, verdicts: Mapping[str, Verdict]) -> dict[str, dict[str, int]]:
    counts = {name: Counter[str]() for name in situation.cluster.nodesets}
    for name, node in situation.snapshot.nodes.items():
        nodeset, _, static = situation.cluster.locate(name)
        if nodeset:
            counts[nodeset.name][condition_of(name, situation, verdicts.get(name))] += 1
            counts[nodeset.name]["wanted"] += static or node.has_jobs or not node.is_off
    return {
        name: {key: row[key] for key in ("wanted", *CONDITIONS)} for name, row in counts.items()
    }


def condition_of(name: str, situation: Situation, verdict: Verdict | None) -> str:
    node = situation.snapshot.nodes[name]
    status = verdict.status if verdict else NodeStatus.unchanged
    if situation.hold_on(name):
        return "held"
    if verdict and not node.is_off and leak_of(name, situation):
        return "stuck"
    if node.is_closed_by_us and node.reason.startswith(RESTING):
        return "resting"
    if status in HALTED and not how_to_recover(name, situation):
        return "out"
    if status in HALTED or (status in _RECYCLING and (node.is_down or node.is_up)):
        return "recovering"
    if node.is_down and name in situation.memory.operations:
        return "recovering"
    if node.is_down or node.is_drained:
        return "out"
    if node.is_booting or (node.is_off and node.has_jobs):
        return "booting"
    return "off" if node.is_off else "up"
