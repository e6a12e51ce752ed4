"""Our own slurmsync.yaml. Every key has a default, and an unknown key is an error."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from slurmsync.config.section import Section
from slurmsync.config.yamlfile import read_yaml
from slurmsync.core.model.release import FIRST_SPLIT
from slurmsync.core.model.settings import Minor, NodesetSettings, Seconds, Settings, Url

_ABOVE_ZERO = (
    "pass_deadline",
    "reconfigure_deadline",
    "command_timeout",
    "request_timeout",
    "operation_deadline",
    "check_timeout",
    "journal_megabytes",
    "watch_interval",
    "pass_interval",
)


def read_settings(path: Path, required: bool) -> Settings:
    if not required and not path.exists():
        return Settings()
    section = Section(read_yaml(path), str(path))
    settings = Settings(**_fields(section, Settings))
    for key in _ABOVE_ZERO:
        if not getattr(settings, key):
            raise section.wrong(key, "a value above zero")
    if settings.brake_percent > 100:
        raise section.wrong("brake_percent", "a whole number from 0 to 100")
    nodesets = {
        name: settings.of(name)._replace(**_fields(entry, NodesetSettings))
        for name, entry in section.sections("nodesets")
    }
    return settings._replace(nodesets=nodesets)


def did_you_mean(word: str, known: Iterable[str]) -> str:
    from difflib import get_close_matches

    nearest = get_close_matches(word, list(known), n=1, cutoff=0.4)
    return f"; did you mean {nearest[0]}?" if nearest else ""


def _fields(section: Section, shape: Any) -> dict[str, Any]:
    types = shape.__annotations__
    for key in section.values:
        if key not in types:
            raise section.error(key, "no such setting" + did_you_mean(key, types))
    return {
        key: _field(section, key, types[key])
        for key, value in section.values.items()
        if key != "nodesets" and (key in section or value == [])  # An empty list is a choice.
    }


def _field(section: Section, key: str, kind: Any) -> Any:
    if get_origin(kind) is tuple:
        return section.texts(key)
    if key not in section:
        raise section.error(key, "expected one value, found a list")
    if get_origin(kind) is Literal:
        choices = [choice for choice in get_args(kind) if choice]
        return section.matching(key, "|".join(choices), "one of " + ", ".join(choices))
    if kind is Url:
        if not re.fullmatch(r"https?://[!-~]+", url := str(section.values[key]).strip()):
            raise section.error(key, "expected a URL that starts with https:// or http://")
        return url
    if kind is Minor:
        return _minor(section, key)
    readers = {Seconds: section.seconds, int: section.number, str: section.text}
    reader: Any = readers.get(kind, section.flag)
    return reader(key)


def _minor(section: Section, key: str) -> int:
    expected = f"a release of Cluster Toolkit from v1.{FIRST_SPLIT} on, such as v1.75"
    digits = section.matching(key, r"v?1\.[0-9]{1,3}(\.[0-9]+)?", expected).split(".")[1]
    # YAML reads 1.40 as the number 1.4.
    minor = int(digits.ljust(2, "0") if isinstance(section.values[key], float) else digits)
    if minor < FIRST_SPLIT:
        raise section.wrong(key, expected)
    return minor
