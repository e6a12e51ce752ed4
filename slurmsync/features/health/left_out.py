"""No node is lost silently: one that takes no jobs past its deadline gets a cause and a cure."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from slurmsync.features.health.deadlines import Health
from slurmsync.features.health.remedies.ladder import has_no_remedy_left
from slurmsync.features.health.remedies.shared_faults import EVERY_NODESET
from slurmsync.features.health.state import HealthState, Obstacle, Trouble
from slurmsync.features.health.telling import is_being_healed, jobs_that_wait, recovery_so_far
from slurmsync.features.nodes.restarts import Restarts
from slurmsync.model.breaker import Trial
from slurmsync.model.drain import is_drained_as
from slurmsync.model.error import ErrorKind
from slurmsync.model.finding import THE_NODE, Finding, FindingKind
from slurmsync.model.fleet import Fleet
from slurmsync.model.node import HALTED, Flag, Node, NodeStatus
from slurmsync.model.reason import OURS, Why
from slurmsync.model.settings import Cure
from slurmsync.model.verdict import Verdict
from slurmsync.model.words import sentences

_OF_AN_OUTAGE = (
    FindingKind.OUT,
    FindingKind.DRAINED,
    FindingKind.BARRED,
    FindingKind.SHARED,
    FindingKind.BOOT,
)
_IS_OUT = f"{THE_NODE} takes no new jobs"
_REPLACE = "To delete its VM and get a new one, run `slurmsync replace NODE`"
_POWER_DOWN = "`scontrol update nodename=NODE state=power_down_force`"
# These have been reworded, and a finding's id must not change.
_IN_IDS = {
    Trouble.RESTING: "its nodeset rests",
    Trouble.STOPPED: "its VM is stopped behind a node that is powered down or gone",
}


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
            text = sentences(notice.text, jobs_that_wait(jobs))
            notice = notice._replace(text=text, subject=notice.identity)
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
            return _under_our_reason(node)
        is_halted = machine is not None and machine.is_stopped and not node.is_off
        if machine and is_halted and self.restarts.is_past_its_time(machine):
            why = "its VM is past its terminationTime, so Google will not start it"
            cure = "change that time, or delete the VM"
            return _out(f"out: {why}; {cure}", why, cure)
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
            cure = "Fix the cause, then run `slurmsync retry NODES`"
            return self._of_its_outage(name, "slurmsync has nothing left to try", cure, _REPLACE)
        return None

    def _if_overdue(self, name: str, node: Node, verdict: Verdict) -> Finding | None:
        outlook = self.health.outlook_of(name)
        if outlook is None or self.fleet.now < outlook.until:
            return None
        if notice := self._taken_out_by_people(name, node):
            return notice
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
            return self._of_its_outage(name, "" if is_being_healed(name, state) else _REPLACE)
        if notice := self._known_cause(name, node, verdict):
            return notice
        if name in state.outages and state.outages[name].trouble is Trouble.BARRED:
            cure = (
                "Ask whoever set that up whether it is still needed. If it is, "
                "`slurmsync hold NODE` drains the node and ends this alert"
            )
            return self._of_its_outage(name, cure)._replace(about=FindingKind.BARRED)
        as_it_is = sentences(f"Slurm now shows it as {node.state}", verdict.why)
        if name in state.outages:
            return self._of_its_outage(name, as_it_is)
        return _out(f"out as {node.state}: {verdict.why}", as_it_is)._replace(subject="out")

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
        cause = _IN_IDS.get(outage.cause, outage.cause.value)
        fault = state.healing[name].fault if name in state.healing else ""
        text = sentences(f"{_IS_OUT}: {outage.story}", recovery_so_far(name, state), *more)
        return Finding(FindingKind.OUT, text, subject=fault or cause, cause=f"out: {cause}")

    def _of_capacity(self, name: str) -> Finding:
        nodeset = self.fleet.nodeset_name_of(name)
        if name in self.fleet.static and name in self.health.state.outages:
            return self._of_its_outage(name, f"Google has no capacity for nodeset {nodeset}")
        text = f"{THE_NODE} has no running VM, because Google has no capacity for nodeset {nodeset}"
        return Finding(FindingKind.CAPACITY, text, subject=nodeset)

    def _taken_out_by_people(self, name: str, node: Node) -> Finding | None:
        fleet, reason = self.fleet, f"{node.reason.head:.200}"
        rule = fleet.rule_for(node)
        if rule and rule.action is not Cure.REPORT:
            return None
        if fleet.taken_out_by_person(node) and (node.is_drained or name in fleet.machines):
            how = "drained" if node.is_drained else "set DOWN"
            did = "drained it" if node.is_drained else "set it DOWN"
            why = f'A person or a script {did}, with the reason "{reason}"'
            return _drained(f"{how} by a person or a script: {reason}", why)
        return None

    def _waits_for_capacity(self, name: str, node: Node) -> bool:
        """Recovery goes round and round for it, which is the nodeset's finding."""
        if node.is_drained and not node.is_drained_by_us:
            return False
        requests = self.restarts.requests
        is_being_tried = name in requests.retries or name in requests.operations
        if name in self.fleet.machines and not is_being_tried:
            return False
        return self.lacks_capacity(self.fleet.nodeset_name_of(name))

    def _known_cause(self, name: str, node: Node, verdict: Verdict) -> Finding | None:
        vm = self.fleet.machines[name].noun if name in self.fleet.machines else "VM"
        if verdict.status in HALTED and not self.restarts.how_to_recover(name):
            return _out(
                f"out: {verdict.why}, and is not restarted; start its machine, or delete it",
                verdict.why,
                f"slurmsync will not restart this {vm}",
                f"Start the {vm} yourself, or delete it so that Slurm can create a new one",
            )
        if self.fleet.asks_for_repair(node):
            return _out(
                f"out for host repair: {verdict.why}; to give that up, power it down",
                "It is drained for a repair of its host",
                verdict.why,
                f"To give up the repair and the VM, run {_POWER_DOWN}",
            )
        if node.has(Flag.REBOOT_ISSUED):
            return _out(
                "out: it has not come back from a reboot; read its console, or delete its machine",
                "It has not come back from a reboot",
                f"Read its serial console, or delete the {vm} so that Slurm can create a new one",
            )
        if node.has(Flag.COMPLETING) and node.is_up:
            return _out(
                "stuck completing: an epilog hangs, or a job cannot be killed; "
                "end it, or set it DOWN",
                "It is stuck in COMPLETING, because an epilog hangs or a job cannot be killed",
                "End that process on the node",
                "As a last resort, which ends every job on the node, run "
                "`scontrol update nodename=NODE state=down reason=stuck`",
            )
        if is_drained_as(node, Why.UNRESERVED):
            return _out(
                f"out: {verdict.why}; give the nodeset another, or remove it",
                verdict.why,
                "In the blueprint, give the nodeset another reservation, or remove the nodeset",
            )
        if node.is_drained and not node.is_drained_by_us:
            reason = f"{node.reason.head:.200}"
            return _out(
                f"drained: {reason}; `slurmsync replace NODE`, or mend and resume it",
                f'It is drained, with the reason "{reason}"',
                "Fix that, then run `scontrol update nodename=NODE state=resume`",
                _REPLACE,
            )
        return None


