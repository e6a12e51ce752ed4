"""Swaps a set of files and restarts a daemon on them, or puts them back.

The whole change, with the files that it replaces, is saved before the first of them is touched.
Whichever pass finds that record plans anew from the top, so a kill at any point is harmless.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from slurmsync.engine.send import held_nodes
from slurmsync.engine.send.writers import Writers
from slurmsync.errors import Failure, NoAnswer, UsageError
from slurmsync.features.reconfigure import rules as reconfigure
from slurmsync.features.reconfigure.rules import STILL_STARTING
from slurmsync.features.reconfigure.state import ReconfigureState
from slurmsync.features.reconfigure.swaps import swap_for
from slurmsync.files import Files, read_if_present
from slurmsync.locks import try_lock
from slurmsync.model.action import Action
from slurmsync.model.finding import FindingKind
from slurmsync.model.grouping import group
from slurmsync.model.orders import CONTROLLER, Change
from slurmsync.model.step import Outcome, Result, Step, results
from slurmsync.slurm import parse


class _StillStarting(Exception):
    """The controller was restarted or reloaded, and is slow. A later pass does the rest."""


def carry_out(writers: Writers, steps: list[Step], change: Change | None = None) -> list[Result]:
    order = change or steps[0].order
    assert isinstance(order, Change)
    state, is_slow = writers.state, False
    try:
        # A run with --force skips the pid file, but two must never reconfigure at once.
        with try_lock(state.path / "reconfigure.lock", writers.files) as locked:
            if locked is None or not _is_current(order, state.unfinished_change()):
                return results(steps, Outcome.SKIPPED, "another change of these files came first")
            with writers.readers.deadline.suspended():
                written, error = (_undo if order.failure else _apply)(writers, order)
    except _StillStarting:
        written, error, is_slow = True, "", True
        writers.readers.notice(FindingKind.NEW_CONFIG, STILL_STARTING)
    except (Failure, OSError, ValueError) as failure:
        written, error = False, str(failure)
    config_path = writers.installation.config_path
    if (
        written
        and config_path.exists()
        and str(config_path.resolve()) in [s.path for s in order.swaps]
    ):
        with suppress(UsageError):  # A roll-back may have put a damaged one back.
            writers.readers.reread_config()
    worked = group(steps, lambda step: not error or (written and step.action is Action.WRITE))
    done = results(worked.get(True, ()), Outcome.DONE, "it does not answer yet" if is_slow else "")
    return done + results(worked.get(False, ()), Outcome.FAILED, error)


def _is_current(change: Change, unfinished: Change | None) -> bool:
    """Whether things are still as they were when it was planned."""
    if unfinished:
        return (unfinished.swaps, unfinished.tries) == (change.swaps, change.tries)
    on_disk = (read_if_present(Path(swap.path)) for swap in change.swaps)
    olds = [None if content is None else parse.decode(content) for content in on_disk]
    return not change.tries and olds == [swap.old for swap in change.swaps]


def _apply(writers: Writers, change: Change) -> tuple[bool, str]:
    """Whether the files were written, and what failed, if anything."""
    change = _begin(writers, change)
    written = False
    try:
        _write_new_files(writers, change)
        written = True
        if change.daemon and not reconfigure.only_reloads(change):
            change = change._replace(answered=False)
            _restart(writers, change)
            writers.slurm.announce(f"slurmsync: new cluster config; {change.daemon} restarted")
        if change.daemon == CONTROLLER:
            change = change._replace(answered=True)
            with suppress(OSError):
                writers.state.save_change(change)
            _reload(writers, change)
    except (Failure, OSError) as failure:
        _leave_for_a_roll_back(writers, change, str(failure), written)
        return written, str(failure)
    _finish(writers, change)
    return True, ""


def _begin(writers: Writers, change: Change) -> Change:
    """Saves the record of this try, and returns the change as it has it."""
    # The old hash goes first, or a bucket that returned to that config would look applied.
    is_new = change.hash and change.swaps and not change.tries
    if is_new and (blank := swap_for(writers.installation.hash_path, "", 0o644)):
        change = change._replace(swaps=(blank, *change.swaps))
    if writers.readers.config_damage and change.hash:  # Somebody may have been editing it.
        damaged = writers.installation.config_path.read_bytes()
        writers.files.write(writers.state.path / "config.damaged", damaged)
    change = change._replace(tries=change.tries + 1)
    writers.state.save_change(change)
    return change


def _write_new_files(writers: Writers, change: Change) -> None:
    contents = held_nodes.added_to(writers, {swap.path: swap.new for swap in change.swaps})
    for swap in change.swaps:
        _write(writers.files, swap.path, contents[swap.path] or "", swap.mode)
        if swap.link and not os.path.lexists(swap.link):
            os.symlink(os.path.relpath(swap.path, Path(swap.link).parent.resolve()), swap.link)
            writers.files.hand_over(Path(swap.link))


def _restart(writers: Writers, change: Change) -> None:
    with _patiently(writers, change, "restart"):
        writers.slurm.restart(change.daemon, writers.readers.settings.reconfigure_deadline)


def _reload(writers: Writers, change: Change) -> None:
    if not change.standby:  # It would reach the other controller.
        with _patiently(writers, change, "reload"):
            writers.slurm.reload(writers.readers.settings.reconfigure_deadline)


def _leave_for_a_roll_back(writers: Writers, change: Change, failure: str, written: bool) -> None:
    # If no daemon has read the new files, none needs a restart on the old ones.
    daemon = change.daemon if written or change.tries > 1 else ""
    failed = writers.state.failed_change = change._replace(
        failure=failure, daemon=daemon, slow_after=""
    )
    with suppress(OSError):  # Without the record, a later pass only tries once more first.
        writers.state.save_change(failed)
    if change.tries > 1:  # The first is counted when it is rolled back.
        _count_failure(writers, failed)


def _finish(writers: Writers, change: Change) -> None:
    """The record goes first, so that a change which has worked is never undone.

    Without the hash, the next pass only finds that every file is as wanted.
    """
    writers.state.change_path.unlink()
    try:
        if change.hash:
            writers.files.write(writers.installation.hash_path, change.hash.encode(), 0o644)
    except OSError as error:
        problem = f"cannot note that the new config is applied: {error}"
        writers.readers.error(FindingKind.FILES, problem)


def _undo(writers: Writers, change: Change) -> tuple[bool, str]:
    with suppress(OSError):
        writers.state.save_change(change)
    _write_old_files(writers, change)
    error = _restart_on_the_old_files(writers, change) if change.daemon == CONTROLLER else ""
    if error and (again := reconfigure.back_again(change)):
        writers.state.save_change(again)
    else:
        writers.state.change_path.unlink()
    _count_failure(writers, change)
    store = writers.state.store
    store.update(reconfigure.after_roll_back(store.memory.of(ReconfigureState)))
    what = "the new config" if change.hash else "the new topology"
    problem = f"{what} is not applied: {change.failure}; the previous files are back"
    writers.readers.error(FindingKind.NEW_CONFIG, problem)
    return True, error


def _write_old_files(writers: Writers, change: Change) -> None:
    contents = held_nodes.added_to(writers, {swap.path: swap.old for swap in change.swaps})
    for swap in change.swaps:
        if swap.link:
            Path(swap.link).unlink(missing_ok=True)
        old = contents[swap.path]
        if old is None:
            Path(swap.path).unlink(missing_ok=True)
        elif swap_for(Path(swap.path), old, swap.old_mode):
            _write(writers.files, swap.path, old, swap.old_mode)


def _restart_on_the_old_files(writers: Writers, change: Change) -> str:
    """What failed, if anything."""
    try:
        if not reconfigure.only_reloads(change):
            _restart(writers, change)
        _reload(writers, change)
    except Failure as failure:
        return f"slurmctld may be down: {failure}"
    return ""


@contextmanager
def _patiently(
    writers: Writers, change: Change, command: Literal["restart", "reload"]
) -> Iterator[None]:
    """A controller that is silent, but has a process, is slow. Another restart would not help."""
    try:
        yield
    except Failure as failure:
        if change.daemon != CONTROLLER:
            raise
        is_silent = isinstance(failure, NoAnswer) or not writers.slurm.answers()
        if not (is_silent and writers.slurm.has_a_process()):
            raise
        with suppress(OSError):
            writers.state.save_change(change._replace(slow_after=command))
        raise _StillStarting from None


def _count_failure(writers: Writers, change: Change) -> None:
    if change.hash:
        store, now = writers.state.store, writers.readers.now()
        state = store.memory.of(ReconfigureState)
        store.update(reconfigure.after_failure(change.hash, change.failure, state, now))


def _write(files: Files, path: str, content: str, mode: int) -> None:
    files.write(Path(path), content.encode(errors="surrogateescape"), mode)
