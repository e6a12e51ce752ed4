"""Our own slurmsync.yaml. Every key has a default, and an unknown key is an error."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from slurmsync.config.section import Section
from slurmsync.config.yamlfile import read_yaml
from slurmsync.core.model.settings import NodesetSettings, Seconds, Settings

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
    readers = {Seconds: section.seconds, int: section.number, bool: section.flag, str: section.text}
    reader: Any = readers[kind]
    return reader(key)
