"""What a change does to a file, in a form that may be shown and kept: without its secrets."""

import difflib
from collections.abc import Iterator
from typing import Any

from slurmsync.config.yamlfile import parse_yaml
from slurmsync.errors import UsageError
from slurmsync.model import harmless
from slurmsync.model.orders import Swap

_TEMPLATES = ("slurm_conf_tpl", "slurmdbd_conf_tpl", "cgroup_conf_tpl")


def diff_of(swap: Swap, is_config: bool) -> str:
    """The real lines are compared, so a hidden value that changes is still a changed line."""
    old, new = (_lines(text, swap.path, is_config) for text in (swap.old or "", swap.new))
    shown = dict([*old, *new])
    real_old, real_new = [real for real, _ in old], [real for real, _ in new]
    names = (swap.path, f"{swap.path} (new)")
    diff = list(difflib.unified_diff(real_old, real_new, *names, n=1, lineterm=""))
    heading, hunks = diff[:2], diff[2:]
    body = [line if line.startswith("@@") else line[0] + shown[line[1:]] for line in hunks]
    return "\n".join(heading + body)


def _lines(text: str, path: str, is_config: bool) -> list[tuple[str, str]]:
    """Each line as it is, and as it may be shown."""
    if is_config:
        return _config_lines(text)
    lines = text.splitlines()
    if path.endswith(".lua"):  # A program has no keys.
        return [(line, harmless.HIDDEN if line else "") for line in lines]
    if path.endswith(".yaml"):
        return [(line, harmless.topology_line(line)) for line in lines]
    return [(line, harmless.conf_line(line)) for line in lines]


def _config_lines(text: str) -> list[tuple[str, str]]:
    """A config is compared by its values, since YAML may fold a secret away from its key."""
    try:
        config = parse_yaml(text.encode(errors="surrogateescape"), "")
    except UsageError:
        return []
    lines = []
    for keys, line in _flat(config, ()):
        path = ".".join(map(harmless.yaml_key, keys))
        is_template = path in _TEMPLATES
        shown = harmless.conf_line(line) if is_template else harmless.yaml_value(path, line)
        lines.append((f"{keys}: {line}", f"{path}: {shown}"))
    return lines


def _flat(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    """Each line of each scalar, with the keys that lead to it."""
    if isinstance(value, dict):
        for key, item in sorted(value.items()):
            yield from _flat(item, (*keys, str(key)))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _flat(item, (*keys, str(index)))
    elif value is not None:
        for line in str(value).splitlines() or ['""']:
            yield keys, line
