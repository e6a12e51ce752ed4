"""What the journal says, with each intent folded into its outcome."""

import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from sys import intern
from typing import Any, NamedTuple

from slurmsync.gate.actions import NEEDS
from slurmsync.model import hostlists
from slurmsync.model.action import Action
from slurmsync.model.hold import ALL
from slurmsync.model.step import Outcome
from slurmsync.model.words import count
from slurmsync.state.journal import Journal, lines_of, parse_line
from slurmsync.state.lines import Line

_SENDING = Outcome.SENDING.value
_ROUTINE = (Action.DELETE_POLICY, Action.PLACE)
_KEPT = [action.value for action in Action if NEEDS[action].final and action not in _ROUTINE]
# Quotes inside a value are escaped, so nobody's text can match.
LASTING = re.compile(
    f'"action":"(?:{"|".join(_KEPT)})"|"topic":"(?:pause|brake)"'.encode()
    + b'|"topic":"(?!preempted)[a-z]+","action":"down"'
)


class Event(NamedTuple):
    """What a table needs of a line. As dicts, a full journal's lines take hundreds of megabytes."""

    time: float
    action: str
    outcome: str
    why: str
    detail: str
    severity: str
    record: str
    diff: str
    vm: str  # Its type and age, if the line has them.
    source: bytes  # The whole line, if that was asked for.


Entry = tuple[str, Event]  # With one of the names that the event is about.


class History(NamedTuple):
    entries: list[Entry]
    begins: float | None  # The oldest line's time.
    whole_since: float | None  # If older lines have gone, from when on none has.
    problem: str

    @property
    def lines(self) -> list[Line]:
        return [*map(as_line, self.entries)]


def as_line(entry: Entry) -> Line:
    name, event = entry
    line: Line = parse_line(event.source)
    line.pop("intent", None)
    line.pop("hostlist", None)
    line["name"] = name
    return line


def event_of(line: Line, source: bytes = b"") -> Event:
    """Raises LookupError, TypeError or AttributeError if the line lacks the shape."""
    evidence = line.get("evidence") or {}
    if not all(isinstance(value, str) for value in evidence.values()):
        raise TypeError("evidence is text")
    has_vm = evidence.get("machine_type") and evidence.get("age")
    # Most texts come again and again, so they are shared. `intern` also refuses all but text.
    return Event(
        _as_time(line["time"]),
        intern(line["action"]),
        intern(line["outcome"]),
        intern(line["why"]),
        intern(line.get("detail", "")),
        intern(line.get("severity", "")),
        intern(line.get("record", "")),
        str(line.get("diff", "")),
        f"{evidence['machine_type']}, {evidence['age']} old" if has_vm else "",
        source,
    )


def _as_time(value: Any) -> float:
    if type(value) not in (int, float) or not abs(value) < 1e11:
        raise TypeError("not a time")
    return float(value)


class _FoldedEntries:
    """An entry for each name, in order. An outcome replaces the intent that it answers."""

    def __init__(self) -> None:
        # An intent is kept by its time, action and name, and any other entry by a serial number.
        self._entries: dict[tuple[float, str, str] | int, Entry] = {}
        self._serial = 0

    def add(self, event: Event, intent_time: float, names: Iterable[str]) -> None:
        is_intent = event.outcome == _SENDING
        for name in names:
            self._entries.pop((intent_time, event.action, name), None)
            self._serial += 1
            key = (event.time, event.action, name) if is_intent else self._serial
            self._entries[key] = (name, event)

    def in_order(self) -> list[Entry]:
        return list(self._entries.values())


def read_history(
    journal: Journal, names: Collection[str] | None, since: float, whole_lines: bool = True
) -> History:
    """Without `whole_lines` it serves only a table, and takes much less memory."""
    entries = _FoldedEntries()
    first_times: dict[Path, float] = {}
    skipped = 0
    for path in journal.paths:
        for source in lines_of(path):
            line = parse_line(source)
            try:
                event, subjects = event_of(line, source if whole_lines else b""), _subjects(line)
                intent_time = _as_time(line.get("intent") or 0)
            except (ValueError, LookupError, TypeError, AttributeError):
                skipped += 1
                continue
            first_times.setdefault(path, event.time)
            if event.time >= since:
                entries.add(event, intent_time, _asked_for(subjects, names))
    begins = next(iter(first_times.values()), None)
    problem = f"skipped {count(skipped, 'damaged line')} of the journal" if skipped else ""
    return History(entries.in_order(), begins, _whole_since(journal, first_times), problem)


def _subjects(line: Line) -> list[str]:
    """The names that a line is about."""
    name = intern(line["name"])
    return hostlists.expand(name) if line.get("hostlist") else [name]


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
