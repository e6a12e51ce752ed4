"""No node is lost silently: one that takes no jobs past its deadline gets a cause and a cure."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from slurmsync.features.health.deadlines import Health
from slurmsync.features.health.remedies.ladder import has_no_remedy_left
from slurmsync.features.health.remedies.shared_faults import EVERY_NODESET
from slurmsync.features.health.state import HealthState, Obstacle, Trouble
from slurmsync.features.health.telling import is_being_healed, jobs_that_wait, what_is_done
from slurmsync.features.nodes.restarts import Restarts
from slurmsync.model.breaker import Trial
from slurmsync.model.drain import is_drained_as
from slurmsync.model.error import ErrorKind
from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.fleet import Fleet
from slurmsync.model.node import HALTED, Flag, Node, NodeStatus
from slurmsync.model.reason import OURS, Why
from slurmsync.model.settings import Cure
from slurmsync.model.verdict import Verdict

_OF_AN_OUTAGE = (
    FindingKind.OUT,
    FindingKind.DRAINED,
    FindingKind.BARRED,
    FindingKind.SHARED,
    FindingKind.BOOT,
)


class LeftOutRule(NamedTuple):
    fleet: Fleet
    health: Health
    restarts: Restarts
    lacks_capacity: Callable[[str], bool]  # Of a nodeset.

    def candidates(self) -> Iterator[str]:
        fleet, state = self.fleet, self.health.state
        start = fleet.now - fleet.settings.soonest_stuck
        yield from fleet.drained()
        yield from state.healing.keys() & fleet.nodes.keys()
        yield from (
            n for n, row in state.troubles.items() if row.since <= start and n in fleet.nodes
        )
        for name, watch in state.outages.items():
            has_an_end = name in fleet.machines and fleet.machines[name].terminates
            if (watch.since <= start or watch.finding or has_an_end) and name in fleet.nodes:
                yield name

    def judge(self, name: str, verdict: Verdict) -> Verdict:
        node = self.fleet.nodes.get(name)
        if (
            node is None
            or verdict.status is NodeStatus.unknown
            or self._is_told(name, node, verdict)
        ):
            return verdict
        notice = self._at_once(name, node) or self._if_overdue(name, node, verdict)
        if notice is None:
            return verdict.telling(verdict.notice or self._while_in_hand(name))
        if jobs := self.health.classifier.reading.waiting_jobs.get(name):
            text = f"{notice.text}; {jobs_that_wait(jobs)}"
            notice = notice._replace(text=text, subject=notice.subject or notice.text)
        return verdict.telling(notice)

    def _is_told(self, name: str, node: Node, verdict: Verdict) -> bool:
        """Whether an earlier rule has said more than this one could."""
        return bool(verdict.notice) and name in self.fleet.claims.old_vms and node.was_rejected

    def _at_once(self, name: str, node: Node) -> Finding | None:
        """What no deadline would change."""
        machine = self.fleet.machines.get(name)
        if notice := self._of_its_remedies(name):
            return notice
        is_under_our_reason = node.is_drained and node.reason.is_ours
        if is_under_our_reason and self.health.trouble_with(name) is Trouble.PERSON:
            return Finding(FindingKind.DRAINED, _under_our_reason(node))
        is_halted = machine is not None and machine.is_stopped and not node.is_off
        if machine and is_halted and self.restarts.is_past_its_time(machine):
            cure = "change that time, or delete the VM"
            text = f"out: its VM is past its terminationTime, so Google will not start it; {cure}"
            return Finding(FindingKind.OUT, text)
        return None

    def _of_its_remedies(self, name: str) -> Finding | None:
        state = self.health.state
        if name not in state.healing:
            return None
        watch, row = state.outages[name], state.healing[name]
        # Google's notices each have their own cause, and a busy node has lost nothing yet.
        is_too_early = (
            watch.trouble in (Trouble.SILENT, Trouble.NOTICE) or row.obstacle is Obstacle.JOBS
        )
        if row.breaker and not is_too_early:
            return _of_a_shared_fault(row.breaker, state)
        if row.fault and has_no_remedy_left(watch, row):
            cure = "mend the cause, then `slurmsync retry NODES` or `slurmsync replace NODE`"
            return self._of_its_outage(name, f"no remedy is left; {cure}")
        return None

    def _if_overdue(self, name: str, node: Node, verdict: Verdict) -> Finding | None:
        outlook = self.health.outlook_of(name)
        if outlook is None or self.fleet.now < outlook.until:
            return None
        if text := self._taken_out_by_people(name, node):
            return Finding(FindingKind.DRAINED, text)
        retry = self.restarts.requests.retries.get(name)
        is_refused = retry and retry.fault is ErrorKind.NEEDS_PERSON  # That is a finding already.
        if verdict.notice or is_refused:
            return verdict.notice
        if self._waits_for_capacity(name, node):
            return self._of_capacity(name)
        return self._of_another_cause(name, node, verdict)

    def _of_another_cause(self, name: str, node: Node, verdict: Verdict) -> Finding | None:
        state = self.health.state
        if name in state.healing and state.healing[name].fault:
            cure = (
                "" if is_being_healed(name, state) else "`slurmsync replace NODE` gives it a new VM"
            )
            return self._of_its_outage(name, cure)
        if text := self._known_cause(name, node, verdict):
            return Finding(FindingKind.OUT, text)
        if name in state.outages and state.outages[name].trouble is Trouble.BARRED:
            cure = "end that with scontrol, or `slurmsync hold NODE`"
            return self._of_its_outage(name, cure)._replace(about=FindingKind.BARRED)
        if name in state.outages:
            return self._of_its_outage(name, f"it is now {node.state}: {verdict.why}")
        return Finding(FindingKind.OUT, f"out as {node.state}: {verdict.why}", subject="out")

    def _while_in_hand(self, name: str) -> Finding | None:
        """A remedy is news, and a finding that has named the node stands until it works again."""
        state = self.health.state
        watch, row = state.outages.get(name), state.healing.get(name)
        if watch is None or watch.trouble is Trouble.HELD:
            return None
        is_news = row is not None and bool(row.due or row.owes_a_test)
        return (
            self._of_its_outage(name)._replace(is_handled=True)
            if is_news or watch.finding
            else None
        )

    def _of_its_outage(self, name: str, *more: str) -> Finding:
        state = self.health.state
        outage = state.outages[name].outage
        parts = filter(None, [f"out: {outage.story}", what_is_done(name, state), *more])
        fault = state.healing[name].fault if name in state.healing else ""
        return Finding(FindingKind.OUT, "; ".join(parts), subject=fault or outage.cause.value)

    def _of_capacity(self, name: str) -> Finding:
        nodeset = self.fleet.nodeset_name_of(name)
        if name in self.fleet.static and name in self.health.state.outages:
            return self._of_its_outage(name, f"Google has no capacity for nodeset {nodeset}")
        text = f"nodes of nodeset {nodeset} wait for capacity"
        return Finding(FindingKind.CAPACITY, text, subject=nodeset)

    def _taken_out_by_people(self, name: str, node: Node) -> str:
        fleet, reason = self.fleet, f"{node.reason.head:.200}"
        rule = fleet.rule_for(node)
        if rule and rule.action is not Cure.REPORT:
            return ""
        if fleet.taken_out_by_person(node) and (node.is_drained or name in fleet.machines):
            how = "drained" if node.is_drained else "set DOWN"
            return f"{how} by a person or a script: {reason}"
        return ""

    def _waits_for_capacity(self, name: str, node: Node) -> bool:
        """Recovery goes round and round for it, which is the nodeset's finding."""
        if node.is_drained and not node.is_drained_by_us:
            return False
        requests = self.restarts.requests
        is_being_tried = name in requests.retries or name in requests.operations
        if name in self.fleet.machines and not is_being_tried:
            return False
        return self.lacks_capacity(self.fleet.nodeset_name_of(name))

    def _known_cause(self, name: str, node: Node, verdict: Verdict) -> str:
        if verdict.status in HALTED and not self.restarts.how_to_recover(name):
            return f"out: {verdict.why}, and is not restarted; start its machine, or delete it"
        if self.fleet.asks_for_repair(node):
            return f"out for host repair: {verdict.why}; to give that up, power it down"
        if node.has(Flag.REBOOT_ISSUED):
            cure = "read its console, or delete its machine"
            return f"out: it has not come back from a reboot; {cure}"
        if node.has(Flag.COMPLETING) and node.is_up:
            cure = "end it, or set it DOWN"
            return f"stuck completing: an epilog hangs, or a job cannot be killed; {cure}"
        if is_drained_as(node, Why.UNRESERVED):
            return f"out: {verdict.why}; give the nodeset another, or remove it"
        if node.is_drained and not node.is_drained_by_us:
            return (
                f"drained: {node.reason.head:.200}; `slurmsync replace NODE`, or mend and resume it"
            )
        return ""


