"""Tells of a pass that cannot begin or cannot end. Otherwise only cron's mail would."""

from concurrent.futures import wait
from contextlib import suppress
from functools import partial

from slurmsync.config.installation import config_path, last_good_settings_path
from slurmsync.engine.delivery import deliver_all, deliver_unqueued
from slurmsync.engine.features import DUTIES
from slurmsync.engine.notifications import tell
from slurmsync.engine.session import Options, Session
from slurmsync.errors import Failure, UsageError
from slurmsync.host import Host
from slurmsync.model.finding import Finding, FindingKind, Severity
from slurmsync.notify import findings
from slurmsync.notify.state import FindingsState

_FOR_THE_DISK = 4  # Seconds after which the disk is taken to hang too.
_FOR_THE_ROLE = 3


def tell_of_its_end(session: Session, about: FindingKind, text: str) -> None:
    if _nobody_needs_telling(session):
        return
    with suppress(Failure, UsageError, OSError):
        _learn_role(session)
        _queue(session, about, text)
        deliver_all(session, has_finished=False)


def tell_of_a_hang(session: Session, text: str) -> None:
    """The state, the outbox and the log may be on the very disk that the pass hangs on."""
    if _nobody_needs_telling(session):
        return
    start = session.readers.host.start
    wait([start(partial(_learn_role, session))], _FOR_THE_ROLE)
    queued = start(partial(_queue, session, FindingKind.DEADLINE, text))
    if wait([queued], _FOR_THE_DISK).done:
        deliver_all(session, has_finished=False)
        return
    may_tell = start(partial(session.state.may_tell_of_a_hang, session.readers.now()))
    if wait([may_tell], 1).done and not may_tell.result():
        return
    _, news = findings.follow(FindingsState(), list(session.report.met), (), session.readers.now())
    deliver_unqueued(session, [each for each in news if each.row.severity is Severity.CRITICAL])


def _nobody_needs_telling(session: Session) -> bool:
    return session.dry_run or session.options.tells_all  # Whoever is looking has seen it.


def _learn_role(session: Session) -> None:
    """Only Cloud Logging depends on it, so the other channels are told without it."""
    report, readers = session.report, session.readers
    if report.role:
        return
    overtime = max(readers.deadline.overdue() + _FOR_THE_ROLE, 0)
    with suppress(Failure), readers.deadline.whole(overtime):
        report.role = readers.metadata.role


def _queue(session: Session, about: FindingKind, text: str) -> None:
    report = session.report
    report.incomplete.update([*DUTIES, None])
    report.find(Finding(about, text, is_error=True, grave=True))
    tell(session)


def tell_of_wrong_settings(host: Host, options: Options, error: UsageError) -> None:
    """By the channels of the last settings that worked, if a pass has ever run here."""
    last_good = last_good_settings_path(config_path(options.config, host.environ))
    with suppress(UsageError):
        session = Session(host, options._replace(settings=str(last_good)))
        tell_of_its_end(
            session,
            FindingKind.CONFIG,
            f"slurmsync cannot start, so no failed node is recovered: {error}",
        )
