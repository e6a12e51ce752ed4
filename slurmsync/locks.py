"""The pid-file lock around a pass, and the short locks around files that several runs share."""

import errno
import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from slurmsync.errors import Failure
from slurmsync.files import Files


@contextmanager
def try_lock(path: Path, files: Files, patience: float = 0) -> Iterator[int | None]:
    """Yield the locked file, or None if another process keeps it for `patience` seconds."""
    try:
        files.make_folder(path.parent)
        fd = files.open(path, os.O_RDWR)
    except OSError as error:
        raise Failure(f"cannot use the lock file {path}: {error.strerror}") from None
    try:
        give_up = time.monotonic() + patience
        locked = _lock(fd)
        while not locked and time.monotonic() < give_up:
            time.sleep(0.02)
            locked = _lock(fd)
        yield fd if locked else None
    finally:
        os.close(fd)


@contextmanager
def pid_lock(path: Path, files: Files, patience: float) -> Iterator[bool]:
    """Yield whether this process may run a pass."""
    with try_lock(path, files, patience) as fd:
        if fd is not None:
            try:
                os.ftruncate(fd, 0)
                os.write(fd, f"{os.getpid()}\n".encode())
            except OSError as error:
                # The pid is a courtesy, and a full /tmp must not stop the cluster's upkeep.
                if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                    raise
        yield fd is not None


@contextmanager
def short_lock(path: Path, files: Files) -> Iterator[None]:
    with try_lock(path, files, patience=10) as fd:
        if fd is None:
            raise Failure(f"another process has held {path} for over 10 s")
        yield


def _lock(fd: int) -> bool:
    # lockf, not flock: the original uses it, and the two kinds ignore each other.
    try:
        fcntl.lockf(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True
