"""A controller's duties. Each reads, decides and acts before the next, the most urgent first."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from slurmsync.engine.decide import decide_for
from slurmsync.engine.features import FEATURES, NODES, Feature, module_of, parts_for
from slurmsync.engine.knowledge import Knowledge
from slurmsync.engine.nodes.read import read_for_steps, read_nodes
from slurmsync.engine.nodes.remember import surroundings_of_rolls
from slurmsync.engine.nodes.rulebook import Rulebook
from slurmsync.engine.session import Session
from slurmsync.errors import Failure
from slurmsync.features.jobs.state import JobsReading
from slurmsync.features.replace.state import ReplaceState
from slurmsync.gate.actions import NEEDS
from slurmsync.gate.brake import after_no_look
from slurmsync.gate.state import BrakeState, ExcStatesReading
from slurmsync.model.action import Action
from slurmsync.model.decision import Decision
from slurmsync.model.finding import FindingKind
from slurmsync.model.reason import Why
from slurmsync.model.step import Outcome, Result, Step

if TYPE_CHECKING:
    from slurmsync.engine.records import Record


class Reconciliation:
    """`decision` is always what `decide` would give for all that has been read."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._first_memory = session.memory
        self._earlier_errors = len(session.readers.errors)  # Those may quote the config.
        self.known = session.knowledge()
        self.decision = Decision()
        self.unread = ""  # Why the nodes could not be read.

    def run(self, features: Sequence[Feature] = FEATURES) -> "Reconciliation":
        started = {feature.duty: self._start(feature) for feature in features}
        with self._session.duty(NODES):
            self._take_up_the_nodes()
        for feature in features:
            if NODES in self.known.seen.duties or not feature.needs_nodes:
                with self._session.duty(feature.duty):
                    self._take_up(feature, started[feature.duty])
        return self

    def _start(self, feature: Feature) -> list[Any]:
        if not feature.starts_with:
            return []
        parts = parts_for(feature.starts_with, self.known)
        return [module_of(feature, "read").start(self._session.readers, *parts)]

    def _take_up(self, feature: Feature, started: list[Any]) -> None:
        known = self.known
        if not feature.is_on(known):
            return
        if feature.reading:
            parts = [*parts_for(feature.reads_with, known), *started]
            readings = module_of(feature, "read").read(self._session.readers, known.fleet(), *parts)
            if readings is None:
                return
            known = known.having_read(*readings)
        self._act(feature.duty, *decide_for(feature.duty, known, self.decision.steps))

    def _take_up_the_nodes(self) -> None:
        readers = self._session.readers
        known = self._with_holds_mended(self._read_nodes())
        part, after = decide_for(NODES, known, ())
        known = read_for_steps(readers, known, part.steps)
        has_exc_states = known.reading(ExcStatesReading).unsuspendable is not None
        jobs = known.reading(JobsReading)
        if has_exc_states or jobs.ending_jobs or jobs.claimable:
            part, after = decide_for(NODES, known, ())
        snapshot = known.seen.snapshot
        names = {*snapshot.nodes, *snapshot.machines, *snapshot.unclear}
        self._session.report.count(part.verdicts, len(names))

        outcomes = self._act(NODES, part, after._replace(readings=known.readings))
        done = (result.step for result in outcomes if result.outcome is Outcome.DONE)
        lost = {
            step.node.name: step.why for step in done if step.action is Action.DOWN and step.node
        }
        self.known = self.known.having_read(self.known.reading(JobsReading)._replace(lost=lost))

    def _read_nodes(self) -> Knowledge:
        session = self._session
        try:
            return read_nodes(session.readers, self.known)
        except Failure as failure:
            self.unread = str(failure)
            session.state.store.update(
                after_no_look(session.memory.of(BrakeState), session.settings)
            )
            raise failure.within("nothing was changed, because") from None

    def _act(self, duty: str, part: Decision, after: Knowledge) -> list[Result]:
        # The executor's entries in the state stay out of `known`, so that a replay needs none.
        self._session.state.store.apply(self.known.memory, after.memory)
        self.known = after._replace(seen=after.seen._replace(duties=(*after.seen.duties, duty)))
        self.decision = self.decision.then(part)
        return self._session.carry_out(part, self.known, self._keep_record(part.steps))

    def _with_holds_mended(self, known: Knowledge) -> Knowledge:
        has_lost_them = self._session.state.holds.never_saved()
        if has_lost_them and any(
            node.reason.why is Why.HELD for node in known.seen.snapshot.nodes.values()
        ):
            from slurmsync.engine.holds import with_holds_left_in_slurm

            known = with_holds_left_in_slurm(self._session, known)
        if known.seen.holds.protected:
            from slurmsync.engine.holds import without_lifted_protections

            known = without_lifted_protections(self._session, known)
        return known

    def count(self, with_rolls: bool = True) -> None:
        """For the metrics, and for `status`."""
        from slurmsync.features.health.view import count_nodes

        book, report = Rulebook(self.known), self._session.report
        report.nodesets = count_nodes(self.decision.verdicts, book.health, book.restarts)
        if with_rolls:
            from slurmsync.features.replace.view import progress_of_rolls

            replacing = self.known.state(ReplaceState)
            report.replacing = progress_of_rolls(book.fleet, replacing, surroundings_of_rolls(book))

    def _record(self) -> "Record":
        from slurmsync.engine.records import Record

        errors = self._session.readers.errors[self._earlier_errors :]
        return Record(self.known._replace(memory=self._first_memory), tuple(errors))

    def write_record(self, path: Path) -> None:
        from slurmsync.engine.records import encode_record

        try:
            path.write_bytes(encode_record(self._record(), path))
        except OSError as error:
            problem = f"cannot write the record {path}: {error.strerror}"
            self._session.report.error(FindingKind.FILES, problem)

    def _keep_record(self, steps: Sequence[Step]) -> str:
        """The name of its file, or "" if these steps need none."""
        actions = {step.action for step in steps if not step.waiting}
        recorded = [NEEDS[action] for action in actions if NEEDS[action].recorded]
        if self._session.dry_run or not recorded:
            return ""
        from slurmsync.engine.records import keep_record

        removes = any(needs.final for needs in recorded)
        try:
            return str(
                keep_record(self._record(), "removal" if removes else "down", self._session.state)
            )
        except OSError as error:
            self._session.report.error(
                FindingKind.FILES, f"cannot save this pass's record: {error}"
            )
            return ""