def as_first_told(
    verdicts: Mapping[str, Verdict], state: HealthState
) -> tuple[dict[str, Verdict], HealthState]:
    """A node stays in the finding that first named it, so that none closes while it is out."""
    verdicts, outages = dict(verdicts), dict(state.outages)
    for name in state.outages.keys() & verdicts.keys():
        watch, notice = outages[name], verdicts[name].notice
        if notice is None or notice.about not in _OF_AN_OUTAGE:
            if watch.trouble is Trouble.HELD and watch.finding:
                outages[name] = watch._replace(finding=None, subject="")
        elif watch.finding:
            notice = notice._replace(about=watch.finding, subject=watch.subject)
            verdicts[name] = verdicts[name].telling(notice)
        else:
            outages[name] = watch._replace(
                finding=notice.about, subject=notice.subject or notice.text
            )
    return verdicts, state._replace(outages=outages)


def _of_a_shared_fault(key: str, state: HealthState) -> Finding:
    breaker = state.shared_faults[key]
    nodeset, _, fault = key.partition(": ")
    where = "several nodesets" if nodeset == EVERY_NODESET else f"nodeset {nodeset}"
    if breaker.trial is Trial.FAILED:
        done = f"{breaker.node} was tried in vain; mend the cause, then run `slurmsync retry NODES`"
    elif breaker.node:
        done = f"only {breaker.node} is tried for now: {what_is_done(breaker.node, state)}"
    else:
        done = "no remedy can be tried now; `slurmsync explain NODE` says why"
    return Finding(FindingKind.SHARED, f"shared fault in {where}: {fault}; {done}", subject=key)


def _under_our_reason(node: Node) -> str:
    """For a drain that has our reason on it, and that only a person may end."""
    if node.reason.why is Why.RETIRED:
        return "drained, because its host's repair failed"
    if node.reason.why is Why.FAILED_CHECK:
        return f"drained, because {node.reason.text.removeprefix(OURS).partition(';')[0]}"
    return "drained by somebody else, under a reason of ours; resume it if the drain is not wanted"
