"""Host repair: an operator asks for it by draining a node with one of a few reasons."""

from slurmsync.features.nodes import stops as causes
from slurmsync.model.machine import Machine, Phase, StopCause
from slurmsync.model.memory import Operation
from slurmsync.model.node import Flag, NodeStatus
from slurmsync.model.reason import Why
from slurmsync.model.situation import Situation
from slurmsync.model.step import Action, Risk, Topic
from slurmsync.model.verdict import Verdict, ask_for, leave


def candidates(situation: Situation) -> list[str]:
    return situation.asking_for_repair()


def judge(name: str, verdict: Verdict, situation: Situation) -> Verdict:
    node, machine = situation.nodes[name], situation.machines.get(name)
    if node.is_off or not situation.is_managed(name):
        return verdict
    if verdict.status is NodeStatus.unknown or node.has(Flag.POWER_DOWN) or node.is_rebooting:
        return verdict
    running = machine is not None and machine.phase is Phase.RUNNING
    if (repair := situation.memory.repairs.get(name)) is None:
        if not (running or _may_be_in_repair(name, situation)) or not situation.is_managed_vm(name):
            return verdict
        if node.has_jobs:
            return leave("its host is reported as faulty once its jobs have ended")
        why = "its drain asks for host repair"
        return ask_for(Action.REPORT_HOST, Topic.REPAIR, why, risk=Risk.REPAIR)
    if not repair.finished:
        return leave("its host is being repaired")
    if repair.error:
        why = f"its host's repair failed with {repair.error}"
        reason = f"{Why.RETIRED.value}: {repair.error}"
        return ask_for(Action.DRAIN, Topic.REPAIR, why, risk=None, reason=reason)
    overdue = repair.sent + situation.settings_of(name).stuck_after
    if machine and running and not _has_moved(machine, repair):
        if repair.host:
            return leave("its host is reported, and Google has yet to move it")
        why = "nothing shows whether its VM has left the reported host"
        return ask_for(Action.POWER_DOWN, Topic.REPAIR, why, risk=None, at=overdue)
    if machine and running and node.has_joined(machine) and not node.has(Flag.NOT_RESPONDING):
        return ask_for(Action.RESUME, Topic.REPAIR, "its host has been repaired", risk=None)
    if machine is None and not situation.would_see(name):
        return verdict
    if machine and causes.ended_run(name, situation) and _may_be_kept(name, situation):
        return verdict
    coming = machine is not None and machine.phase is not Phase.STOPPED
    why = "its VM did not return from host repair"
    at = overdue if coming else repair.sent
    return ask_for(Action.POWER_DOWN, Topic.REPAIR, why, risk=None, at=at)


def _may_be_in_repair(name: str, situation: Situation) -> bool:
    """A report that got no answer may be what stopped its VM, and only a repeat can tell."""
    machine = situation.machines.get(name)
    stopped = machine is not None and machine.phase is Phase.STOPPED
    return stopped and name in situation.memory.unanswered and not _may_be_kept(name, situation)


def _may_be_kept(name: str, situation: Situation) -> bool:
    """A person who has stopped a VM may want what is on its disk."""
    by_a_person = causes.cause_of(name, situation) is StopCause.PERSON
    return by_a_person or not causes.is_explained(name, situation)


def _has_moved(machine: Machine, report: Operation) -> bool:
    """A report is DONE before the repair begins, so the sign is a new start or a new host."""
    new_host = bool(machine.host and report.host) and machine.host != report.host
    return new_host or (machine.id, machine.started) != (report.target_id, report.last_start)