def _out(cause: str, *told: str) -> Finding:
    """`cause` is for the finding's id, and only the rest is shown."""
    return Finding(FindingKind.OUT, sentences(_IS_OUT, *told), cause=cause)


def _drained(cause: str, *told: str) -> Finding:
    notice = _out(cause, *told, "slurmsync will not resume it")
    return notice._replace(about=FindingKind.DRAINED)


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
            outages[name] = watch._replace(finding=notice.about, subject=notice.identity)
    return verdicts, state._replace(outages=outages)


def _of_a_shared_fault(key: str, state: HealthState) -> Finding:
    breaker = state.shared_faults[key]
    nodeset, _, fault = key.partition(": ")
    where = "several nodesets" if nodeset == EVERY_NODESET else f"nodeset {nodeset}"
    if breaker.trial is Trial.FAILED:
        done = [
            f"slurmsync could not fix {breaker.node}, so it does not try the others",
            "Fix the cause, then run `slurmsync retry NODES`",
        ]
    elif breaker.node:
        first = f"slurmsync tries to fix {breaker.node} first, and the others wait"
        done = [first, recovery_so_far(breaker.node, state)]
    else:
        done = ["slurmsync can try no fix now", "To see why, run `slurmsync explain NODE`"]
    shared = f"Nodes in {where} have the same fault ({fault}), so it probably has one cause"
    text = sentences(_IS_OUT, shared, *done)
    return Finding(FindingKind.SHARED, text, subject=key, cause=f"shared fault in {where}: {fault}")


def _under_our_reason(node: Node) -> Finding:
    """For a drain that has our reason on it, and that only a person may end."""
    if node.reason.why is Why.RETIRED:
        why = "It is drained, because Google's repair of its host failed"
        return _drained("drained, because its host's repair failed", why)
    if node.reason.why is Why.FAILED_CHECK:
        failure = node.reason.text.removeprefix(OURS).partition(";")[0]
        why = f"It is drained, because the {failure}"
        log = "`scontrol show node NODE` has the details in its Reason"
        return _drained(f"drained, because {failure}", why, log)
    return _drained(
        "drained by somebody else, under a reason of ours; resume it if the drain is not wanted",
        "Somebody else drained it, although its Reason in Slurm names slurmsync",
    )
