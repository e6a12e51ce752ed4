"""Host repair: an operator asks for it by draining a node with one of a few reasons."""

from typing import NamedTuple

from slurmsync.features.nodes.stops import Stops, ended_run
from slurmsync.features.repair.progress import LONGEST_REPAIR, is_put_off
from slurmsync.model.action import Action, Risk, Topic
from slurmsync.model.drain import Outlook
from slurmsync.model.finding import THE_NODE, Finding, FindingKind
from slurmsync.model.fleet import Fleet
from slurmsync.model.machine import Machine, Phase, StopCause
from slurmsync.model.node import Flag, Node, NodeStatus
from slurmsync.model.orders import Report
from slurmsync.model.reason import Why
from slurmsync.model.request import Operation, Requests
from slurmsync.model.verdict import Verdict, ask_for, leave

_NEXT_REPORT_AFTER = 900


class RepairRule(NamedTuple):
    fleet: Fleet
    stops: Stops
    requests: Requests

    def candidates(self) -> list[str]:
        return self.fleet.asking_for_repair()

    def judge(self, name: str, verdict: Verdict) -> Verdict:
        node = self.fleet.nodes[name]
        if node.is_off or not self.fleet.is_managed(name) or verdict.status is NodeStatus.unknown:
            return verdict
        if node.has(Flag.POWER_DOWN) or node.is_rebooting:
            return verdict
        repair = self.requests.repairs.get(name)
        if repair is None:
            return self._report(name, node) or verdict
        if is_put_off(repair):
            return self._report_again(name, node, repair) or verdict
        return self._after_the_report(name, node, repair) or verdict

    def outlook(self, name: str, node: Node) -> Outlook | None:
        repair = self.requests.repairs.get(name)
        if repair and not repair.finished:
            return Outlook(repair.sent + LONGEST_REPAIR, "the repair of its host times out")
        if repair and is_put_off(repair):
            overdue = repair.sent + _NEXT_REPORT_AFTER + self.fleet.settings_of(name).stuck_after
            return Outlook(overdue, "its host must have been reported again")
        return None

    def _report_again(self, name: str, node: Node, earlier: Operation) -> Verdict | None:
        # Under the same request id, Google would only repeat its refusal.
        report = self._report(name, node, occasion=f"{node.reason_time} after {earlier.id}")
        if report is None:
            return None
        cause = (
            f"Google has put off the report of a faulty host ({earlier.error}), so the node stays "
            "drained; the report is sent again every 15 minutes"
        )
        text = (
            f"{THE_NODE} stays drained, because Google has not yet accepted the report of its "
            f"faulty host ({earlier.error}). slurmsync reports the host again every 15 minutes"
        )
        notice = Finding(FindingKind.RETRY, text, cause=cause)
        return report._replace(not_before=earlier.sent + _NEXT_REPORT_AFTER).telling(notice)

    def _report(self, name: str, node: Node, occasion: str = "") -> Verdict | None:
        vm = self.fleet.machines.get(name)
        if not (vm and self.fleet.is_managed_vm(name)):
            return None
        if not (vm.is_running or self._may_be_in_repair(name, vm)):
            return None
        # A DOWN or a silent slurmd gives a drain another time, so a repeat is taken from memory.
        order = self.requests.unanswered.get(name)
        if order is None or order.machine != vm.id:
            order = Report(self.fleet.repair_kind(node), vm.id, occasion or str(node.reason_time))
        why = "its drain asks for host repair"
        report = ask_for(Action.REPORT_HOST, Topic.REPAIR, why, risk=Risk.REPAIR)
        later = leave("its host is reported as faulty once its jobs have ended")
        return report._replace(order=order).or_else(later)

    def _may_be_in_repair(self, name: str, vm: Machine) -> bool:
        """A report that got no answer may be what stopped the VM, and only a repeat can tell."""
        return vm.is_stopped and name in self.requests.unanswered and not self._may_be_kept(name)

    def _may_be_kept(self, name: str) -> bool:
        """A person who has stopped a VM may want what is on its disk."""
        return self.stops.cause_of(name) is StopCause.PERSON or not self.stops.is_explained(name)

    def _after_the_report(self, name: str, node: Node, repair: Operation) -> Verdict | None:
        if not repair.finished:
            return leave("its host is being repaired")
        if repair.error:
            why = f"its host's repair failed with {repair.error}"
            reason = f"{Why.RETIRED.value}: {repair.error}"
            return ask_for(Action.DRAIN, Topic.REPAIR, why, risk=None, reason=reason)
        vm = self.fleet.machines.get(name)
        if vm is None:
            return _give_up(at=repair.sent)
        return self._until_it_is_back(name, node, vm, repair)

    def _until_it_is_back(
        self, name: str, node: Node, vm: Machine, repair: Operation
    ) -> Verdict | None:
        patience = self.fleet.settings_of(name).stuck_after
        overdue = repair.sent + patience
        if vm.phase in (Phase.REPAIRING, Phase.STARTING):
            return _while_google_has_it(is_overdue=self.fleet.now >= overdue)
        if vm.is_running:
            # After a long repair, its slurmd still needs time to register.
            started = (vm.started or 0) + self.fleet.now - self.fleet.cloud_now
            return _while_running(node, vm, repair, max(overdue, started + patience))
        if ended_run(name, self.fleet) and self._may_be_kept(name):
            return None
        return _give_up(at=repair.sent if vm.is_stopped else overdue)


