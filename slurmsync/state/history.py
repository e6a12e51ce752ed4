"""What the journal says, with each intent folded into its outcome."""

import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from slurmsync.gate.actions import NEEDS
from slurmsync.model import hostlists
from slurmsync.model.action import Action
from slurmsync.model.hold import ALL
from slurmsync.model.step import Outcome
from slurmsync.model.words import count
from slurmsync.state import rows
from slurmsync.state.journal import Journal
from slurmsync.state.lines import Line

_ROUTINE = (Action.DELETE_POLICY, Action.PLACE)
_KEPT = [action.value for action in Action if NEEDS[action].final and action not in _ROUTINE]
# Quotes inside a value are escaped, so nobody's text can match.
LASTING = re.compile(
    f'"action":"(?:{"|".join(_KEPT)})"|"topic":"(?:pause|brake)"'.encode()
    + b'|"topic":"(?!preempted)[a-z]+","action":"down"'
)


class _Shape(NamedTuple):
    time: float
    name: str
    action: str
    outcome: str
    why: str
    detail: str = ""
    record: str = ""
    intent: float = 0
    evidence: Mapping[str, str] = {}


class History(NamedTuple):
    lines: list[Line]
    begins: float | None  # The oldest line's time.
    whole_since: float | None  # If older lines have gone, from when on none has.
    problem: str


class _FoldedLines:
    """A line for each name, in order. An outcome replaces the intent that it answers."""

    def __init__(self) -> None:
        # An intent is kept by its time, action and name, and any other line by a serial number.
        self._lines: dict[tuple[float, str, str] | int, Line] = {}
        self._serial = 0

    def add(self, line: Line, names: Iterable[str]) -> None:
        intent_time = line.pop("intent", None)
        action = line["action"]
        is_intent = line["outcome"] == Outcome.SENDING.value
        for name in names:
            self._lines.pop((intent_time, action, name), None)
            self._serial += 1
            key = (line["time"], action, name) if is_intent else self._serial
            self._lines[key] = line | {"name": name}

    def in_order(self) -> list[Line]:
        return list(self._lines.values())


def read_history(journal: Journal, names: Collection[str] | None, since: float) -> History:
    check = rows.decoder(_Shape)
    lines = _FoldedLines()
    first_times: dict[Path, float] = {}
    skipped = 0
    for path in journal.paths:
        for line in journal.read([path]):
            try:
                check(line)
                subjects = _pop_subjects(line)
            except ValueError:
                skipped += 1
                continue
            first_times.setdefault(path, line["time"])
            if line["time"] >= since:
                lines.add(line, _asked_for(subjects, names))
    begins = next(iter(first_times.values()), None)
    problem = f"skipped {count(skipped, 'damaged line')} of the journal" if skipped else ""
    return History(lines.in_order(), begins, _whole_since(journal, first_times), problem)


def _pop_subjects(line: Line) -> list[str]:
    """The names that a line is about. Its mark as a hostlist is removed."""
    is_hostlist = line.pop("hostlist", False)
    return hostlists.expand(line["name"]) if is_hostlist else [line["name"]]


def _asked_for(subjects: list[str], names: Collection[str] | None) -> list[str]:
    if names is None:
        return subjects
    return [subject for subject in subjects if subject in names or subject == ALL]


def _whole_since(journal: Journal, first_times: Mapping[Path, float]) -> float | None:
    """The oldest file has only the lasting lines, and exists once other lines have been dropped."""
    oldest, *whole_files = journal.paths
    if not oldest.exists():
        return None
    return next((first_times[path] for path in whole_files if path in first_times), None)
