"""What a shadow keeps of each pass, for `slurmsync trial`."""

from slurmsync.engine.reconcile import Reconciliation
from slurmsync.engine.session import Session
from slurmsync.features.trial import cases
from slurmsync.model.hostlists import compress
from slurmsync.model.memory import Case, Seen
from slurmsync.model.situation import Situation
from slurmsync.state import rows


def take_notes(session: Session, done: Reconciliation) -> None:
    report, memory = session.report, session.memory
    situation, now = Situation(done.seen, memory), done.seen.now
    steps = (step for entry in report.entries for step in entry.steps)
    found = [*cases.met(steps, done.decision.verdicts, situation)]
    for text, names in [*report.notices.items(), *((text, []) for text in report.errors)]:
        found.append(Case(Seen.FINDING, now, now, compress(names), why=text[:500]))
    still_open, closed = cases.follow(memory.cases, found, situation, not report.errors)
    if report.saves("the trial's notes", session.state.trial.append, [*map(rows.encode, closed)]):
        session.state.store.memory = memory._replace(cases=still_open)
