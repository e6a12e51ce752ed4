"""Where messages go: the log file, the terminal, and cron's mail."""

import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from slurmsync.files import Files
from slurmsync.model.words import printable

log = logging.getLogger("slurmsync")
file_only = logging.getLogger("slurmsync.file_only")  # For the file alone. A finding tells of it.
trace = logging.getLogger("slurmsync.api")
log.setLevel(logging.DEBUG)
log.propagate = False
log.addHandler(logging.NullHandler())


class _Lines(logging.Handler):
    """One line per message. Reasons and API replies are others' text, and must not start one."""

    def __init__(
        self, write: Callable[[int, str], None], layout: str, level: int, traces: bool
    ) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter(layout))
        self._write, self._least, self._traces = write, level, traces
        # A filter takes no lock, so a write that hangs holds up no thread with nothing to write.
        self.addFilter(self._is_wanted)

    def _is_wanted(self, record: logging.LogRecord) -> bool:
        return self._traces if record.name == trace.name else record.levelno >= self._least

    def emit(self, record: logging.LogRecord) -> None:
        # A full disk or a closed pipe must not stop a pass halfway.
        with suppress(OSError):
            self._write(record.levelno, printable(self.format(record)) + "\n")


@contextmanager
def _attached(handler: logging.Handler) -> Iterator[None]:
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)


@contextmanager
def to_console(*, actions: bool, debug: bool, traces: bool, keep_stdout: bool) -> Iterator[None]:
    """Warnings and errors go to stderr. The rest goes to stdout, unless that is kept for JSON."""

    def write(level: int, line: str) -> None:
        stream = sys.stderr if level >= logging.WARNING or keep_stdout else sys.stdout
        stream.write(line)
        stream.flush()

    if debug:
        level = logging.DEBUG
    elif actions:
        level = logging.INFO
    else:
        level = logging.WARNING
    handler = _Lines(write, "%(levelname)s: %(message)s", level, traces)
    handler.addFilter(lambda record: record.name != file_only.name)
    with _attached(handler):
        yield


@contextmanager
def to_file(path: Path, files: Files, *, debug: bool, traces: bool) -> Iterator[None]:
    try:
        files.make_folder(path.parent)
        fd = files.open(path, os.O_WRONLY | os.O_APPEND)
    except OSError as error:
        log.warning("cannot write the log file %s: %s", path, error.strerror)
        yield
        return

    def write(level: int, line: str) -> None:
        os.write(fd, line.encode())

    level = logging.DEBUG if debug else logging.INFO
    try:
        with _attached(_Lines(write, "%(asctime)s %(levelname)s: %(message)s", level, traces)):
            yield
    finally:
        os.close(fd)
