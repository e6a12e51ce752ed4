"""The only code that changes anything. Every step takes the same way through it:

the guards, the dry run, the second look, the account, the intent, sending, the outcome.
"""

from collections.abc import Iterable, Mapping, Sequence

from slurmsync.engine.accounting import unless_slurmdbd_is_stalled
from slurmsync.engine.consoles import save_consoles
from slurmsync.engine.features import STATES
from slurmsync.engine.knowledge import Knowledge
from slurmsync.engine.report import Report
from slurmsync.engine.second_look import SecondLook
from slurmsync.engine.send import sender_of
from slurmsync.engine.send.writers import Writers
from slurmsync.features.health.attempts import with_steps_taken
from slurmsync.features.health.state import HealthState
from slurmsync.gate import account, brake
from slurmsync.gate.actions import NEEDS, in_order
from slurmsync.gate.guards import guard
from slurmsync.gate.hands_off import kept_waiting
from slurmsync.gate.state import BrakeState, Ownership
from slurmsync.model.action import Action
from slurmsync.model.grouping import group
from slurmsync.model.orders import CONTROLLER, Change
from slurmsync.model.request import Requests
from slurmsync.model.step import Outcome, Result, Step, results
from slurmsync.reading.readers import Readers
from slurmsync.state import lines
from slurmsync.state.folder import StateFolder
from slurmsync.state.lines import Line
from slurmsync.state.parts import Parts


