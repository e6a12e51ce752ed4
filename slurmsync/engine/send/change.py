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
    done = results(worked.get(True, ()), Outcome.DONE, "it has yet to answer" if is_slow else "")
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
    state, hash_path, written = writers.state, writers.installation.hash_path, False
    # The old hash goes first, or a bucket that returned to that config would look applied.
    is_new = change.hash and change.swaps and not change.tries
    if is_new and (blank := swap_for(hash_path, "", 0o644)):
        change = change._replace(swaps=(blank, *change.swaps))
    if writers.readers.config_damage and change.hash:  # Somebody may have been editing it.
        damaged = writers.installation.config_path.read_bytes()
        writers.files.write(state.path / "config.damaged", damaged)
    state.save_change(change := change._replace(tries=change.tries + 1))
    patience = writers.readers.settings.reconfigure_deadline
    try:
        contents = held_nodes.added_to(writers, {swap.path: swap.new for swap in change.swaps})
        for swap in change.swaps:
            _write(writers.files, swap.path, contents[swap.path] or "", swap.mode)
            if swap.link and not os.path.lexists(swap.link):
                os.symlink(os.path.relpath(swap.path, Path(swap.link).parent.resolve()), swap.link)
                writers.files.hand_over(Path(swap.link))
        written = True
        if change.daemon and not reconfigure.only_reloads(change):
            change = change._replace(answered=False)
            with _patiently(writers, change, "restart"):
                writers.slurm.restart(change.daemon, patience)
            writers.slurm.announce(f"slurmsync: new cluster config; {change.daemon} restarted")
        if change.daemon == CONTROLLER:
            with suppress(OSError):
                state.save_change(change := change._replace(answered=True))
            if not change.standby:
                with _patiently(writers, change, "reload"):
                    writers.slurm.reload(patience)
    except (Failure, OSError) as failure:
        # If no daemon has read the new files, none needs a restart on the old ones.
        daemon = change.daemon if written or change.tries > 1 else ""
        state.failed_change = change._replace(failure=str(failure), daemon=daemon, slow_after="")
        with suppress(OSError):  # Without the record, a later pass only tries once more first.
            state.save_change(state.failed_change)
        if change.tries > 1:  # The first is counted when it is rolled back.
            _count_failure(writers, state.failed_change)
        return written, str(failure)
    # In this order, so that a change which has worked is never undone. Without the hash, the
    # next pass only finds that every file is as wanted.
    state.change_path.unlink()
    try:
        if change.hash:
            writers.files.write(hash_path, change.hash.encode(), 0o644)
    except OSError as error:
        writers.readers.error(
            FindingKind.FILES, f"cannot note that the new config is applied: {error}"
        )
    return True, ""


def _undo(writers: Writers, change: Change) -> tuple[bool, str]:
    with suppress(OSError):
        writers.state.save_change(change)
    contents = held_nodes.added_to(writers, {swap.path: swap.old for swap in change.swaps})
    for swap in change.swaps:
        if swap.link:
            Path(swap.link).unlink(missing_ok=True)
        if (old := contents[swap.path]) is None:
            Path(swap.path).unlink(missing_ok=True)
        elif swap_for(Path(swap.path), old, swap.old_mode):
            _write(writers.files, swap.path, old, swap.old_mode)
    error, patience = "", writers.readers.settings.reconfigure_deadline
    try:
        if change.daemon == CONTROLLER and not reconfigure.only_reloads(change):
            with _patiently(writers, change, "restart"):
                writers.slurm.restart(change.daemon, patience)
        if change.daemon == CONTROLLER and not change.standby:
            with _patiently(writers, change, "reload"):
                writers.slurm.reload(patience)
    except Failure as failure:
        error = f"slurmctld may be down: {failure}"
    if error and (again := reconfigure.back_again(change)):
        writers.state.save_change(again)
    else:
        writers.state.change_path.unlink()
    _count_failure(writers, change)
    store = writers.state.store
    store.update(reconfigure.after_roll_back(store.memory.of(ReconfigureState)))
    what = "the new config" if change.hash else "the new topology"
    writers.readers.error(
        FindingKind.NEW_CONFIG,
        f"{what} is not applied: {change.failure}; the previous files are back",
    )
    return True, error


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
