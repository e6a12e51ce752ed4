"""The one gate. It alone makes the clients that write, and every step takes the same way:

pause and holds, dry run, second look, the brake's account, the intent, sending, the outcome.
"""

from collections.abc import Sequence

from slurmsync.engine.accounting import unless_slurmdbd_is_stalled
from slurmsync.engine.consoles import save_consoles
from slurmsync.engine.report import Report
from slurmsync.engine.second_look import SecondLook
from slurmsync.engine.send import SENDERS
from slurmsync.engine.send.writers import Writers
from slurmsync.gate import account, guards
from slurmsync.gate.guards import GUARDS
from slurmsync.model.memory import Memory
from slurmsync.model.orders import CONTROLLER, Change
from slurmsync.model.situation import Situation
from slurmsync.model.step import Action, Outcome, Result, Step, group, results
from slurmsync.reading.readers import Readers
from slurmsync.state import lines
from slurmsync.state.folder import StateFolder
from slurmsync.state.lines import Line


class Executor:
    """Takes the steps of one decision. `record` names the file in which that is saved, if any."""

    def __init__(
        self,
        readers: Readers,
        state: StateFolder,
        report: Report,
        situation: Situation,
        record: str,
    ) -> None:
        self._readers, self._state, self._report = readers, state, report
        self._situation, self._record = situation, record
        self._look = SecondLook(readers, state, situation, report.find)

    def take(self, steps: Sequence[Step], dry_run: bool) -> list[Result]:
        steps = guards.hands_off(steps, self._situation.holds, self._situation.pause)
        for finding in guards.kept_waiting(steps):
            self._report.find(finding)
        steps = unless_slurmdbd_is_stalled(steps, self._readers)
        if dry_run:
            self._report.plan(steps)
            return []
        self._report.add(results((step for step in steps if step.waiting), Outcome.WAITING))
        batches = guards.in_order(step for step in steps if not step.waiting)
        outcomes: list[Result] = []
        stopped: dict[str, Outcome] = {}  # A name's later steps rest on its earlier ones.
        for batch in batches:
            why = "an earlier step for it was not taken"
            told = [Result(step, stopped[step.name], why) for step in batch if step.name in stopped]
            batch = [step for step in batch if step.name not in stopped]
            batch, unsaved = save_consoles(self._readers, self._state, batch)
            batch, dropped = self._look.confirm(batch), self._look.take_dropped()
            told += unsaved + dropped
            self._journal(lines.of_results(filter(_happened, told), self._readers.now()))
            if batch:
                # So that a batch which hangs, or is sent one by one, starves no other.
                share = 0.6 if len(batches) > 1 else 1
                told += self._send(batch, 0.1 if batch[0].action is Action.COMMENT else share)
            self._report.add(told)
            for result in (each for each in told if each.outcome not in _TAKEN):
                stopped[result.step.name] = Outcome.SKIPPED if _happened(result) else result.outcome
            outcomes += told
        return outcomes

    def _send(self, batch: list[Step], share: float) -> list[Result]:
        readers, store, began = self._readers, self._state.store, self._readers.now()
        action = batch[0].action
        more = {"record": self._record if GUARDS[action].recorded else ""}
        mine, accounted = self._claim(batch)
        names = {step.name for step in mine}
        theirs = [step for step in batch if step.name not in names]
        journalled = self._journal(lines.of_intent(mine, began, **more))
        rescues = not journalled and _is_a_rescue(batch[0], readers)
        going = group(mine, lambda step: rescues or _may_go(step, accounted, journalled))
        outcomes = results(going.get(False, ()), Outcome.WAITING, "it could not be put on record")
        if True in going:
            writers = Writers(readers, self._state, self._situation, self._look)
            send = SENDERS[Change if isinstance(batch[0].order, Change) else action]
            with readers.deadline.share(share):
                outcomes += send(writers, going[True])
        # A request that failed and was not wanted again may still have taken effect.
        answered = {result.step.name for result in outcomes}
        outcomes += (each for each in self._look.take_dropped() if each.step.name not in answered)
        if outcomes:
            store.memory, outcomes = account.enter(
                store.memory, outcomes, self._situation, readers.now()
            )
        self._journal(lines.of_results(outcomes, readers.now(), intent=began, **more))
        if GUARDS[action].followed_in:
            self._report.saves("the state", store.save)
        return outcomes + results(theirs, Outcome.SKIPPED, "another run has just sent it")

    def _claim(self, batch: list[Step]) -> tuple[list[Step], bool]:
        """The steps that are this run's to send, and whether the account of them is saved."""

        def claim(memory: Memory) -> Memory:
            memory, mine[:] = account.claim(memory, batch, self._situation, self._readers.now())
            return memory

        mine = list(batch)
        needed = GUARDS[batch[0].action].followed_in or any(step.risk for step in batch)
        return mine, not needed or self._report.saves("the state", self._state.store.save, claim)

    def _journal(self, entries: list[Line]) -> bool:
        return self._report.saves("the journal", self._state.journal.append, entries)


_TAKEN = (Outcome.DONE, Outcome.REQUESTED)


def _happened(result: Result) -> bool:
    return result.outcome is not Outcome.WAITING


def _may_go(step: Step, accounted: bool, journalled: bool) -> bool:
    """No account, no harm. Recovery goes on, or a full disk would strand jobs."""
    return accounted and journalled if step.risk else journalled or not GUARDS[step.action].final


def _is_a_rescue(step: Step, readers: Readers) -> bool:
    """A roll-back that only puts files back, or that a dead controller needs."""
    if not (isinstance(change := step.order, Change) and change.failure):
        return False
    return change.daemon != CONTROLLER or not readers.slurm.answers()
