"""Keeps the tests off the network, and makes sure that no process outlives them."""

import contextlib
import ctypes
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

_CLONE_NEWNET, _CLONE_NEWNS = 0x40000000, 0x20000
_PR_SET_CHILD_SUBREAPER = 36
SHARED_RUN = os.stat("/run").st_dev if os.path.isdir("/run") else None
_libc = ctypes.CDLL(None, use_errno=True)


def enter_private_network():
    """Return whether this thread, and all that it starts, now has loopback only."""
    if not shutil.which("ip") or _libc.unshare(_CLONE_NEWNET | _CLONE_NEWNS) != 0:
        return False
    # Sockets with a path are in no network namespace, and auth/slurm's is always in /run.
    subprocess.run(["mount", "-n", "--make-rprivate", "/"], check=True)
    subprocess.run(["mount", "-n", "-t", "tmpfs", "-o", "mode=755", "tmpfs", "/run"], check=True)
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    # With 127.0.0.1 alone, address look-ups fail and slurmctld dies.
    subprocess.run(["ip", "addr", "add", "127.0.0.2/8", "dev", "lo"], check=True)
    return True


def adopt_orphans():
    """Daemons that detach, such as slurmstepd, then stay our children."""
    _libc.prctl(_PR_SET_CHILD_SUBREAPER, 1)


def children():
    found = set()
    for status in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(status.read_text().rpartition(")")[2].split()[1]) == os.getpid():
                found.add(int(status.parent.name))
    return found


def end_children(spare=()):
    while pids := children() - set(spare):
        for pid in pids:
            with contextlib.suppress(ProcessLookupError, ChildProcessError):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)


def wait_for(condition, what, seconds=30):
    give_up = time.monotonic() + seconds
    while (asked := time.monotonic()) and not (value := condition()):
        assert time.monotonic() < give_up, f"waited {seconds} s for {what}"
        took = time.monotonic() - asked  # Some conditions are a whole pass.
        time.sleep(min(0.1 + 3 * took, 1))
    return value


def has_own_run():
    """Whether `enter_private_network` has worked."""
    return SHARED_RUN is not None and os.stat("/run").st_dev != SHARED_RUN
