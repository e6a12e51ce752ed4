"""`slurmsync`: one pass."""

import json
import os
import sys
import threading
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from slurmsync.core import hostlists
from slurmsync.core.words import count, printable
from slurmsync.duties.context import Context, Options
from slurmsync.errors import Failure
from slurmsync.host import Host
from slurmsync.locks import pid_lock
from slurmsync.log import log, to_console, to_file

_LAST_WORD = 5  # Seconds past the deadline that a pass may use to save its state.


def run(arguments: Namespace, host: Host) -> int:
    options = Options(
        arguments.config, arguments.settings, arguments.dry_run, arguments.release_brake
    )
    with to_console(
        actions=sys.stdout.isatty() and not (arguments.json or arguments.dry_run),
        debug=arguments.debug,
        traces=arguments.trace_api,
        keep_stdout=arguments.json,
    ):
        context = Context(host, options)
        ran = one_pass(context, arguments)
    if arguments.json:
        print(json.dumps({"ran": ran, "dry_run": context.dry_run, **context.report.as_json()}))
    elif arguments.dry_run or (context.dry_run and sys.stdout.isatty()):
        _print_plan(context)
    return 0 if context.report.ok else 1


def one_pass(context: Context, arguments: Namespace) -> bool:
    """Return False if another pass holds the lock."""
    settings, pid_file = context.settings, context.pid_path
    with ExitStack() as stack:
        if not (context.dry_run or arguments.force):
            # An operator's order must not be lost to a scheduled pass.
            patience = settings.pass_deadline + _LAST_WORD if arguments.release_brake else 0
            if not stack.enter_context(pid_lock(pid_file, context.files, patience)):
                if arguments.release_brake:
                    raise Failure(f"the brake is not released: another pass still holds {pid_file}")
                log.info("another pass holds %s, so this one does nothing", pid_file)
                return False
        stack.enter_context(_watchdog(context))
        if not context.config_path.exists():
            from slurmsync.duties.reconfigure.fetch_config import stand_in_for_missing_config

            stand_in_for_missing_config(context)
        cluster = context.cluster
        if not arguments.dry_run:
            log_file = to_file(
                context.log_path,
                context.files,
                debug=arguments.debug or cluster.debug,
                traces=arguments.trace_api or cluster.trace_api,
            )
            stack.enter_context(log_file)
        # Only now: a run that finds the lock taken should not pay for Google's libraries.
        from slurmsync.duties.run import run_pass

        run_pass(context)
        log.debug("the pass ended: %s", _summary(context))
    return True


@contextmanager
def _watchdog(context: Context) -> Iterator[None]:
    """End a pass that hangs where no timeout reaches: in DNS, on NFS, on a trickling reply."""
    finished = threading.Event()

    def watch() -> None:
        while not finished.wait(1):
            if context.host.threaded and context.deadline.overdue() > _LAST_WORD:
                log.error("the pass hung past its deadline, and is abandoned")
                os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        finished.set()


def _summary(context: Context) -> str:
    statuses = context.report.statuses
    if not statuses:
        return f"no nodes were read on this {context.report.role or 'host'}"
    counts = ", ".join(f"{number:,} {status.value}" for status, number in statuses.most_common())
    return f"{count(statuses.total(), 'node')}: {counts}"


def _print_plan(context: Context) -> None:
    for entry in context.report.entries:
        print(printable(str(entry)))
    for diff in context.report.diffs.values():
        print(*map(printable, diff), sep="\n")
    for text, names in context.report.notices.items():
        print(printable(f"{text}: {hostlists.compress(names)}" if names else text))
    print(f"Dry run, so nothing was changed; {_summary(context)}.")
