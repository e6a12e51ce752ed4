"""The state file. Losing it only restarts waiting periods."""

import json
from collections.abc import Callable, Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple, get_args

from slurmsync.files import Files, read_if_present
from slurmsync.locks import short_lock
from slurmsync.model.words import count
from slurmsync.state import rows
from slurmsync.state.parts import Kinds, Parts, shapes_of

VERSION = 1
_Tables = dict[str, dict[str, Any]]
_NO_ROWS: Mapping[str, Any] = {}
# Up to 1.1, requests about placement policies had tables of their own.
_MERGED_INTO = {"policy_operations": "operations", "policy_retries": "retries"}
_decoder = cache(rows.decoder)  # Making one costs more than reading a small table.


class Store:
    """`memory` is this run's. Saving lays its changes over what other runs have saved since.

    Each feature's state is a few tables of rows, so runs that change different rows never conflict.
    """

    def __init__(self, folder: Path, files: Files, states: Kinds) -> None:
        self.path = folder / "state.json"
        self.problem = ""
        self._files = files
        self._shapes = shapes_of(states)
        self._content: bytes | None = None  # The file as it was last read or written,
        self._tables: _Tables = {}  # the same as JSON,
        self._saved = Parts()  # and decoded.
        self._damaged = self._unreadable = False

    @cached_property
    def memory(self) -> Parts:
        """Takes no lock."""
        try:
            self._read()
        except OSError as error:
            self.problem = f"cannot use {self.path} ({error}); waiting periods start again"
            self._unreadable = True
        return self._saved

    def update(self, *states: NamedTuple) -> None:
        self.memory = self.memory.replace(*states)

    def apply(self, before: Parts, after: Parts) -> None:
        self.memory = _merged(self.memory, before, after, overrules=True)

    def save(self, edit: Callable[[Parts], Parts] | None = None) -> None:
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
        content = read_if_present(self.path)
        if content == self._content:
            return
        self._content, self._tables = content, {}
        try:
            self._tables = {} if content is None else with_tables_merged(_tables_in(content))
        except (ValueError, RecursionError) as error:
            self.problem = f"cannot use {self.path} ({error}); waiting periods start again"
            self._damaged = True
        skipped: list[str] = []
        tables = {name: self._decode(name, skipped) for name in self._tables.keys() & self._shapes}
        if skipped:
            self.problem = f"skipped {count(len(skipped), 'row')} of {self.path} ({min(skipped)})"
            self._damaged = True
        self._saved = Parts({name: table for name, table in tables.items() if table})

    def _decode(self, name: str, skipped: list[str]) -> dict[str, Any]:
        _, row_type = get_args(self._shapes[name])
        decode, table = _decoder(row_type), {}
        for key, row in list(self._tables[name].items()):
            try:
                table[key] = decode(row)
            except ValueError as error:
                skipped.append(f"{name} {key:.80}: {error}")
                del self._tables[name][key]
        return table

    def _write(self) -> None:
        tables = dict(self._tables)  # With any that a later release has added.
        for name in self._shapes:
            was, now = _table(self._saved, name), _table(self.memory, name)
            if now != was:
                encoded = tables.get(name, {})
                tables[name] = {
                    key: encoded[key] if was.get(key) is row else rows.encode(row)
                    for key, row in now.items()
                }
        if self._damaged and self._content is not None:
            self._files.write(self.path.with_suffix(".damaged"), self._content)
        content = json.dumps({"version": VERSION, "tables": tables}, separators=(",", ":")).encode()
        self._files.write(self.path, content)
        self._content = content
        self._tables = tables
        self._saved = self.memory
        self._damaged = False


def with_tables_merged(tables: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(tables)
    for old, new in _MERGED_INTO.items():
        if old in merged:
            merged[new] = {**merged.get(new, {}), **merged.pop(old)}
    return merged


def _table(memory: Parts, name: str) -> Mapping[str, Any]:
    table: Mapping[str, Any] = memory.fields.get(name, _NO_ROWS)
    return table


def _merged(base: Parts, before: Parts, after: Parts, overrules: bool) -> Parts:
    """`base`, with the changes from `before` to `after`. Both may have changed the same row."""
    tables = {
        name: _merged_table(
            _table(base, name), _table(before, name), _table(after, name), overrules
        )
        for name in base.fields.keys() | after.fields.keys()
    }
    return Parts({name: table for name, table in tables.items() if table})


def _merged_table(
    base: Mapping[str, Any], was: Mapping[str, Any], now: Mapping[str, Any], overrules: bool
) -> Mapping[str, Any]:
    if base is was:
        return now
    if now is was:
        return base
    merged = dict(base)
    for key in sorted(was.keys() | now.keys()):
        is_ours_to_change = overrules or base.get(key) == was.get(key)
        if was.get(key) != now.get(key) and is_ours_to_change:
            merged.pop(key, None)
            if key in now:
                merged[key] = now[key]
    return merged


def _tables_in(content: bytes) -> _Tables:
    document = json.loads(content)
    tables = document.get("tables") if isinstance(document, dict) else None
    if not isinstance(tables, dict) or not all(isinstance(t, dict) for t in tables.values()):
        raise ValueError("it is not a state file")
    if document.get("version") != VERSION:
        raise ValueError(f"its format is {document.get('version')}, and ours is {VERSION}")
    return tables
