"""Which remedy a fault gets next. One that keeps the VM comes before one that gives it up."""

import re
from collections.abc import Sequence

from slurmsync.features.health.state import (
    Attempt,
    Effect,
    Healing,
    HealthState,
    Obstacle,
    OpenOutage,
    Remedy,
    Trouble,
)
from slurmsync.model.cluster import Kind
from slurmsync.model.fleet import Fleet
from slurmsync.model.node import Flag, Node
from slurmsync.model.reason import OURS
from slurmsync.model.settings import Cure
from slurmsync.model.timers import RepeatLimit

LADDERS = {
    Trouble.DEAD: (Remedy.RESET, Remedy.REPLACE),
    Trouble.FAULT: (Remedy.REBOOT, Remedy.REPLACE),
    Trouble.LEFT_DOWN: (Remedy.RESUME,),
    Trouble.NOTICE: (Remedy.MAINTENANCE,),
}
_OF_RULES = {Cure.REPLACE: (Remedy.REPLACE,), Cure.REPAIR: (Remedy.REPAIR,), Cure.REPORT: ()}
GIVE_UP = (Remedy.REPLACE, Remedy.REPAIR)  # The VM, or its host.
DAY = 86400
# If a new VM fails too, the fault is not the VM's. A site's own rule may know better.
LIMIT_OF_RULES, _LIMIT = RepeatLimit(times=2, within=DAY), RepeatLimit(times=1, within=DAY)


def fault_of(name: str, trouble: Trouble, fleet: Fleet) -> str:
    """In words that nodes with the same fault share, or "" if it has none that a remedy is for."""
    node, machine = fleet.pair(name)
    if not (node and machine and machine.ours and machine.is_running) or node.is_off:
        return ""
    if _is_left_to_others(name, node, fleet):
        return ""
    if trouble is Trouble.FAULT:
        return _fault_in_its_drain(node, fleet)
    if trouble in (Trouble.DEAD, Trouble.SILENT):
        return "slurmd does not answer"
    return trouble.value if trouble in LADDERS else ""


def _is_left_to_others(name: str, node: Node, fleet: Fleet) -> bool:
    is_outgrown = name in fleet.claims.old_vms and node.was_rejected
    is_going = node.has(Flag.POWER_DOWN) or fleet.is_leaving(name) or fleet.is_being_replaced(name)
    return is_outgrown or is_going or node.is_rebooting or fleet.nodeset_of(name) is None


def _fault_in_its_drain(node: Node, fleet: Fleet) -> str:
    rule = fleet.rule_for(node)
    if rule and rule.action is Cure.REPORT:
        return ""
    if rule and not fleet.drained_by_slurm(node):
        return rule.reason
    # What follows differs from node to node: "(reported:7900 < 100.00% of configured:8000)".
    return re.split(r" ?[(:]", node.reason.head.removeprefix(OURS))[0]


def ladder_of(name: str, trouble: Trouble, fleet: Fleet) -> tuple[Remedy, ...]:
    rule = fleet.rule_for(fleet.nodes[name])
    ladder = LADDERS.get(trouble, ())
    if rule and rule.action in _OF_RULES:
        ladder = _OF_RULES[rule.action]
    elif fleet.settings_of(name).recovery == "leave":
        ladder = ladder[:1] if rule else ()  # Only what the site's own rule asks for.
    return tuple(remedy for remedy in ladder if _is_possible(remedy, name, fleet))


def _is_possible(remedy: Remedy, name: str, fleet: Fleet) -> bool:
    nodeset = fleet.nodeset_of(name)
    if nodeset is None or nodeset.kind is not Kind.VM:
        return remedy is Remedy.RESUME
    return not (remedy is Remedy.REPLACE and nodeset.flex)  # Its capacity may not come back.


def next_remedy(
    watch: OpenOutage, healing: Healing, state: HealthState, fleet: Fleet
) -> tuple[Remedy | None, Obstacle | None]:
    """For a node that has a fault now, and no remedy under way."""
    name = watch.outage.node
    attempts = watch.outage.attempts[healing.retried :]
    if any(each.remedy in GIVE_UP for each in attempts):
        return None, None
    ladder = ladder_of(name, watch.trouble, fleet)
    tried = _tried_on_this_vm(name, attempts, state, fleet)
    remedy = next((each for each in ladder if each not in tried), None)
    limit = LIMIT_OF_RULES if len(ladder) == 1 else _LIMIT
    if remedy in GIVE_UP and limit.is_reached(state.relapses.get(name, ())):
        return None, Obstacle.REPEATED
    return remedy, None


def _tried_on_this_vm(
    name: str, attempts: Sequence[Attempt], state: HealthState, fleet: Fleet
) -> set[Remedy]:
    vm_id = fleet.machines[name].id
    tried = {each.remedy for each in attempts if each.machine == vm_id}
    has_relapsed = name in state.rebooted and state.rebooted[name].what == vm_id
    return tried | {Remedy.REBOOT} if Remedy.RESET in tried or has_relapsed else tried


def has_no_remedy_left(watch: OpenOutage, healing: Healing) -> bool:
    attempts = watch.outage.attempts[healing.retried :]
    has_failed = bool(attempts) and attempts[-1].effect is Effect.FAILED
    return healing.due is None and (has_failed or healing.obstacle is Obstacle.REPEATED)
