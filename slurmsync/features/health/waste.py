"""Counts the VMs that run and can take no job, and the hours that they and lost jobs have cost."""

from collections import Counter
from collections.abc import Mapping

from slurmsync.features.health.troubles import leak_of
from slurmsync.model.machine import Phase
from slurmsync.model.memory import Waste
from slurmsync.model.node import Flag, Node
from slurmsync.model.situation import Situation

LOST_WORK = "lost work"
_LONGEST_GAP = 900  # What happened while no pass was looking is not known.


def _may_be_wasted(node: Node, phase: Phase | None) -> bool:
    if phase is not Phase.RUNNING or node.runs_jobs or node.has(Flag.POWERING_DOWN):
        return False
    return not node.is_up or node.is_drained or node.has(Flag.NOT_RESPONDING, Flag.COMPLETING)


def follow(situation: Situation) -> dict[str, Waste]:
    idle = situation.where(_may_be_wasted)
    vms = Counter(
        (nodeset.name if (nodeset := situation.nodeset_of(name)) else "", cause)
        for name in (*idle, *situation.without_node)
        if (cause := _cause(name, situation))
    )
    hours = min(situation.memory.clocks["last"].gap, _LONGEST_GAP) / 3600
    waste = {key: row._replace(vms=0) for key, row in situation.memory.waste.items()}
    for (name, cause), number in vms.items():
        waste = added(waste, name, cause, number * hours, number)
    return waste


def added(
    waste: Mapping[str, Waste], nodeset: str, cause: str, hours: float, vms: int = 0
) -> dict[str, Waste]:
    before = waste.get(key := f"{nodeset} {cause}") or Waste(nodeset, cause)
    return {**waste, key: Waste(nodeset, cause, vms, before.hours + hours)}


def _cause(name: str, situation: Situation) -> str:
    node, machine = situation.nodes.get(name), situation.machines[name]
    is_once = not machine.is_tpu or name == machine.workers[0]
    if not (
        machine.ours and machine.phase is Phase.RUNNING and is_once
    ) or situation.why_not_managed(name):
        return ""
    if node is None:
        return "" if situation.place(name).defined else "orphan"
    if node.is_off:
        return "held" if situation.hold_on(name) else "orphan"
    if node.is_booting:
        return "stuck boot" if leak_of(name, situation) else ""
    if situation.hold_on(name):
        return "held"
    if node.is_drained:
        return "drained"
    if node.is_down or node.has(Flag.NOT_RESPONDING):
        return "down"
    hangs = (
        name in situation.memory.troubles
        and situation.now
        >= situation.memory.troubles[name].since + situation.settings_of(name).stuck_after
    )
    return "hung epilog" if hangs else ""