def _while_google_has_it(is_overdue: bool) -> Verdict:
    """With no spare host that can take days, and a new VM would have no host either."""
    cause = (
        "Google is still repairing the reported host, which can take days, so the node takes no "
        "jobs; to give its VM up, run `scontrol update nodename=NODE state=power_down_force`"
    )
    text = (
        f"{THE_NODE} takes no jobs while Google repairs its host, which can take days. To give up "
        "its VM instead, run `scontrol update nodename=NODE state=power_down_force`"
    )
    notice = Finding(FindingKind.OUT, text, cause=cause) if is_overdue else None
    return leave("its VM waits for the repair of its host", notice)


def _while_running(node: Node, vm: Machine, repair: Operation, overdue: float) -> Verdict:
    if not _has_moved(vm, repair):
        if repair.host:
            return leave("its host is reported, and Google has yet to move it")
        why = "nothing shows whether its VM has left the reported host"
        return ask_for(Action.POWER_DOWN, Topic.REPAIR, why, risk=None, at=overdue)
    if node.has_joined(vm) and not node.has(Flag.NOT_RESPONDING):
        return ask_for(Action.RESUME, Topic.REPAIR, "its host has been repaired", risk=None)
    return _give_up(at=overdue)


def _give_up(at: float) -> Verdict:
    why = "its VM did not return from host repair"
    return ask_for(Action.POWER_DOWN, Topic.REPAIR, why, risk=None, at=at)


def _has_moved(machine: Machine, report: Operation) -> bool:
    """A report is DONE before the repair begins, so the sign is a new start or a new host."""
    new_host = bool(machine.host and report.host) and machine.host != report.host
    return new_host or (machine.id, machine.started) != (report.target_id, report.last_start)


class LostRepairsRule(NamedTuple):
    """Slurm powers down a node that is marked for it as its job ends, whatever a drain says.

    In a partition with PowerDownOnIdle every job marks its nodes, so a drain for repair is lost.
    """

    fleet: Fleet

    def candidates(self) -> list[str]:
        return self.fleet.where(lambda node, _: node.has(Flag.POWER_DOWN) and not node.is_off)

    def judge(self, name: str, verdict: Verdict) -> Verdict:
        node = self.fleet.nodes[name]
        if not (self.fleet.is_managed(name) and self.fleet.asks_for_repair(node) and node.has_jobs):
            return verdict
        cause = (
            "its host will not be reported: Slurm deletes its VM once it has no job, and erases "
            "the drain; report the host yourself before then, which ends the job"
        )
        text = (
            f"{THE_NODE} is drained for a host repair, but Slurm will delete its VM as soon as "
            "its job ends. The faulty host would then go unreported. Report the host to Google "
            "yourself before that, which ends the job"
        )
        return verdict.telling(Finding(FindingKind.EXPOSED, text, cause=cause))
