"""`slurmsync`: one pass."""

import json
import os
import sys
import threading
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager
from functools import partial

from slurmsync.engine.session import Options, Session
from slurmsync.errors import Failure, UsageError
from slurmsync.gate.state import Timing
from slurmsync.host import Host
from slurmsync.locks import pid_lock
from slurmsync.log import log, to_console, to_file
from slurmsync.model.cluster import Cluster
from slurmsync.model.decision import Decision
from slurmsync.model.finding import FindingKind
from slurmsync.model.words import printable

_LAST_WORD = 8  # Seconds past the deadline that a pass may use to end a change and save.
_TO_TELL = 40  # Enough for a slow channel to have its usual time.
_KINDS = [
    (UsageError, FindingKind.CONFIG),
    (Failure, FindingKind.FILES),  # The lock's. A pass deals with the others itself.
    (OSError, FindingKind.FILES),
    (Exception, FindingKind.BUG),
]


def run(arguments: Namespace, host: Host) -> int:
    options = Options(
        arguments.config,
        arguments.settings,
        arguments.dry_run,
        arguments.release_brake,
        arguments.record,
        tells_all=sys.stdout.isatty() or arguments.force or arguments.debug or arguments.dry_run,
    )
    with to_console(
        actions=sys.stdout.isatty() and not (arguments.json or arguments.dry_run),
        debug=arguments.debug,
        traces=arguments.trace_api,
        keep_stdout=arguments.json,
    ):
        session = new_session(host, options)
        ran = one_pass(session, arguments)
    if arguments.json:
        print(json.dumps({"ran": ran, "dry_run": session.dry_run, **session.report.as_json()}))
    elif arguments.dry_run or (session.dry_run and sys.stdout.isatty()):
        _print_plan(session)
    if ran:
        notify(session)
    return 0 if session.report.ok else 1


def notify(session: Session) -> None:
    from slurmsync.engine.notifications import channels_of

    if channels_of(session) and not session.dry_run:
        from slurmsync.engine.delivery import deliver_all

        deliver_all(session)


def new_session(host: Host, options: Options) -> Session:
    try:
        return Session(host, options)
    except UsageError as error:
        from slurmsync.engine.last_word import tell_of_wrong_settings

        tell_of_wrong_settings(host, options, error)
        raise


def one_pass(session: Session, arguments: Namespace) -> bool:
    """Return False if another pass holds the lock."""
    try:
        return _under_the_lock(session, arguments)
    except Exception as error:
        if session.memory.of(Timing).last_pass and not (
            arguments.release_brake or arguments.record
        ):
            about = next(kind for cause, kind in _KINDS if isinstance(error, cause))
            _last_word(session, about, f"slurmsync could not finish its pass: {error}")
        raise


def _last_word(session: Session, about: FindingKind, text: str) -> None:
    from slurmsync.engine.last_word import tell_of_its_end

    tell_of_its_end(session, about, text)


def _under_the_lock(session: Session, arguments: Namespace) -> bool:
    settings, pid_file = session.settings, session.installation.path(session.settings.pid_file)
    with ExitStack() as stack:
        if not (session.dry_run or arguments.force):
            # An operator's order must not be lost to a scheduled pass.
            patience = settings.pass_deadline + _LAST_WORD if arguments.release_brake else 0
            if not stack.enter_context(pid_lock(pid_file, session.state.files, patience)):
                if arguments.release_brake:
                    raise Failure(
                        "--release-brake had no effect, because a pass is still running (it has "
                        f"locked {pid_file}); run it again"
                    )
                if session.options.record:
                    raise Failure(
                        "no record was saved, because another pass is running (it has locked "
                        f"{pid_file})"
                    )
                log.info("another pass holds %s, so this one does nothing", pid_file)
                return False
        stack.enter_context(_watchdog(session))
        cluster = _cluster(session)
        if not arguments.dry_run:
            log_file = to_file(
                session.installation.log_path(session.readers.cluster),
                session.state.files,
                debug=arguments.debug or cluster.debug,
                traces=arguments.trace_api or cluster.trace_api,
            )
            stack.enter_context(log_file)
        # Only now: a run that finds the lock taken should not pay for Google's libraries.
        from slurmsync.engine.run import run_pass

        run_pass(session)
        log.debug("the pass ended: %s", session.report.summary())
    return True


def _cluster(session: Session) -> Cluster:
    readers, path = session.readers, session.installation.config_path
    try:
        return readers.cluster
    except UsageError:
        if path.exists() and not readers.config_damage:
            raise
    from slurmsync.features.reconfigure.fetch_config import stand_in_for_local_config

    problem = readers.config_damage or f"{path}: there is no such file"
    session.act(Decision(stand_in_for_local_config(readers, problem)))
    return readers.cluster


@contextmanager
def _watchdog(session: Session) -> Iterator[None]:
    """End a pass that hangs where no timeout reaches: in DNS, or on NFS."""
    finished = threading.Event()

    def watch() -> None:
        while not finished.wait(1):
            if session.readers.host.threaded and session.readers.deadline.overdue() > _LAST_WORD:
                text = "slurmsync hung for longer than pass_deadline, and gave up this pass"
                _abandon(session, text)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        finished.set()


def _abandon(session: Session, text: str) -> None:
    """What has hung the pass may hang the log or the telling too, so each has a thread."""

    def tell() -> None:
        from slurmsync.engine.last_word import tell_of_a_hang

        tell_of_a_hang(session, text)

    start = session.readers.host.start
    logged, told = start(partial(log.error, text)), start(tell)
    wait([told], _TO_TELL)
    wait([logged], 1)
    os._exit(1)


def _print_plan(session: Session) -> None:
    for line in session.report.lines():
        print(printable(line))
    print(f"Dry run, so nothing was changed; {session.report.summary()}.")