class Executor:
    """Takes the steps of one decision. `record` names the file in which that is saved, if any."""

    def __init__(
        self, readers: Readers, state: StateFolder, report: Report, known: Knowledge, record: str
    ) -> None:
        self._readers = readers
        self._state = state
        self._report = report
        self._known = known
        self._fleet = known.fleet()
        self._record = record

    def take(self, steps: Sequence[Step], dry_run: bool) -> list[Result]:
        look = SecondLook(
            self._readers, self._state, self._known, self._fleet, steps, self._report.find
        )
        steps = guard(steps, self._fleet)
        for finding in kept_waiting(steps):
            self._report.find(finding)
        steps = unless_slurmdbd_is_stalled(steps, self._readers)
        if dry_run:
            self._report.plan(steps)
            return []
        self._report.add(results((step for step in steps if step.waiting), Outcome.WAITING))
        return self._take_batches(in_order(step for step in steps if not step.waiting), look)

    def _take_batches(self, batches: list[list[Step]], look: SecondLook) -> list[Result]:
        outcomes: list[Result] = []
        stopped: dict[str, Outcome] = {}  # A name's later steps rest on its earlier ones.
        for batch in batches:
            told = self._take_batch(batch, stopped, look, is_the_only_one=len(batches) == 1)
            self._report.add(told)
            for result in (each for each in told if not each.was_taken):
                stopped[result.step.name] = (
                    Outcome.SKIPPED if _is_final(result) else Outcome.WAITING
                )
            outcomes += told
        return outcomes

    def _take_batch(
        self,
        batch: list[Step],
        stopped: Mapping[str, Outcome],
        look: SecondLook,
        is_the_only_one: bool,
    ) -> list[Result]:
        why = "an earlier step for it was not taken"
        if batch[0].action is Action.COMMENT:  # A job's owner is told, with a claim or without.
            stopped = {}
        told = [Result(step, stopped[step.name], why) for step in batch if step.name in stopped]
        batch = [step for step in batch if step.name not in stopped]
        batch, unsaved = save_consoles(self._readers, self._state, batch)
        batch = look.confirm(batch)
        told += unsaved + look.take_dropped()
        self._journal(lines.of_results(filter(_is_final, told), self._readers.now()))
        if batch:
            told += self._send(batch, look, _share_of_the_time(batch[0].action, is_the_only_one))
        return told

    def _send(self, batch: list[Step], look: SecondLook, share: float) -> list[Result]:
        readers, needs = self._readers, NEEDS[batch[0].action]
        began = readers.now()
        record = self._record if needs.recorded else ""
        mine, accounted = self._claim(batch)
        journalled = self._journal(lines.of_intent(mine, began, record=record))
        is_a_rescue = not journalled and _is_a_rescue(batch[0], readers)
        going = group(mine, lambda step: is_a_rescue or _may_go(step, accounted, journalled))

        outcomes = results(
            going.get(False, ()), Outcome.WAITING, "slurmsync could not save its state first"
        )
        if True in going:
            writers = Writers(readers, self._state, self._known, look)
            with readers.deadline.share(share):
                outcomes += sender_of(batch[0])(writers, going[True])
        outcomes = self._enter(outcomes + _not_among(outcomes, look.take_dropped()))
        self._journal(lines.of_results(outcomes, readers.now(), intent=began, record=record))
        if needs.is_request:
            self._report.saves("the state", self._state.store.save)

        claimed = {step.name for step in mine}
        theirs = (step for step in batch if step.name not in claimed)
        return outcomes + results(theirs, Outcome.SKIPPED, "another run has just sent it")

    def _claim(self, batch: list[Step]) -> tuple[list[Step], bool]:
        """The steps that are this run's to send, and whether the account of them is saved."""
        is_request = NEEDS[batch[0].action].is_request
        mine = batch

        def claim(memory: Parts) -> Parts:
            nonlocal mine
            if is_request:
                as_planned, now = self._known.state(Requests), self._readers.now()
                requests, mine = account.claim_requests(memory.of(Requests), as_planned, batch, now)
                memory = memory.replace(requests)
            return memory.replace(brake.spend(memory.of(BrakeState), mine, 1, self._fleet))

        if not (is_request or any(step.risk for step in batch)):
            return batch, True
        is_saved = self._report.saves("the state", self._state.store.save, claim)
        return mine, is_saved

    def _enter(self, outcomes: list[Result]) -> list[Result]:
        """Take the results of one batch into the state, and return them as they are to be told."""
        if not outcomes:
            return outcomes
        store, now = self._state.store, self._readers.now()
        store.update(
            brake.settle_account(store.memory.of(BrakeState), outcomes, self._fleet),
            account.enter_drains(store.memory.of(Ownership), outcomes),
        )
        store.update(with_steps_taken(store.memory.of(HealthState), outcomes, now))
        for state in map(store.memory.of, STATES):
            if hasattr(state, "after_sending"):  # A feature that must know what was sent.
                store.update(state.after_sending(outcomes, self._fleet, now))
        if NEEDS[outcomes[0].step.action].is_request:
            requests, outcomes = account.enter_answers(store.memory.of(Requests), outcomes, now)
            store.update(requests)
        return outcomes

    def _journal(self, entries: list[Line]) -> bool:
        return self._report.saves("the journal", self._state.journal.append, entries)


def _is_final(result: Result) -> bool:
    return result.outcome is not Outcome.WAITING


def _not_among(answered: Iterable[Result], dropped: Iterable[Result]) -> list[Result]:
    """A request that failed and was not wanted again may still have taken effect."""
    names = {result.step.name for result in answered}
    return [result for result in dropped if result.step.name not in names]


def _share_of_the_time(action: Action, is_the_only_batch: bool) -> float:
    """So that a batch which hangs, or is sent one by one, starves no other."""
    if action is Action.CLAIM:  # A DOWN may come after it.
        return 0.02
    if action is Action.COMMENT:
        return 0.1
    return 1 if is_the_only_batch else 0.6


def _may_go(step: Step, accounted: bool, journalled: bool) -> bool:
    """No account, no harm. Recovery goes on, or a full disk would strand jobs."""
    if step.risk:
        return accounted and journalled
    return journalled or not NEEDS[step.action].final


def _is_a_rescue(step: Step, readers: Readers) -> bool:
    """A roll-back that only puts files back, or that a dead controller needs."""
    change = step.order
    if not (isinstance(change, Change) and change.failure):
        return False
    return change.daemon != CONTROLLER or not readers.slurm.answers()
