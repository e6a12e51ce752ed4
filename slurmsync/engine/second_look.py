"""The second look: nothing is changed on the strength of one reading, or of an old one."""

from collections.abc import Callable, Mapping, Sequence

from slurmsync.clock import OutOfTime
from slurmsync.engine.fresh_machines import FreshMachines
from slurmsync.engine.knowledge import Knowledge
from slurmsync.engine.nodes.rulebook import Rulebook
from slurmsync.errors import Failure
from slurmsync.features.nodes.table import unknown_finding
from slurmsync.gate.actions import NEEDS, Look
from slurmsync.gate.hands_off import hands_off
from slurmsync.gate.second_look import Replanned, is_as_judged
from slurmsync.gate.state import Ownership
from slurmsync.gcp.instances import find_instances
from slurmsync.model.action import Action
from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.fleet import Fleet
from slurmsync.model.machine import Machine, nodes_sharing
from slurmsync.model.node import Node, NodeStatus
from slurmsync.model.step import Outcome, Result, Step, results
from slurmsync.model.verdict import Verdict
from slurmsync.reading.readers import Readers
from slurmsync.state.folder import StateFolder

# Slurm has no conditional update, so this bounds how long a change can go unnoticed.
_FRESH_FOR = 1.0


class SecondLook:
    """Reads each machine again once, Slurm whenever its last answer has aged, the holds always."""

    def __init__(
        self,
        readers: Readers,
        state: StateFolder,
        known: Knowledge,
        first: Fleet,
        planned: Sequence[Step],
        find: Callable[[Finding], None],
    ) -> None:
        self._readers = readers
        self._state = state
        self._known = known
        self._first = first
        self._find = find
        self._names = {name for step in planned for name in nodes_sharing(step.name, step.machine)}
        self._machines = FreshMachines(readers, state.store, known, first)
        self._seen = first.seen
        self._fresh = first
        self._read_at: float | None = None
        self._slurm_failure: Failure | None = None
        self._confirmed: dict[tuple[Action, str], Step] = {}  # Under the holds as they are.
        self._dropped: list[Result] = []

    def confirm(self, steps: Sequence[Step]) -> list[Step]:
        """The steps of one batch that still hold. Senders ask again before every try."""
        if not steps:
            return []
        looks = NEEDS[steps[0].action].look is not Look.NOTHING
        if not self._has_read(steps, looks):
            return []
        fresh = self._fleet()
        steps = self._still_allowed(steps, fresh)
        if not looks:
            return steps
        if changed := [step for step in steps if not self._stands(step, fresh)]:
            self._judge_again(changed, fresh)
        return list(filter(None, (self._confirmed.get((s.action, s.name)) for s in steps)))

    def _has_read(self, steps: Sequence[Step], looks: bool) -> bool:
        try:
            self._readers.deadline.timeout(1)
            if looks:
                if self._machines.read(steps):
                    self.forget()  # Slurm is read last, since it changes faster.
                self._read_slurm()
        except OutOfTime as failure:
            if self._readers.deadline.overdue() >= 0:
                self._readers.error(FindingKind.DEADLINE, str(failure))
            self._dropped += results(steps, Outcome.WAITING, "it is left to the next pass")
            return False
        except Failure as failure:
            self._readers.error(
                FindingKind.SLURM,
                f"cannot check Slurm again before changing nodes, so those changes wait: {failure}",
            )
            self._dropped += results(steps, Outcome.SKIPPED, "it could not be checked again first")
            return False
        return True

    def _still_allowed(self, steps: Sequence[Step], fresh: Fleet) -> list[Step]:
        steps = hands_off(steps, fresh.holds, fresh.pause)
        for step in (step for step in steps if step.waiting):
            self._skip(step, step.detail)
        return [step for step in steps if not step.waiting]

    def _skip(self, step: Step, found: str) -> None:
        self._dropped.append(Result(step, Outcome.SKIPPED, f"on a last check, {found}"))

    def _stands(self, step: Step, fresh: Fleet) -> bool:
        """A DOWN rests on no earlier step, so its first verdict counts as a confirmed one."""
        key = step.action, step.name
        if step.action is Action.DOWN and fresh.holds == self._first.holds:
            self._confirmed.setdefault(key, step)
        return key in self._confirmed and is_as_judged(self._confirmed[key], fresh)

    def _judge_again(self, steps: Sequence[Step], fresh: Fleet) -> None:
        """By the rules and the guards, with only these nodes in view."""
        fresh = fresh.narrowed(name for s in steps for name in nodes_sharing(s.name, s.machine))
        book = Rulebook(
            self._known.remembering(Ownership(fresh.claims.our_drains, fresh.claims.foreign_vms)),
            fresh,
        )
        verdicts = book.judge_all()
        replanned = Replanned(book.steps_for(verdicts), book.fleet)
        for step in steps:
            self._confirmed.pop((step.action, step.name), None)
            if again := replanned.confirm(step):
                self._confirmed[step.action, step.name] = again[-1]
            else:
                self._give_up(
                    step, verdicts.get(step.name) or book.table.classify(step.name), fresh
                )

    def _give_up(self, step: Step, verdict: Verdict, fresh: Fleet) -> None:
        is_the_same = verdict.status.value == step.topic.value or not step.judged
        self._skip(
            step,
            "its node or VM has changed since the pass read it" if is_the_same else verdict.why,
        )
        could_be_read = step.name not in fresh.unclear  # A failed read is an error of its own.
        if verdict.status is NodeStatus.unknown and could_be_read:
            self._find(unknown_finding(step.name, verdict, fresh)._replace(names=(step.name,)))

    def take_dropped(self) -> list[Result]:
        dropped, self._dropped = self._dropped, []
        return dropped

    def nodes_now(self) -> Mapping[str, Node]:
        """Raises Failure."""
        self.forget()
        self._read_slurm()
        return self._fleet().nodes

    def vm_now(self, vm: Machine) -> Machine | None:
        """By its name. If it has stopped or started, its steps are judged again."""
        google, cluster = self._readers.google, self._readers.cluster.name
        now = find_instances(google, cluster, {vm.name: [vm.zone]}).machines.get(vm.name)
        if now and (now.status, now.started) != (vm.status, vm.started):
            self._machines.found.machines[vm.name] = now
            self.forget()
        return now

    def forget(self) -> None:
        self._read_at = None

    def expect(self, nodes: Mapping[str, Node]) -> None:
        """Take note of our own update without reading it back."""
        snapshot = self._seen.snapshot
        self._seen = self._seen._replace(
            snapshot=snapshot._replace(nodes={**snapshot.nodes, **nodes})
        )

    def _fleet(self) -> Fleet:
        holds, _ = self._state.holds.read()
        if holds != self._seen.holds:
            self._seen, self._confirmed = self._seen._replace(holds=holds), {}
        if self._seen is not self._fresh.seen:
            latest = self._known.remembering(self._state.store.memory.of(Ownership))
            self._fresh = Fleet(self._seen, latest.claims())
        return self._fresh

    def _read_slurm(self) -> None:
        readers, clock = self._readers, self._readers.host.clock
        if self._slurm_failure:  # Asking a dead controller again would cost 10 s each time.
            raise self._slurm_failure
        if self._read_at is not None and clock.monotonic() - self._read_at < _FRESH_FOR:
            return
        try:
            with readers.deadline.whole():
                nodes, unclear = readers.slurm.nodes(self._names)
        except Failure as failure:
            self._slurm_failure = failure
            raise
        self._read_at = clock.monotonic()
        found = self._machines.found
        snapshot = self._seen.snapshot._replace(
            nodes=nodes, machines=found.machines, unclear=found.unclear | unclear
        )
        self._seen = self._seen._replace(snapshot=snapshot, now=readers.now())
