"""Reads the original's deeds and errors from the log that both write, and its rotated copies."""

import gzip
import re
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from slurmsync.errors import Failure
from slurmsync.features.trial.compare import Deed
from slurmsync.features.trial.errors import LoggedError
from slurmsync.features.trial.original import action_in, error_in
from slurmsync.model.action import Action

_LINE = re.compile(r"([0-9]{4}-[0-9-]{5} [0-9:]{8})\S* ([A-Z]+)(?:\(\w+\))?: (.*)")
_SAME_RUN = 20  # Its runs are at least 30 s apart.


class _Message(NamedTuple):
    stamp: str
    level: str
    text: str
    more: list[str]  # The lines that follow it, such as a traceback.

    @property
    def at(self) -> float:
        return time.mktime(time.strptime(self.stamp, "%Y-%m-%d %H:%M:%S"))


def read_original(log: Path, since: float) -> tuple[list[Deed], list[LoggedError]]:
    deeds: list[Deed] = []
    errors: list[LoggedError] = []
    for path in sorted(log.parent.glob(f"{log.name}*")):
        try:
            for message in _messages(path):
                if message.level == "INFO":
                    deeds += _deeds(message)
                elif message.level in ("ERROR", "CRITICAL"):
                    errors += _errors(message)
        except (OSError, EOFError, ValueError, zlib.error) as error:
            raise Failure(f"cannot read {path}: {error}") from None
    deeds = _each_once([deed for deed in deeds if deed.at >= since])
    return deeds, [error for error in errors if error.at >= since]


def _messages(path: Path) -> Iterator[_Message]:
    message = None
    open_file = gzip.open if path.suffix == ".gz" else open
    with open_file(path, "rt", errors="replace") as file:
        for line in file:
            match = _LINE.match(line)
            if match:
                if message:
                    yield message
                message = _Message(match[1], match[2], match[3], [])
            elif message:
                message.more.append(line.rstrip("\n"))
    if message:
        yield message


def _deeds(message: _Message) -> list[Deed]:
    deed = action_in(message.text)
    if deed is None:
        return []
    action, names = deed
    at = message.at
    return [Deed(at, action, name) for name in names]


def _errors(message: _Message) -> list[LoggedError]:
    text = error_in(message.text, message.more)
    return [LoggedError(message.at, text)] if text else []


def _each_once(deeds: list[Deed]) -> list[Deed]:
    """The original logs a start twice."""
    kept: list[Deed] = []
    last_kept: dict[tuple[Action, str], float] = {}
    for deed in sorted(deeds, key=lambda deed: deed.at):
        key = deed.action, deed.name
        if key not in last_kept or deed.at > last_kept[key] + _SAME_RUN:
            last_kept[key] = deed.at
            kept.append(deed)
    return kept
