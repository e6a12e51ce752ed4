"""Leaks: trouble that has lasted. It is reported, and with `clean_up` removed."""

from typing import NamedTuple

from slurmsync.features.health.troubles import Health, Trouble
from slurmsync.features.nodes.stops import Stops
from slurmsync.gate.guards import would_refuse
from slurmsync.model.action import Action, Risk, Topic
from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.fleet import Fleet
from slurmsync.model.machine import StopCause, nodes_sharing
from slurmsync.model.node import Flag, NodeStatus
from slurmsync.model.verdict import Verdict, ask_for, leave


class LeaksRule(NamedTuple):
    fleet: Fleet
    health: Health
    stops: Stops

    def candidates(self) -> list[str]:
        return self.health.overdue()

    def judge(self, name: str, verdict: Verdict) -> Verdict:
        leak = self.health.leak_of(name)
        if leak is None:
            return verdict
        notice = self._notice(name, leak)
        if verdict.action or verdict.status not in (NodeStatus.unchanged, NodeStatus.unknown):
            return verdict.telling(notice)
        only_told = verdict if verdict.status is NodeStatus.unknown else leave(leak.value, notice)
        if not (self.fleet.settings_of(name).clean_up and self._is_ripe(name, leak)):
            return only_told
        if self._needs_only_a_resume(name, leak):
            why = "its slurmd answers, and only a DOWN keeps it out"
            return ask_for(Action.RESUME, Topic.LEAK, why, risk=None).or_else(only_told)
        action = Action.POWER_DOWN_FORCE if leak is Trouble.BOOTING else Action.DELETE
        due = self.health.since(name, leak) + self.fleet.settings_of(name).clean_up_grace
        clean_up = ask_for(action, Topic.LEAK, leak.value, risk=Risk.DELETE, at=due)
        # The gate's guards refuse this under a job or a person's drain. Then it is only told.
        return clean_up.telling(notice).or_else(only_told)

    def _notice(self, name: str, leak: Trouble) -> Finding:
        if leak is Trouble.BOOTING:
            text = "stuck boot: no slurmd has registered; `slurmsync explain` says how far it got"
            return Finding(FindingKind.BOOT, text)
        if leak is Trouble.UNSCHEDULABLE:
            reason = self.fleet.nodes[name].reason.text or "no reason"
            text = f"leak: {leak.value} ({reason:.200}); mend that, then resume it"
        elif leak is Trouble.STOPPED:
            text = f"leak: {leak.value}; delete the VM"
        else:
            text = f"leak: {leak.value}; restart slurmd, or delete the machine"
        return Finding(FindingKind.LEAK, text)

    def _is_ripe(self, name: str, leak: Trouble) -> bool:
        """Whether nothing but a clean-up will end it."""
        fleet, machine = self.fleet, self.fleet.machines.get(name)
        if machine is None:
            return leak is Trouble.BOOTING
        if fleet.cloud_now < (machine.started or 0) + fleet.settings_of(name).stuck_after:
            return False
        if leak is Trouble.BOOTING:
            return True
        if leak is Trouble.STOPPED:
            return machine.is_stopped and self._was_stopped_by_nobody(name)
        nodes = filter(None, map(fleet.nodes.get, nodes_sharing(name, machine)))
        return all(node.is_drained or node.is_down for node in nodes)

    def _was_stopped_by_nobody(self, name: str) -> bool:
        """The record of a person's stop expires, so an unknown cause may well be one."""
        is_known = self.stops.cause_of(name) not in (StopCause.PERSON, StopCause.UNKNOWN)
        return is_known and self.stops.is_explained(name)

    def _needs_only_a_resume(self, name: str, leak: Trouble) -> bool:
        """That takes the place of a delete, so it is offered only where one would be allowed."""
        if leak is not Trouble.UNSCHEDULABLE:
            return False
        is_only_down = not self.fleet.nodes[name].has(Flag.DRAIN, Flag.INVALID_REG)
        return is_only_down and not would_refuse(Action.DELETE, name, Topic.LEAK, self.fleet)
