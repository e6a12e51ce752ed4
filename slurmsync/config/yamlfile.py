"""Reads YAML within limits.

Values are built straight from the parser's events, because PyYAML's own loader recurses without
bound, lets the last of two equal keys win, and reads `010` as 8 and `10:00` as 600.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from slurmsync.errors import UsageError
from slurmsync.model import harmless

MAX_BYTES = 16 * 2**20
_MAX_DEPTH = 50
_MAX_VALUES = 300_000
_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,17})(\.[0-9]+)?")
_QUOTED_WORD = re.compile(r"'[^' ]*\w[^' ]*'")


class Numbered(dict[str, Any]):
    """A mapping that knows the line of each of its keys."""

    def __init__(self, values: dict[str, Any], lines: dict[str, int]) -> None:
        super().__init__(values)
        self.lines = lines


def read_yaml(path: Path, numbered: bool = False) -> Any:
    try:
        with path.open("rb") as file:
            return parse_yaml(file.read(MAX_BYTES + 1), str(path), numbered)
    except OSError as error:
        raise UsageError(f"{path}: cannot read it: {error.strerror}") from None


def parse_yaml(content: bytes, source: str, numbered: bool = False) -> Any:
    """An error gives the line, and never the text there."""
    if len(content) > MAX_BYTES:
        raise UsageError(f"{source}: larger than {MAX_BYTES // 2**20} MB")
    try:
        documents = _Builder(yaml.parse(content, _Loader), source, numbered).documents()
    except yaml.MarkedYAMLError as error:
        problem = _QUOTED_WORD.sub(harmless.HIDDEN, error.problem or "")
        if "cannot start any token" in problem:
            problem += ", such as a tab, @, % or `"
        raise UsageError(f"{place_of(error, source)}: not valid YAML: {problem}") from None
    except yaml.YAMLError as error:
        problem = str(error).partition("\n")[0]
        raise UsageError(f"{source}: not UTF-8 text: {problem}") from None
    if len(documents) > 1:
        raise UsageError(f"{source}: holds {len(documents)} YAML documents, expected one")
    return documents[0] if documents else None


def place_of(error: Exception, source: str) -> str:
    mark = getattr(error, "problem_mark", None)
    return f"{source}, line {mark.line + 1}" if mark else source


class _Builder:
    def __init__(self, events: Iterator[Any], source: str, numbered: bool) -> None:
        self._events, self._source, self._numbered = events, source, numbered
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._values = self._bytes = 0

    def documents(self) -> list[Any]:
        starts = (event for event in self._events if isinstance(event, yaml.DocumentStartEvent))
        values = [self._value(next(self._events), 0) for _ in starts]
        return [value for value in values if value is not None]

    def _refuse(self, event: Any, problem: str) -> UsageError:
        return UsageError(f"{self._source}, line {_line_of(event)}: {problem}")

    def _spend(self, event: Any, values: int, size: int) -> None:
        self._values += values
        self._bytes += size
        if self._values > _MAX_VALUES or self._bytes > MAX_BYTES:
            raise self._refuse(event, f"expands to over {_MAX_VALUES:,} values or 16 MB")

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._refuse(event, "an alias names no finished value; put * in quotes")
            value, values, size = self._anchors[event.anchor]
            self._spend(event, values, size)
            return value
        if depth > _MAX_DEPTH:
            raise self._refuse(event, f"nested over {_MAX_DEPTH} levels deep")
        values, size = self._values, self._bytes
        self._spend(event, 1, len(getattr(event, "value", "")))
        if isinstance(event, yaml.ScalarEvent):
            value = _plain(event.value) if event.implicit[0] else event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, depth + 1) for item in self._items()]
        else:
            value = self._mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._values - values, self._bytes - size)
        return value

    def _items(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _mapping(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        lines: dict[str, int] = {}
        for event in self._items():
            if not isinstance(event, yaml.ScalarEvent):
                raise self._refuse(event, "a key must be plain text")
            key = event.value
            value = self._value(next(self._events), depth)
            if key in own and own[key] != value:
                shown = harmless.yaml_key(key)
                raise self._refuse(event, f"the key {shown} appears twice, with different values")
            if key == "<<":
                self._merge(event, value, into=merged)
            else:
                own[key] = value
                lines[key] = _line_of(event)
        return Numbered(merged | own, lines) if self._numbered else merged | own

    def _merge(self, event: Any, value: Any, into: dict[str, Any]) -> None:
        mappings = value if isinstance(value, list) else [value]
        for mapping in mappings:
            if not isinstance(mapping, dict):
                raise self._refuse(event, "only mappings can be merged with <<")
            for key, item in mapping.items():
                into.setdefault(key, item)  # The first merge wins.


def _line_of(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _plain(text: str) -> Any:
    if len(text) <= 5 and text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if number := _NUMBER.fullmatch(text):
        return float(text) if number[1] else int(text)
    return text
