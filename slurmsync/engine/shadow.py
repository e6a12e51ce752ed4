"""What a shadow keeps of each pass, for `slurmsync trial`."""

from collections.abc import Iterator

from slurmsync.engine.nodes.rulebook import Rulebook
from slurmsync.engine.reconcile import Reconciliation
from slurmsync.engine.session import Session
from slurmsync.features.trial import cases
from slurmsync.features.trial.original import Restraints
from slurmsync.features.trial.state import Case, Seen, TrialState
from slurmsync.gate.state import ExcStatesReading
from slurmsync.model.hostlists import compress
from slurmsync.state import rows


def take_notes(session: Session, done: Reconciliation) -> None:
    report = session.report
    book = Rulebook(done.known._replace(memory=session.memory))
    exc_states = book.known.reading(ExcStatesReading).unsuspendable or frozenset()
    restraints = Restraints(book.stops, book.capacity.resting, exc_states)
    steps = [step for entry in report.entries for step in entry.steps]
    found = [
        *cases.met(steps, done.decision.verdicts, restraints),
        *_findings(session, book.fleet.now),
    ]
    before = book.known.state(TrialState).cases
    still_open, closed = cases.follow(before, found, book.fleet, complete=not report.errors)
    if report.saves("the trial's notes", session.state.trial.append, [*map(rows.encode, closed)]):
        session.state.store.update(TrialState(still_open))


def _findings(session: Session, now: float) -> Iterator[Case]:
    for text, names in session.report.notices.items():
        yield Case(Seen.FINDING, now, now, compress(names), why=text[:500])
    for text in session.report.errors:
        yield Case(Seen.FINDING, now, now, why=text[:500])
