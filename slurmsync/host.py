"""The machine that slurmsync runs on: its clock, commands, threads and network.

The demo and the fault simulation replace parts of it, and run the same pass.
"""

import os
import random
import signal
import socket
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

from slurmsync.clock import Clock

if TYPE_CHECKING:
    from slurmsync.gcp.network import Network

T = TypeVar("T")


class Finished(NamedTuple):
    status: int
    stdout: bytes = b""
    stderr: bytes = b""


class Task(Generic[T]):
    """Work that runs beside its caller, or without threads when its result is asked for."""

    def __init__(self, work: Callable[[], T], threaded: bool) -> None:
        self._work: Callable[[], T] | None = work
        self._error: Exception | None = None
        # A daemon, so that a hang never keeps the process alive.
        self._thread = threading.Thread(target=self.run, daemon=True) if threaded else None
        if self._thread:
            self._thread.start()

    def run(self) -> None:
        work, self._work = self._work, None
        try:
            if work:
                self._value = work()
        except Exception as error:
            self._error = error

    def result(self) -> T:
        if self._thread:
            self._thread.join()
        self.run()
        if self._error:
            raise self._error
        return self._value


class Host:
    threaded = True

    def __init__(self) -> None:
        self.clock = Clock()
        self.environ: Mapping[str, str] = os.environ
        self.name = socket.gethostname().partition(".")[0]
        self.random = random.Random()

    @cached_property
    def network(self) -> "Network":
        from slurmsync.gcp.network import Network

        return Network()

    def full_name(self) -> str:
        return socket.getfqdn()

    def address_of(self, name: str) -> str:
        """Its IPv4 address, or "" if DNS does not know one."""
        try:
            return str(socket.getaddrinfo(name, None, socket.AF_INET)[0][4][0])
        except (OSError, UnicodeError):
            return ""

    def start(self, work: Callable[[], T]) -> Task[T]:
        return Task(work, self.threaded)

    def run(self, argv: Sequence[str], env: Mapping[str, str], timeout: float) -> Finished:
        """Run a program without a shell. Raises OSError, which includes TimeoutError."""
        with subprocess.Popen(
            argv,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        ) as process:
            try:
                stdout, stderr = process.communicate(timeout=timeout)
            except subprocess.TimeoutExpired:
                raise TimeoutError(f"no answer in {timeout:.0f} s") from None
            finally:
                if process.returncode is None:
                    # The whole group, since sites wrap Slurm's commands in scripts.
                    with suppress(OSError):
                        os.killpg(process.pid, signal.SIGKILL)
        return Finished(process.returncode, stdout, stderr)
