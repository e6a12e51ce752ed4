"""JSON Lines that only grow at the end, in two files that together stay below a size."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from slurmsync.files import Files, read_if_present
from slurmsync.locks import short_lock


class Journal:
    def __init__(self, path: Path, files: Files, most_bytes: int) -> None:
        self._path, self._older = path, path.with_suffix(".1.jsonl")
        self._files, self._half = files, most_bytes // 2

    def append(self, records: Sequence[Mapping[str, Any]]) -> None:
        if not records:
            return
        content = "".join("\n" + json.dumps(r, separators=(",", ":")) for r in records).encode()
        if len(content) > self._half:
            content = content[content.find(b"\n", len(content) - self._half) :]
        with short_lock(self._path.with_name("lock"), self._files):
            if self._path.exists() and self._path.stat().st_size + len(content) > self._half:
                self._path.replace(self._older)
            with open(self._files.open(self._path, os.O_RDWR | os.O_APPEND), "ab") as file:
                size = os.fstat(file.fileno()).st_size
                # A line that a kill cut short must not spoil the next.
                whole = size == 0 or os.pread(file.fileno(), 1, size - 1) == b"\n"
                file.write(content[whole:] + b"\n")

    def read(self) -> Iterator[dict[str, Any]]:
        """Oldest first, without the lines that are damaged."""
        for path in (self._older, self._path):
            for line in (read_if_present(path) or b"").splitlines():
                with suppress(ValueError, RecursionError):
                    if isinstance(record := json.loads(line), dict):
                        yield record
