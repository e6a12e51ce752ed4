"""Our own slurmsync.yaml. Every key has a default, and an unknown key is an error."""

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from slurmsync.config.section import Section
from slurmsync.config.settings_file import is_present
from slurmsync.config.yamlfile import read_yaml
from slurmsync.model.release import FIRST_SPLIT
from slurmsync.model.settings import (
    Budget,
    Cure,
    DrainRule,
    Minor,
    NodeSettings,
    Seconds,
    Settings,
    Url,
)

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
# Word processors and chat programs put these where " or ' was typed. To YAML they are letters.
_CURLY_QUOTES = tuple("\u2018\u2019\u201a\u201c\u201d\u201e\u00ab\u00bb")


def read_settings(path: Path, required: bool) -> Settings:
    if not required and not is_present(path):
        return Settings()
    section = Section(read_yaml(path, numbered=True), str(path))
    types = {**NodeSettings.__annotations__, **Settings.__annotations__}
    del types["nodes"]
    given = _fields(section, types)
    nodes = NodeSettings(**{key: given.pop(key) for key in NodeSettings._fields if key in given})
    return Settings(**given, nodes=nodes, nodesets=_nodesets(section.section("nodesets"), nodes))


def did_you_mean(word: str, known: Iterable[str]) -> str:
    from difflib import get_close_matches

    nearest = get_close_matches(word, list(known), n=1, cutoff=0.4)
    return f"; did you mean {nearest[0]}?" if nearest else ""


def _nodesets(section: Section, top: NodeSettings) -> dict[str, NodeSettings]:
    nodesets: dict[str, NodeSettings] = {}
    for spelling in section.values:
        _refuse_curly_quotes(section, spelling)
        name, entry = spelling.strip().lower(), section.section(spelling)
        if not re.fullmatch(r"[\w.-]+", name):
            raise section.error(spelling, "expected the name of one nodeset")
        misplaced = entry.values.keys() & (set(Settings._fields) - {"nodes"})
        if misplaced:
            problem = "it is the same for every nodeset, so set it at the top"
            raise entry.error(min(misplaced), problem)
        own = top._replace(**_fields(entry, NodeSettings.__annotations__))
        if nodesets.setdefault(name, own) != own:
            raise section.error(spelling, "it appears twice, in other cases and with other values")
    return nodesets


def _refuse_curly_quotes(section: Section, key: str) -> None:
    value = section.values[key]
    items = value if isinstance(value, list) else [value]
    if any(isinstance(text, str) and text.startswith(_CURLY_QUOTES) for text in (key, *items)):
        raise section.error(key, 'it is in curly quotes; type straight ones (") instead')


def _fields(section: Section, types: Mapping[str, Any]) -> dict[str, Any]:
    for key in section.values:
        _refuse_curly_quotes(section, key)
        if key not in types:
            raise section.error(key, "no such setting" + did_you_mean(key, types))
    fields = {
        key: _field(section, key, types[key])
        for key, value in section.values.items()
        if key != "nodesets" and (key in section or value == [])  # An empty list is a choice.
    }
    for key in _ABOVE_ZERO:
        if key in fields and not fields[key]:
            raise section.wrong(key, "a value above zero")
    return fields


def _field(section: Section, key: str, kind: Any) -> Any:
    if kind == tuple[DrainRule, ...]:
        return tuple(map(_drain_rule, section.entries(key)))
    if get_origin(kind) is tuple:
        return section.texts(key)
    if key not in section:
        raise section.error(key, "expected one value, found a list")
    if get_origin(kind) is Literal:
        return section.choice(key, [choice for choice in get_args(kind) if choice])
    if key == "brake_percent":
        return section.percent(key)
    read = _READERS.get(kind, Section.flag)
    return read(section, key)


def _url(section: Section, key: str) -> str:
    expected = "a URL that starts with https:// or http://"
    scheme, rest = section.matching(key, r"(?i)https?://[!-~]+", expected).split(":", 1)
    return f"{scheme.lower()}:{rest}"


def _cure(section: Section, key: str) -> Cure:
    return Cure(section.choice(key, [cure.value for cure in Cure]))


def _budget(section: Section, key: str) -> Budget:
    expected = "a count such as 4, or a share such as 10%"
    text = section.matching(key, r"[1-9][0-9]{0,5}|([1-9][0-9]?|100) ?%", expected)
    return Budget(int(text.rstrip("% ")), text.endswith("%"))


def _decimal(section: Section, key: str) -> float:
    return float(section.matching(key, r"[0-9]{1,9}(\.[0-9]+)?", "a number such as 1.25"))


def _drain_rule(entry: Section) -> DrainRule:
    fields = _fields(entry, DrainRule.__annotations__)
    for key in ("reason", "action"):
        if key not in fields:
            raise entry.error(key, "every drain rule needs one")
    return DrainRule(**fields)


def _minor(section: Section, key: str) -> int:
    expected = f"a release of Cluster Toolkit from v1.{FIRST_SPLIT} on, such as v1.75"
    digits = section.matching(key, r"[vV]?1\.[0-9]{1,3}(\.[0-9]+)?", expected).split(".")[1]
    # YAML reads 1.40 as the number 1.4.
    minor = int(digits.ljust(2, "0") if isinstance(section.values[key], float) else digits)
    if minor < FIRST_SPLIT:
        raise section.wrong(key, expected)
    return minor


# By the type that a setting is annotated with. Any other setting is true or false.
_READERS: dict[Any, Callable[[Section, str], Any]] = {
    Url: _url,
    Cure: _cure,
    Budget: _budget,
    Minor: _minor,
    Seconds: Section.seconds,
    float: _decimal,
    int: Section.number,
    str: Section.text,
}
