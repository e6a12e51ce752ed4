"""Swaps a set of files and restarts a daemon on them, or leaves everything as it was.

The whole change, with the files that it replaces, is saved before the first of them is touched.
Whichever pass finds that record carries on from the top, so a kill at any point is harmless.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from slurmsync.duties.context import Context
from slurmsync.duties.reconfigure import daemons
from slurmsync.errors import Failure
from slurmsync.files import read_if_present
from slurmsync.locks import try_lock
from slurmsync.log import log
from slurmsync.slurm.parse import decode
from slurmsync.state import rows

_MOST_TRIES = 2


class Swap(NamedTuple):
    path: str
    new: str
    mode: int
    old: str | None = None
    old_mode: int = 0o600
    link: str = ""  # A link to it that does not exist yet.


class Change(NamedTuple):
    hash: str  # Of the config, if that is what changes.
    swaps: tuple[Swap, ...]
    daemon: str = ""
    reload_only: bool = False
    tries: int = 0
    failure: str = ""  # Set once the change is being undone.


@contextmanager
def alone(context: Context) -> Iterator[bool]:
    """A run with --force skips the pid file, but two must never reconfigure at once."""
    if context.dry_run:
        yield True
        return
    with try_lock(context.state_dir / "reconfigure.lock", context.files) as locked:
        if locked is None:
            log.warning("another run is reconfiguring, so this one leaves that to it")
        yield locked is not None


def swap_for(path: Path, content: str, mode: int, link: str = "") -> Swap | None:
    """None if the file is already as wanted."""
    link_path = path.with_name(link) if link else None
    link = str(link_path) if link_path and not os.path.lexists(link_path) else ""
    path = path.resolve()  # A site's own link to a file elsewhere stays a link.
    if (old := read_if_present(path)) is None:
        return Swap(str(path), content, mode, link=link)
    swap = Swap(str(path), content, mode, decode(old), path.stat().st_mode & 0o7777, link)
    return None if (swap.old, swap.old_mode, link) == (content, mode, "") else swap


def interrupted(context: Context) -> Change | None:
    path = context.reconfigure_path
    if (content := read_if_present(path)) is None:
        return None
    try:
        change: Change = rows.decode(json.loads(content), Change, context.now())
    except ValueError as error:
        path.replace(path.with_suffix(".damaged"))
        raise Failure(f"cannot finish an interrupted reconfigure: {path}: {error}") from None
    return change


def carry_out(context: Context, change: Change) -> None:
    """Raises Failure if the change was undone."""
    with context.deadline.suspended():
        # The old hash goes first, or a bucket that returned to that config would look applied.
        is_new = change.hash and change.swaps and not change.tries
        if is_new and (blank := swap_for(context.hash_path, "", 0o644)):
            change = change._replace(swaps=(blank, *change.swaps))
        if change.tries >= _MOST_TRIES and not change.failure:
            change = change._replace(failure="it was interrupted twice")
        if not change.failure:
            _save(context, change := change._replace(tries=change.tries + 1))
            change = _apply(context, change)
        if change.failure:
            _undo(context, change)
        # In this order, so that a change which has worked is never undone. Without the hash, the
        # next pass only finds that every file is as wanted.
        context.reconfigure_path.unlink()
        if change.hash:
            context.files.write(context.hash_path, change.hash.encode(), 0o644)


def _apply(context: Context, change: Change) -> Change:
    try:
        for swap in change.swaps:
            _write(context, swap.path, swap.new, swap.mode)
            if swap.link and not os.path.lexists(swap.link):
                os.symlink(os.path.relpath(swap.path, Path(swap.link).parent.resolve()), swap.link)
                context.files.hand_over(Path(swap.link))
    except OSError as error:
        # On the first try no daemon has read the new files, so none needs a restart.
        return change._replace(failure=str(error), daemon=change.daemon if change.tries > 1 else "")
    try:
        if change.daemon and change.reload_only:
            daemons.reload_controller(context)
        elif change.daemon:
            daemons.restart(context, change.daemon)
    except Failure as failure:
        return change._replace(failure=str(failure))
    return change


def _undo(context: Context, change: Change) -> None:
    with suppress(OSError):  # Without the record, the next pass only tries once more first.
        _save(context, change)
    for swap in change.swaps:
        if swap.link:
            Path(swap.link).unlink(missing_ok=True)
        if swap.old is None:
            Path(swap.path).unlink(missing_ok=True)
        elif swap_for(Path(swap.path), swap.old, swap.old_mode):
            _write(context, swap.path, swap.old, swap.old_mode)
    outcome = "the previous files are back"
    try:
        if change.daemon == daemons.CONTROLLER:
            daemons.restart(context, change.daemon)
    except Failure as failure:
        outcome += f", but slurmctld may be down: {failure}"
    context.reconfigure_path.unlink()
    raise Failure(f"{change.failure}; {outcome}")


def _write(context: Context, path: str, content: str, mode: int) -> None:
    context.files.write(Path(path), content.encode(errors="surrogateescape"), mode)


def _save(context: Context, change: Change) -> None:
    context.files.write(context.reconfigure_path, json.dumps(rows.encode(change)).encode())
