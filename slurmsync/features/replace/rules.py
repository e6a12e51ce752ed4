"""A node whose turn has come is drained, and powered down or rebooted once it has no job.

The table then brings a static node back, as it would after any power-down.
"""

from slurmsync.features.health.troubles import takes_jobs
from slurmsync.features.replace.wanted import hindrance, may_begin
from slurmsync.model.memory import Stage
from slurmsync.model.node import Flag, NodeStatus
from slurmsync.model.reason import Why
from slurmsync.model.settings import Cure
from slurmsync.model.situation import Situation
from slurmsync.model.step import Action, Risk, Topic
from slurmsync.model.verdict import Verdict, ask_for, leave


def candidates(situation: Situation) -> list[str]:
    if not situation.memory.rolls:
        return []
    begun = filter(situation.is_being_replaced, situation.memory.replacements)
    drained = situation.where(lambda node, _: node.is_drained)
    return [*drained, *(name for name in begun if name in situation.nodes)]


def judge(name: str, verdict: Verdict, situation: Situation) -> Verdict:
    node, machine = situation.nodes[name], situation.machines.get(name)
    if not situation.is_being_replaced(name):
        return verdict._replace(notice=hindrance(name, situation) or verdict.notice)
    row = situation.memory.replacements[name]
    is_free = verdict.status is NodeStatus.unchanged and verdict.action in (None, Action.UNDRAIN)
    if not is_free or row.cure is Cure.REPAIR or situation.hold_on(name):
        return verdict
    has_old_vm = machine is not None and machine.id == row.machine
    if has_old_vm and node.has(Flag.POWER_DOWN) and node.is_drained:
        return leave(f"{row.why}, and Slurm powers it down once it has no job")
    if row.leg is Stage.RETURNING:
        if row.first and machine is None and takes_jobs(node, None) and situation.has_seen(name):
            why = "the others wait to see its new VM come up"
            return ask_for(Action.POWER_UP, Topic.REPLACE, why, risk=None)
        return verdict
    if not (has_old_vm and may_begin(name, row, situation)):
        return verdict
    if not (node.is_drained or node.is_down):
        reason = f"{Why.REPLACING.value}: {row.why}"
        return ask_for(Action.DRAIN, Topic.REPLACE, row.why, risk=None, reason=reason)
    if node.has_jobs:
        return leave(f"{row.why}, and it is replaced once its jobs have ended")
    if row.cure is Cure.REBOOT:
        return ask_for(Action.REBOOT, Topic.REPLACE, row.why, risk=None)
    return ask_for(Action.POWER_DOWN, Topic.REPLACE, row.why, risk=Risk.DELETE)
