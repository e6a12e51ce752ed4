"""The state file. Losing it only restarts waiting periods."""

import json
from pathlib import Path
from typing import Any

from slurmsync.core.memory import Memory
from slurmsync.files import Files, read_if_present
from slurmsync.locks import short_lock
from slurmsync.state import rows

VERSION = 1
_Tables = dict[str, dict[str, Any]]


class Store:
    def __init__(self, folder: Path, files: Files) -> None:
        self.path = folder / "state.json"
        self._files = files
        self._loaded: _Tables = {}
        self._damaged = False

    def load(self, now: float) -> tuple[Memory, str]:
        """What was remembered, and what was wrong with it, if anything. Takes no lock."""
        memory, problem = Memory(), ""
        try:
            self._loaded = self._read()
            for table, shape in Memory.__annotations__.items():
                setattr(memory, table, rows.decode(self._loaded.get(table, {}), shape, now))
        except (OSError, ValueError, RecursionError) as error:
            memory, self._loaded, self._damaged = Memory(), {}, True
            problem = f"cannot use {self.path} ({error}); waiting periods start again"
        return memory, problem

    def save(self, memory: Memory) -> None:
        """Write only the rows that this run changed, over whatever others wrote meanwhile."""
        mine = {
            table: {key: rows.encode(row) for key, row in getattr(memory, table).items()}
            for table in Memory.__annotations__
        }
        if not self._damaged and all(mine[t] == self._loaded.get(t, {}) for t in mine):
            return
        with short_lock(self.path.with_name("lock"), self._files):
            tables = self._current()
            for table, after in mine.items():
                before, merged = self._loaded.get(table, {}), tables.setdefault(table, {})
                for key in before.keys() - after.keys():
                    merged.pop(key, None)
                merged.update({key: row for key, row in after.items() if row != before.get(key)})
            content = json.dumps({"version": VERSION, "tables": tables}, separators=(",", ":"))
            self._files.write(self.path, content.encode())
        self._loaded, self._damaged = mine, False

    def _current(self) -> _Tables:
        try:
            if not self._damaged:
                return self._read()
        except (ValueError, RecursionError):
            pass
        if self.path.exists():
            self.path.replace(self.path.with_suffix(".damaged"))
        return {}

    def _read(self) -> _Tables:
        content = read_if_present(self.path)
        if content is None:
            return {}
        document = json.loads(content)
        tables = document.get("tables") if isinstance(document, dict) else None
        if not isinstance(tables, dict) or not all(isinstance(t, dict) for t in tables.values()):
            raise ValueError("it is not a state file")
        if document.get("version") != VERSION:
            raise ValueError(f"its format is {document.get('version')}, and ours is {VERSION}")
        return tables
