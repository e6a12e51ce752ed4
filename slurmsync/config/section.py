"""Typed reading of one YAML mapping, with errors that name the file and the key."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from slurmsync.config.yamlfile import Numbered
from slurmsync.errors import UsageError
from slurmsync.model import harmless
from slurmsync.model.words import parse_duration

_FLAGS = {"true": True, "yes": True, "on": True, "1": True}
_FLAGS |= {"false": False, "no": False, "off": False, "0": False}


class Section:
    """Absent, null, "" and {} all mean "not set", and quoted numbers and booleans are fine."""

    def __init__(self, values: Any, source: str, path: str = "") -> None:
        self.source, self._path = source, path
        if not (_is_unset(values) or isinstance(values, dict)):
            where = f"{path.rstrip('.')}: " if path else ""
            raise UsageError(f"{source}: {where}expected keys and values, found {_kind(values)}")
        self.values: dict[str, Any] = values if isinstance(values, dict) else {}

    def __contains__(self, key: str) -> bool:
        return not _is_unset(self.values.get(key))

    def error(self, key: str, problem: str) -> UsageError:
        line = self.values.lines.get(key) if isinstance(self.values, Numbered) else None
        where = f" (line {line})" if line else ""
        return UsageError(f"{self.source}: {self._path_of(key)}: {problem}{where}")

    def wrong(self, key: str, expected: str) -> UsageError:
        return self.error(key, f"expected {expected}, found {self.shown(key)}")

    def shown(self, key: str) -> str:
        """The value if its key is known to be harmless, and else only what kind of value it is."""
        value = self.values.get(key)
        if _is_unset(value) or isinstance(value, dict | list):
            return _kind(value)
        text = harmless.yaml_value(self._path_of(key), str(value))
        if text == harmless.HIDDEN:
            return _kind(value)
        return repr(text[:60]) if isinstance(value, str) else text

    def _path_of(self, key: str) -> str:
        return self._path + harmless.yaml_key(key)

    def _scalar(self, key: str, expected: str) -> str:
        value = self.values[key]
        if isinstance(value, dict | list) or "\0" in str(value):
            raise self.wrong(key, expected)
        return str(value).strip()

    def text(self, key: str, default: str = "") -> str:
        if isinstance(self.values.get(key), bool):
            raise self.wrong(key, "text")
        return self._scalar(key, "text") if key in self else default

    def matching(self, key: str, pattern: str, expected: str, default: str | None = None) -> str:
        """Without a default, the key is required."""
        if key not in self and default is not None:
            return default
        text = self.text(key)
        if not re.fullmatch(pattern, text):
            raise self.wrong(key, expected)
        return text

    def choice(self, key: str, choices: Sequence[str]) -> str:
        """In any case. It is returned as `choices` spells it."""
        expected = "one of " + ", ".join(choices)
        word = self._scalar(key, expected).lower()
        for choice in choices:
            if choice.lower() == word:
                return choice
        raise self.wrong(key, expected)

    def percent(self, key: str) -> int:
        expected = "a whole number from 0 to 100"
        digits = re.fullmatch(r"\+?([0-9]{1,18})(\.0*)?\s*%?", self._scalar(key, expected))
        if not digits or int(digits[1]) > 100:
            raise self.wrong(key, expected)
        return int(digits[1])

    def number(self, key: str, default: int = 0, most: int = 1_000_000) -> int:
        if key not in self:
            return default
        expected = f"a whole number from 0 to {most:,}"
        digits = re.fullmatch(r"\+?([0-9]{1,18})(\.0*)?", self._scalar(key, expected))
        if not digits or int(digits[1]) > most:
            raise self.wrong(key, expected)
        return int(digits[1])

    def flag(self, key: str, default: bool = False) -> bool:
        if key not in self:
            return default
        word = self._scalar(key, "true or false").lower()
        if word not in _FLAGS:
            raise self.wrong(key, "true or false")
        return _FLAGS[word]

    def seconds(self, key: str) -> float:
        try:
            return parse_duration(self._scalar(key, "a duration"))
        except ValueError as error:
            raise self.wrong(key, str(error)) from None

    def texts(self, key: str) -> tuple[str, ...]:
        items = self.values[key] if key in self else []
        if not isinstance(items, list) or any(isinstance(item, dict | list) for item in items):
            raise self.wrong(key, "a list of text")
        return tuple(str(item).strip() for item in items if not _is_unset(item))

    def section(self, key: str) -> "Section":
        return Section(self.values.get(key), self.source, f"{self._path_of(key)}.")

    def entries(self, key: str) -> list["Section"]:
        """Of a list, numbered from one."""
        items = self.values[key] if key in self else []
        if not isinstance(items, list):
            raise self.wrong(key, "a list")
        path = self._path_of(key)
        return [Section(item, self.source, f"{path}.{n}.") for n, item in enumerate(items, 1)]

    def sections(self, key: str) -> Iterator[tuple[str, "Section"]]:
        outer = self.section(key)
        return ((name, outer.section(name)) for name in outer.values)


def _is_unset(value: Any) -> bool:
    return value in (None, {}, []) or (isinstance(value, str) and not value.strip())


def _kind(value: Any) -> str:
    if _is_unset(value):
        return "nothing"
    if isinstance(value, dict):
        return "a mapping"
    if isinstance(value, list):
        return "a list"
    if isinstance(value, bool):
        return "true or false"
    return "text" if isinstance(value, str) else "a number"
