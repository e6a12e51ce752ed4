"""Tells how the findings have changed: in the log, the journal, cron's mail and the outbox."""

import logging
from collections.abc import Collection, Iterator

from slurmsync.engine.features import FEATURES, NODES, RECONFIGURE, SCRIPTS
from slurmsync.engine.session import Session
from slurmsync.log import log
from slurmsync.model.finding import TERMS, Finding, FindingKind
from slurmsync.model.orders import Change
from slurmsync.model.request import Requests
from slurmsync.notify import findings
from slurmsync.notify.findings import News, Turn
from slurmsync.notify.messages import message
from slurmsync.notify.state import FindingsState, OpenFinding

# A duty that could not see everything leaves these incomplete too, since it reads for them.
_READS_FOR = {SCRIPTS: [RECONFIGURE], NODES: [each.duty for each in FEATURES if each.needs_nodes]}
_LATE = 600


def follow_findings(
    session: Session, left_out: Collection[str | None] = ()
) -> tuple[dict[str, OpenFinding], list[News]]:
    """The findings as they are now. `left_out` has the duties that this run has not taken up."""
    report, memory = session.report, session.memory
    incomplete = {*left_out, *report.incomplete}
    for duty in _READS_FOR.keys() & report.incomplete:
        incomplete.update(_READS_FOR[duty])
    of_no_duty = [
        *findings.of_retries(memory.of(Requests).retries, session.readers.cluster),
        *_of_steps(session),
        *_undelivered(session),
    ]
    met = [*report.met, *((None, finding) for finding in of_no_duty)]
    return findings.follow(memory.of(FindingsState), met, incomplete, session.readers.now())


def _of_steps(session: Session) -> Iterator[Finding]:
    tried = set(session.memory.of(Requests).retries)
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
    rows, news = follow_findings(session)
    now = session.readers.now()
    news = [] if session.options.dry_run else _remember(session, rows, news)
    told = {each.id: each for each in news}
    if session.options.tells_all:
        for key, row in findings.standing(rows).items():
            is_in_the_plan = session.options.dry_run and row.text in session.report.notices
            if not is_in_the_plan:
                told.setdefault(key, News(Turn.OPEN, key, row))
    for each in told.values():
        _log(session, each, now)


def _remember(session: Session, rows: dict[str, OpenFinding], news: list[News]) -> list[News]:
    """Return what is to be told."""
    state, readers, now = session.state, session.readers, session.readers.now()
    state.store.update(FindingsState(rows))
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
