"""What is outdated, how the replacing goes, and what is wasted."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from slurmsync.features.replace import rolls, wanted
from slurmsync.model.hostlists import abridge
from slurmsync.model.memory import Memory, Roll, Stage
from slurmsync.model.settings import Cure, Settings
from slurmsync.model.situation import Situation
from slurmsync.model.step import group

_NOUNS = {Cure.REPLACE: "its replacement", Cure.REBOOT: "its reboot", Cure.REPAIR: "its repair"}


def replacing(situation: Situation) -> dict[str, dict[str, Any]]:
    """By nodeset. `outdated` is None where the template has not been read."""

    def nodeset_of(name: str) -> str:
        return found.name if (found := situation.nodeset_of(name)) else ""

    rows, memory = wanted.wanted(situation), situation.memory
    old, marked = Counter(map(nodeset_of, wanted.outdated(situation))), group(rows, nodeset_of)
    progress = {}
    for name, nodeset in situation.cluster.nodesets.items():
        roll, template = memory.rolls.get(name) or Roll(""), memory.templates.get(nodeset.template)
        begun = [each for each in marked.get(name, ()) if rows[each].leg is not Stage.WAITING]
        progress[name] = {
            "outdated": old[name] if template and template.created else None,
            "done": roll.done,
            "under_way": begun,
            "waiting": len(marked.get(name, ())) - len(begun),
            "stopped": roll.stopped,
            "others_out": sorted(rolls.nodes_out(nodeset, situation) - {*begun})
            if name in marked
            else [],
        }
    return progress


def waste(memory: Memory, settings: Settings) -> list[dict[str, Any]]:
    return [
        {
            **row._asdict(),
            "cost_per_hour": row.vms * price if price else None,
            "cost": row.hours * price if price else None,
        }
        for row in sorted(memory.waste.values())
        for price in [settings.of(row.nodeset).price_per_hour]
    ]


def about(name: str, situation: Situation) -> Iterator[str]:
    """For `explain`."""
    node, row = situation.nodes.get(name), wanted.wanted(situation).get(name)
    if name in wanted.outdated(situation.narrowed([name])):
        yield f"it is outdated: {wanted.OUTDATED}"
    if (
        node
        and node.is_drained
        and not node.reason.is_ours
        and situation.settings_of(name).drain_rules
    ):
        rule = situation.rule_for(node)
        yield (
            f"the drain rule {rule.reason!r} matches: {rule.action.value}"
            if rule
            else "no drain rule matches"
        )
        if rule and rule.action is Cure.REPLACE and (why := wanted.why_not(name, situation)):
            yield why
    if row and row.leg is Stage.WAITING:
        yield f"{_NOUNS[row.cure]} waits for its turn, since {row.why}"
    elif row:
        yield f"{_NOUNS[row.cure]} is under way ({row.leg.value}), since {row.why}"


def state_of(progress: dict[str, Any]) -> str:
    if progress["stopped"]:
        return f"stopped after {progress['stopped']}"
    if progress["under_way"]:
        return f"now {abridge(progress['under_way'], 40)}"
    if progress["waiting"] and progress["others_out"]:
        return f"waits while {abridge(progress['others_out'], 40)} is out"
    return "waits for a pass" if progress["waiting"] else ""
