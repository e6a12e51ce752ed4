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
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from slurmsync.clock import Clock

if TYPE_CHECKING:
    from slurmsync.gcp.network import Network

T = TypeVar("T")


class Finished(NamedTuple):
    status: int
    stdout: bytes = b""
    stderr: bytes = b""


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

        return Network(self.start)

    def full_name(self) -> str:
        return socket.getfqdn()

    def address_of(self, name: str) -> str:
        """Its IPv4 address, or "" if DNS does not know one."""
        try:
            return str(socket.getaddrinfo(name, None, socket.AF_INET)[0][4][0])
        except (OSError, UnicodeError):
            return ""

    def start(self, work: Callable[[], T]) -> "Future[T]":
        return _in_a_thread(work, self.threaded)

    def run(self, argv: Sequence[str], env: Mapping[str, str], timeout: float) -> Finished:
        """Run a program without a shell. Raises OSError, which includes TimeoutError."""
        with subprocess.Popen(
            argv,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        ) as process:
            assert process.stdout and process.stderr
            # communicate() would hold the megabytes of a large cluster twice.
            stdout, stderr = _in_a_thread(process.stdout.read), _in_a_thread(process.stderr.read)
            try:
                ends: list[Future[Any]] = [stdout, stderr, _in_a_thread(process.wait)]
                if wait(ends, timeout).not_done:
                    raise TimeoutError(f"no answer in {timeout:.0f} s")
            finally:
                if process.returncode is None or not stdout.done():
                    # The whole group, since sites wrap Slurm's commands in scripts.
                    with suppress(OSError):
                        os.killpg(process.pid, signal.SIGKILL)
        return Finished(process.returncode, stdout.result(), stderr.result())

    def feed(self, argv: Sequence[str], content: bytes, timeout: float) -> int:
        """Run a program with this as its input, and return its status. Raises OSError."""
        silent = subprocess.DEVNULL
        with subprocess.Popen(
            argv, stdin=subprocess.PIPE, stdout=silent, stderr=silent, start_new_session=True
        ) as process:
            try:
                process.communicate(content, timeout)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)  # With any child that it waits for.
                raise TimeoutError from None
        return process.returncode


def _in_a_thread(work: Callable[[], T], threaded: bool = True) -> "Future[T]":
    """Not in a pool, whose threads would keep the process alive if one of them hung."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    thread = threading.Thread(target=run, daemon=True)
    if threaded:
        thread.start()
    else:
        thread.run()
    return future
