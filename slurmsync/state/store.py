"""The state file. Losing it only restarts waiting periods."""

import json
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

from slurmsync.files import Files, read_if_present
from slurmsync.locks import short_lock
from slurmsync.model.memory import Memory
from slurmsync.model.words import count
from slurmsync.state import rows

VERSION = 1
_Tables = dict[str, dict[str, Any]]


class Store:
    """`memory` is this run's. Saving lays its changes over what other runs have saved since."""

    def __init__(self, folder: Path, files: Files) -> None:
        self.path, self._files = folder / "state.json", files
        self.problem = ""
        self._content: bytes | None = None  # The file as it was last read or written,
        self._tables: _Tables = {}  # the same as JSON,
        self._saved = Memory()  # and decoded.
        self._damaged = self._unreadable = False

    @cached_property
    def memory(self) -> Memory:
        """Takes no lock."""
        try:
            self._read()
        except OSError as error:
            self.problem = f"cannot use {self.path} ({error}); waiting periods start again"
            self._unreadable = True
        return self._saved

    def apply(self, before: Memory, after: Memory) -> None:
        self.memory = _merged(self.memory, before, after, overrules=True)

    def save(self, edit: Callable[[Memory], Memory] | None = None) -> None:
        """`edit` is given what all runs know. If that cannot be had, it is given this run's."""
        if self.memory == self._saved and not (edit or self._damaged):
            return
        try:
            with short_lock(self.path.with_name("lock"), self._files):
                if self._unreadable and self.path.exists():
                    self.path.replace(self.path.with_suffix(".damaged"))
                before, self._unreadable = self._saved, False
                self._read()
                if self._saved is not before:
                    self.memory = _merged(self._saved, before, self.memory, overrules=False)
                if edit:
                    self.memory, edit = edit(self.memory), None
                self._write()
        finally:
            self.memory = edit(self.memory) if edit else self.memory

    def _read(self) -> None:
        if (content := read_if_present(self.path)) == self._content:
            return
        self._content, self._tables, skipped = content, {}, []
        try:
            self._tables = {} if content is None else _tables_in(content)
        except (ValueError, RecursionError) as error:
            self.problem = f"cannot use {self.path} ({error}); waiting periods start again"
            self._damaged = True
        tables: dict[str, Any] = {}
        for table in self._tables.keys() & Memory._fields:
            decode, tables[table] = rows.decoder(get_args(Memory.__annotations__[table])[1]), {}
            for key, row in list(self._tables[table].items()):
                try:
                    tables[table][key] = decode(row)
                except ValueError as error:
                    skipped.append(f"{table} {key:.80}: {error}")
                    del self._tables[table][key]
        if skipped:
            self.problem = f"skipped {count(len(skipped), 'row')} of {self.path} ({min(skipped)})"
            self._damaged = True
        self._saved = Memory(**tables)

    def _write(self) -> None:
        tables = dict(self._tables)
        for table, was, now in zip(Memory._fields, self._saved, self.memory, strict=True):
            if now != was:
                kept = tables.get(table, {})
                tables[table] = {
                    key: kept[key] if was.get(key) is row else rows.encode(row)
                    for key, row in now.items()
                }
        if self._damaged and self._content is not None:
            self._files.write(self.path.with_suffix(".damaged"), self._content)
        content = json.dumps({"version": VERSION, "tables": tables}, separators=(",", ":")).encode()
        self._files.write(self.path, content)
        self._content, self._tables, self._saved, self._damaged = (
            content,
            tables,
            self.memory,
            False,
        )


def _merged(base: Memory, before: Memory, after: Memory, overrules: bool) -> Memory:
    """`base`, with the changes from `before` to `after`. Both may have changed the same row."""
    tables: list[Any] = []
    for table, was, now in zip(base, before, after, strict=True):
        if table is was or now is was:
            tables.append(now if table is was else table)
            continue
        tables.append(merged := dict(table))
        for key in sorted(was.keys() | now.keys()):
            if was.get(key) != now.get(key) and (overrules or table.get(key) == was.get(key)):
                merged.pop(key, None)
                merged.update({key: now[key]} if key in now else {})
    return Memory(*tables)


def _tables_in(content: bytes) -> _Tables:
    document = json.loads(content)
    tables = document.get("tables") if isinstance(document, dict) else None
    if not isinstance(tables, dict) or not all(isinstance(t, dict) for t in tables.values()):
        raise ValueError("it is not a state file")
    if document.get("version") != VERSION:
        raise ValueError(f"its format is {document.get('version')}, and ours is {VERSION}")
    return tables
