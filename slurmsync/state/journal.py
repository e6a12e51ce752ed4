"""JSON Lines that only grow at the end, in files that together stay below a size."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from slurmsync.files import Files, read_if_present
from slurmsync.locks import short_lock


class Journal:
    """Old lines go, except the `lasting` ones, which have a quarter of the space to themselves."""

    def __init__(
        self, path: Path, files: Files, most_bytes: int, lasting: re.Pattern[bytes] | None = None
    ) -> None:
        self.paths = (path.with_suffix(".2.jsonl"), path.with_suffix(".1.jsonl"), path)
        self._files, self._lasting = files, lasting
        self._most_kept = most_bytes // 4 if lasting else 0
        self._most = (most_bytes - self._most_kept) // 2

    def append(self, records: Sequence[Mapping[str, Any]]) -> None:
        if not records:
            return
        content = as_lines(records)
        path = self.paths[-1]
        with short_lock(path.with_name("lock"), self._files):
            while content:
                end = content.rfind(b"\n", 0, self._most) + 1 or len(content)
                if path.exists() and path.stat().st_size + end >= self._most:
                    self._rotate()
                append_lines(path, content[:end], self._files)
                content = content[end:]

    def _rotate(self) -> None:
        oldest, older, newest = self.paths
        if self._lasting and (going := read_if_present(older)) is not None:
            lines = (line + b"\n" for line in going.splitlines() if self._lasting.search(line))
            kept = (read_if_present(oldest) or b"") + b"".join(lines)
            excess = len(kept) - self._most_kept
            if excess > 0:
                kept = kept[kept.find(b"\n", excess) + 1 :]
            self._files.write(oldest, kept)
        newest.replace(older)

    def read(self) -> Iterator[Any]:
        """Oldest first. A line that is not JSON reads as None."""
        for path in self.paths:
            yield from map(parse_line, lines_of(path))


def lines_of(path: Path) -> Iterator[bytes]:
    """Those that are not empty, one at a time. A file that is missing has none."""
    with suppress(FileNotFoundError, NotADirectoryError), open(path, "rb") as file:
        yield from filter(None, map(bytes.strip, file))


def parse_line(line: bytes) -> Any:
    """None if it is not JSON."""
    try:
        return json.loads(line.decode())
    except (ValueError, RecursionError):
        return None


_encode = json.JSONEncoder(separators=(",", ":")).encode


def as_lines(records: Iterable[Mapping[str, Any]]) -> bytes:
    return "".join(_encode(record) + "\n" for record in records).encode()


def append_lines(path: Path, lines: bytes, files: Files) -> None:
    with open(files.open(path, os.O_RDWR | os.O_APPEND), "ab") as file:
        size = os.fstat(file.fileno()).st_size
        # A line that a kill cut short must not spoil the next.
        ends_whole = size == 0 or os.pread(file.fileno(), 1, size - 1) == b"\n"
        file.write(lines if ends_whole else b"\n" + lines)
        file.flush()
        os.fsync(file.fileno())
