"""Leaks: trouble that has lasted. It is reported, and with `clean_up` removed."""

from slurmsync.features.health import troubles
from slurmsync.features.health.troubles import Trouble, in_trouble_since, leak_of
from slurmsync.features.nodes import stops as causes
from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.machine import Phase, StopCause, nodes_sharing
from slurmsync.model.node import Flag, NodeStatus
from slurmsync.model.situation import Situation
from slurmsync.model.step import Action, Risk, Topic
from slurmsync.model.verdict import Verdict, ask_for, leave


def candidates(situation: Situation) -> list[str]:
    return troubles.overdue(situation)


def judge(name: str, verdict: Verdict, situation: Situation) -> Verdict:
    if (leak := leak_of(name, situation)) is None:
        return verdict
    about, node = (
        FindingKind.BOOT if leak is Trouble.BOOTING else FindingKind.LEAK,
        situation.nodes.get(name),
    )
    notice = Finding(about, _notice(name, leak, situation))
    if verdict.action or verdict.status not in (NodeStatus.unchanged, NodeStatus.unknown):
        return verdict._replace(notice=notice)
    if not (situation.settings_of(name).clean_up and _may_clean_up(name, leak, situation)):
        return verdict if verdict.status is NodeStatus.unknown else leave(leak.value, notice)
    if leak is Trouble.UNSCHEDULABLE and node and not node.has(Flag.DRAIN, Flag.INVALID_REG):
        return ask_for(
            Action.RESUME, Topic.LEAK, "its slurmd answers, and only a DOWN keeps it out", risk=None
        )
    action = Action.POWER_DOWN_FORCE if leak is Trouble.BOOTING else Action.DELETE
    at = in_trouble_since(name, leak, situation) + situation.settings_of(name).clean_up_grace
    return ask_for(action, Topic.LEAK, leak.value, risk=Risk.DELETE, at=at)._replace(notice=notice)


def _notice(name: str, leak: Trouble, situation: Situation) -> str:
    if leak is Trouble.BOOTING:
        return "stuck boot: no slurmd has registered; `slurmsync explain` says how far it got"
    if leak is Trouble.UNSCHEDULABLE:
        reason = situation.nodes[name].reason.text or "no reason"
        return f"leak: {leak.value} ({reason:.200}); mend that, then resume it"
    cure = "delete the VM" if leak is Trouble.STOPPED else "restart slurmd, or delete the machine"
    return f"leak: {leak.value}; {cure}"


def _may_clean_up(name: str, leak: Trouble, situation: Situation) -> bool:
    machine = situation.machines.get(name)
    names = nodes_sharing(name, machine)
    nodes = [situation.nodes[each] for each in names if each in situation.nodes]
    if any(situation.drained_by_person(node) or node.is_rebooting for node in nodes):
        return False
    if (
        machine
        and situation.cloud_now < (machine.started or 0) + situation.settings_of(name).stuck_after
    ):
        return False
    if leak is Trouble.BOOTING:
        return machine is not None or situation.would_see(name)
    if machine is None or any(node.has_jobs for node in nodes):
        return False
    if leak is Trouble.STOPPED:
        # The record of a person's stop expires, so an unknown cause may well be one.
        known = causes.cause_of(name, situation) not in (StopCause.PERSON, StopCause.UNKNOWN)
        return known and causes.is_explained(name, situation) and machine.phase is Phase.STOPPED
    return all(node.is_drained or (node.is_down and not node.is_down_by_person) for node in nodes)
