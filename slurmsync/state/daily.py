"""JSON Lines with a file for each day, so that a period is read without the rest."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from slurmsync.files import Files
from slurmsync.locks import short_lock
from slurmsync.state.journal import append_lines, as_lines, lines_of, parse_line

_KEPT_DAYS = 400


class DailyFiles:
    """The oldest days go once all together are larger than `most_bytes`."""

    def __init__(self, folder: Path, files: Files, most_bytes: int) -> None:
        self._folder = folder
        self._files = files
        self._most_bytes = most_bytes

    def append(self, records: Sequence[Mapping[str, Any]], now: float) -> None:
        if not records:
            return
        with short_lock(self._folder / "lock", self._files):
            append_lines(self._folder / _name_of(now), as_lines(records), self._files)
            room, oldest = self._most_bytes, _name_of(now - _KEPT_DAYS * 86400)
            for number, path in enumerate(reversed(self._paths())):
                room -= path.stat().st_size
                if number and (room < 0 or path.name < oldest):
                    path.unlink()

    def read(self, since: float = 0, having: str = "") -> Iterator[Any]:
        """What was appended from that day on, oldest first. A damaged line is skipped."""
        first, wanted = _name_of(since), having.encode()
        for path in (path for path in self._paths() if path.name >= first):
            yield from _parse([line for line in lines_of(path) if wanted in line])

    def first_day(self) -> float | None:
        """When the oldest day that is kept began."""
        for path in self._paths():
            with suppress(ValueError):
                return datetime.fromisoformat(f"{path.stem}T00:00+00:00").timestamp()
        return None

    def _paths(self) -> list[Path]:
        return sorted(self._folder.glob("*.jsonl"))


def _parse(lines: Sequence[bytes]) -> list[Any]:
    """All at once, which takes half the time, unless a line is damaged."""
    records = parse_line(b"[" + b",".join(lines) + b"]") or map(parse_line, lines)
    return list(filter(None, records))


def _name_of(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment, timezone.utc):%Y-%m-%d}.jsonl"
