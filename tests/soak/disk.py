"""Shows a simulated process each of its file operations, through Python's audit events."""

import os
import sys
from contextlib import contextmanager
from functools import cache

_CHANGES = frozenset({"os.rename", "os.remove", "os.mkdir", "os.symlink", "os.chmod"})
_running = [None]


@contextmanager
def running(process):
    """File operations are this process's meanwhile, or with None the simulation's own."""
    _install_hook()
    _running.append(process)
    try:
        yield
    finally:
        _running.pop()


@cache
def _install_hook():
    sys.addaudithook(_audit)


def _audit(event, arguments):
    if (process := _running[-1]) is None:
        return
    if event == "fcntl.lockf":
        _lock(process, arguments[0])
    elif (event == "open" or event in _CHANGES) and str(arguments[0]).startswith(process.folder):
        grows = event == "open" and arguments[2] & (os.O_CREAT | os.O_APPEND)
        process.touches_file(os.path.basename(arguments[0]), bool(grows) or event == "os.mkdir")


def _lock(process, fd):
    """The kernel sees one process here, and would grant every lock."""
    path = _path_of(fd)
    for other in _running:
        if other and other is not process:
            held = other.locks.get(path)
            if held not in (None, fd) and _path_of(held) == path:
                raise BlockingIOError
    process.locks[path] = fd


def _path_of(fd):
    try:
        return os.readlink(f"/proc/self/fd/{fd}")
    except FileNotFoundError:
        return None
