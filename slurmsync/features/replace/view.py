"""What is outdated, and how the replacing goes."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from slurmsync.features.replace.progress import Surroundings
from slurmsync.features.replace.state import ReplaceState, Roll
from slurmsync.features.replace.turns import nodes_out
from slurmsync.features.replace.wanted import (
    OUTDATED,
    WORKED_ON,
    is_outdated,
    outdated,
    wanted,
    why_not,
)
from slurmsync.model.fleet import Fleet
from slurmsync.model.grouping import group
from slurmsync.model.hostlists import abridge
from slurmsync.model.node import Node
from slurmsync.model.settings import Cure


def progress_of_rolls(
    fleet: Fleet, state: ReplaceState, around: Surroundings
) -> dict[str, dict[str, Any]]:
    """By nodeset. `outdated` is None where the template has not been read."""
    rows = wanted(fleet, state)
    old = Counter(map(fleet.nodeset_name_of, outdated(fleet, state.templates)))
    queues = group(rows, fleet.nodeset_name_of)
    progress = {}
    for name, nodeset in fleet.cluster.nodesets.items():
        roll = state.rolls.get(name) or Roll(nodeset.template)
        template = state.templates.get(nodeset.template)
        queue = queues.get(name, [])
        begun = [each for each in queue if rows[each].has_begun]
        out = nodes_out(nodeset, fleet, around) if queue else set()
        progress[name] = {
            "outdated": old[name] if template and template.created else None,
            "done": roll.done,
            "under_way": begun,
            "waiting": len(queue) - len(begun),
            "stopped": roll.stopped,
            "others_out": sorted(out.difference(begun)),
        }
    return progress


def explain_replacing(name: str, fleet: Fleet, state: ReplaceState) -> Iterator[str]:
    if is_outdated(name, fleet, state.templates):
        yield f"it is outdated: {OUTDATED}"
    node = fleet.nodes.get(name)
    if node and node.is_drained and not node.reason.is_ours:
        yield from _explain_drain_rule(name, node, fleet)
    row = wanted(fleet, state).get(name)
    if row and row.has_begun:
        yield f"its replacement is under way ({row.leg.value}), since {row.why}"
    elif row and fleet.is_worked_on(name):
        yield f"its replacement waits, since {WORKED_ON}"
    elif row:
        yield f"its replacement waits for its turn, since {row.why}"


def _explain_drain_rule(name: str, node: Node, fleet: Fleet) -> Iterator[str]:
    rule = fleet.rule_for(node)
    if rule is None:
        if fleet.settings_of(name).drain_rules:
            yield "no drain rule matches"
        return
    yield f"the drain rule {rule.reason!r} matches: {rule.action.value}"
    if rule.action is Cure.REPLACE and (why := why_not(name, fleet)):
        yield why


def state_of(progress: dict[str, Any]) -> str:
    if progress["stopped"]:
        return f"stopped after {progress['stopped']}"
    if progress["under_way"]:
        return f"now {abridge(progress['under_way'], 40)}"
    if progress["waiting"] and progress["others_out"]:
        return f"waits while {abridge(progress['others_out'], 40)} is out"
    return "waits for a pass" if progress["waiting"] else ""
