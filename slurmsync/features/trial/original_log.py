"""Reads the original's actions and errors from the log that both write, and its rotated copies."""

import gzip
import re
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from slurmsync.errors import Failure
from slurmsync.features.trial.compare import LoggedAction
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


def read_original(log: Path, since: float) -> tuple[list[LoggedAction], list[LoggedError]]:
    actions: list[LoggedAction] = []
    errors: list[LoggedError] = []
    for path in sorted(log.parent.glob(f"{log.name}*")):
        try:
            for message in _messages(path):
                if message.level == "INFO":
                    actions += _actions_in(message)
                elif message.level in ("ERROR", "CRITICAL"):
                    errors += _errors(message)
        except (OSError, EOFError, ValueError, zlib.error) as error:
            raise Failure(f"cannot read {path}: {error}") from None
    actions = _each_once([taken for taken in actions if taken.at >= since])
    return actions, [error for error in errors if error.at >= since]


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


def _actions_in(message: _Message) -> list[LoggedAction]:
    taken = action_in(message.text)
    if taken is None:
        return []
    action, names = taken
    at = message.at
    return [LoggedAction(at, action, name) for name in names]


def _errors(message: _Message) -> list[LoggedError]:
    text = error_in(message.text, message.more)
    return [LoggedError(message.at, text)] if text else []


def _each_once(actions: list[LoggedAction]) -> list[LoggedAction]:
    """The original logs a start twice."""
    kept: list[LoggedAction] = []
    last_kept: dict[tuple[Action, str], float] = {}
    for taken in sorted(actions, key=lambda taken: taken.at):
        key = taken.action, taken.name
        if key not in last_kept or taken.at > last_kept[key] + _SAME_RUN:
            last_kept[key] = taken.at
            kept.append(taken)
    return kept
