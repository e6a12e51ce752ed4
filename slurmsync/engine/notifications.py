"""Tells how the findings have changed: in the log, the journal, cron's mail and the outbox."""

import logging
from collections.abc import Collection, Iterator

from slurmsync.engine.session import Session
from slurmsync.log import log
from slurmsync.model.finding import TERMS, Finding, FindingKind
from slurmsync.model.memory import Duty, OpenFinding
from slurmsync.model.orders import Change
from slurmsync.notify import findings
from slurmsync.notify.findings import News, Turn
from slurmsync.notify.messages import message

_AFTER_NODES = (Duty.MAINTENANCE, Duty.CHECKS, Duty.DELETES, Duty.GROUPS, Duty.TOPOLOGY)
_NEEDS = {Duty.SCRIPTS: (Duty.RECONFIGURE,), Duty.NODES: _AFTER_NODES}  # What it reads for others.
_LATE = 600


def follow(
    session: Session, unseen: Collection[Duty | None] = ()
) -> tuple[dict[str, OpenFinding], list[News]]:
    """The findings as they are now. `unseen` has the duties that this run has not taken up."""
    report, memory = session.report, session.memory
    blind = {*unseen, *report.blind}
    blind.update(later for duty in _NEEDS if duty in report.blind for later in _NEEDS[duty])
    more = [*findings.of_retries(memory, session.readers.cluster), *_of_steps(session)]
    met = [*report.met, *((None, finding) for finding in (*more, *_undelivered(session)))]
    return findings.follow(memory, met, blind, session.readers.now())


def _of_steps(session: Session) -> Iterator[Finding]:
    tried = {*session.memory.retries, *session.memory.policy_retries}
    for entry in session.report.entries:
        if entry.fails and not tried.issuperset(entry.names):
            step = entry.steps[0]
            about = FindingKind.NEW_CONFIG if isinstance(step.order, Change) else FindingKind.STEP
            yield Finding(about, str(entry), subject=step.action.value, is_error=True)


def _undelivered(session: Session) -> Iterator[Finding]:
    for channel in session.settings.channels:
        if why := session.state.outbox.stuck(channel, session.readers.now() - _LATE):
            yield Finding(FindingKind.UNDELIVERED, f"{channel} does not take messages: {why}")


def tell(session: Session) -> None:
    (rows, news), options, now = follow(session), session.options, session.readers.now()
    if not options.dry_run:
        news = _remember(session, rows, news)
    told = {} if options.dry_run else {each.id: each for each in news}
    for key, row in findings.standing(rows).items() if options.tells_all else ():
        if not (options.dry_run and row.text in session.report.notices):  # The plan has those.
            told.setdefault(key, News(Turn.OPEN, key, row))
    for each in told.values():
        _log(session, each, now)


def _remember(session: Session, rows: dict[str, OpenFinding], news: list[News]) -> list[News]:
    """Return what is to be told."""
    state, readers, now = session.state, session.readers, session.readers.now()
    state.store.memory = session.memory._replace(findings=rows, notices={})
    # Without the state, every pass would tell it all again.
    if not (session.save() or (news and state.may_repeat(now))):
        return []
    if news and not session.dry_run:
        from slurmsync.state import lines

        entries = [line for each in news for line in lines.of_news(each, now)]
        session.report.saves("the journal", state.journal.append, entries)
        for each in news:
            body = message(each, readers.cluster.name, readers.host.name, now)
            state.outbox.post(session.settings.channels, body, now)
    return news


def _log(session: Session, news: News, now: float) -> None:
    row, is_over = news.row, news.turn is Turn.CLOSE
    level = logging.ERROR if row.is_error and not is_over else logging.WARNING
    if session.settings.shadow and not (row.is_error or session.options.tells_all):
        level = logging.INFO  # The original is in charge, and `trial` lists these.
    cure = "" if is_over else f". {TERMS[row.about].cure}."
    log.log(level, "%s: %s%s", findings.headline(news, now), findings.cause_of(row), cure)
