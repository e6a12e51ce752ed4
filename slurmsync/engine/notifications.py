"""Tells how the findings have changed: in the log, the journal, cron's mail and the outbox."""

import logging
from collections.abc import Collection, Iterator
from pathlib import Path

from slurmsync.engine.features import FEATURES, NODES, RECONFIGURE, SCRIPTS
from slurmsync.engine.session import Session
from slurmsync.gate.state import Timing
from slurmsync.log import log
from slurmsync.model.finding import Finding, FindingKind, Severity
from slurmsync.model.orders import Change
from slurmsync.model.request import Requests
from slurmsync.model.settings import CLOUD_LOGGING
from slurmsync.model.timers import Past
from slurmsync.notify import findings
from slurmsync.notify.findings import News, Turn
from slurmsync.notify.messages import message
from slurmsync.notify.state import FindingsState, OpenFinding
from slurmsync.state.parts import Parts

# A duty that could not see everything leaves these incomplete too, since it reads for them.
_READS_FOR = {SCRIPTS: [RECONFIGURE], NODES: [each.duty for each in FEATURES if each.needs_nodes]}
_TO_SET_UP = 900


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
    met = [(duty, _on_a_new_controller(finding, memory, session)) for duty, finding in report.met]
    met += ((None, finding) for finding in of_no_duty)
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
        from slurmsync.notify.channels import why_undelivered

        outbox, now = session.state.outbox, session.readers.now()
        if why := why_undelivered(channel, outbox, session.settings, now):
            yield Finding(
                FindingKind.UNDELIVERED,
                f"Alerts are not getting through to {channel}, and wait on the controller: {why}",
            )


def _on_a_new_controller(finding: Finding, memory: Parts, session: Session) -> Finding:
    """The cluster's setup installs us before it starts slurmctld."""
    if finding.about is not FindingKind.SLURM or memory.of(Timing).last_look is not None:
        return finding
    row = memory.of(FindingsState).findings.get(finding.id)
    is_early = row is None or session.readers.now() < row.since + _TO_SET_UP
    is_a_new_controller = session.report.role == "controller" and not session.state.is_standby
    return finding._replace(is_handled=is_early and is_a_new_controller)


def channels_of(session: Session) -> list[str]:
    """Only controllers write to Google, or one fault would be thousands of entries."""
    writes_entries = session.settings.cloud_monitoring and session.report.role == "controller"
    return [*session.settings.channels, *[CLOUD_LOGGING] * writes_entries]


def tell(session: Session) -> None:
    rows, news = follow_findings(session)
    now = session.readers.now()
    news = [] if session.options.dry_run else _remember(session, rows, news)
    told = {each.id: each for each in news}
    if session.options.tells_all:
        for key, row in findings.standing(rows).items():
            is_in_the_plan = session.options.dry_run and row.raw_text in session.report.notices
            if not is_in_the_plan:
                told.setdefault(key, News(Turn.OPEN, key, row))
    for each in told.values():
        _log(session, each, now)


def _remember(session: Session, rows: dict[str, OpenFinding], news: list[News]) -> list[News]:
    """Return what is to be told. Messages are queued first, so that a kill loses none."""
    state, now = session.state, session.readers.now()
    posted = _post(session, news)
    state.store.update(FindingsState(rows))
    if session.save():
        closing = _end_of_a_full_disk(session, rows)
        _post(session, closing)
        news = [*news, *closing]
    else:
        critical = [key for key, row in rows.items() if row.severity is Severity.CRITICAL]
        if not (news and state.may_tell_unsaved(critical, now)):
            state.outbox.remove(posted)  # Without the state, every pass would tell it all again.
            return []
    if news and not session.dry_run:
        from slurmsync.state import lines

        entries = [line for each in news for line in lines.of_news(each, now)]
        session.report.saves("the journal", state.journal.append, entries)
        for channel in channels_of(session):
            state.outbox.trim(channel)
    return news


def _post(session: Session, news: list[News]) -> list[Path]:
    readers, channels, paths = session.readers, channels_of(session), []
    for each in () if session.dry_run else news:
        body = message(each, readers.cluster.name, readers.host.name, readers.now())
        is_critical = each.row.severity is Severity.CRITICAL
        paths += session.state.outbox.post(channels, body, each.id, is_critical, readers.now())
    return paths


def _end_of_a_full_disk(session: Session, rows: dict[str, OpenFinding]) -> list[News]:
    """Its opening was told and could not be saved, so no row would close."""
    told, key = session.state.end_unsaved(), FindingKind.FILES.value
    if told is None or (key in rows and not rows[key].closed):
        return []
    text = "the state could not be saved"
    row = OpenFinding(FindingKind.FILES, Severity.CRITICAL, (text,), Past(told))
    return [News(Turn.CLOSE, key, row)]


def _log(session: Session, news: News, now: float) -> None:
    row, is_over = news.row, news.turn is Turn.CLOSE
    level = logging.ERROR if row.is_error and not is_over else logging.WARNING
    if session.settings.shadow and not (row.is_error or session.options.tells_all):
        level = logging.INFO  # The original is in charge, and `trial` lists these.
    cure = "" if is_over else f". {row.cure}."
    log.log(level, "%s: %s%s", findings.headline(news, now), findings.cause_of(row), cure)
