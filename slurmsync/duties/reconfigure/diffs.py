"""What a change does to a file, in a form that may be shown and kept: without its secrets."""

import difflib
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from slurmsync.config.yamlfile import parse_yaml
from slurmsync.core.model.orders import Swap
from slurmsync.errors import UsageError

_SECRET = re.compile(r"(?i)((?:pass|secret|token|_key|apikey)[\w.]*[\"']?\s*(?:= ?|: )).+")
_LOGIN_IN_URL = re.compile(r"(?<=://)[^/@\s]+(?=@)")


def diff_of(swap: Swap, secrets: Sequence[str], is_config: bool) -> str:
    old, new = (_lines(text, is_config) for text in (swap.old or "", swap.new))
    lines = list(difflib.unified_diff(old, new, swap.path, f"{swap.path} (new)", n=1, lineterm=""))
    for secret in filter(None, secrets):
        lines = [line.replace(secret, "***") for line in lines]
    return "\n".join(_LOGIN_IN_URL.sub("***", _SECRET.sub(r"\1***", line)) for line in lines)


def _lines(text: str, is_config: bool) -> list[str]:
    """A config is compared by its values, since YAML may fold a secret away from its key."""
    if not is_config:
        return text.splitlines()
    with suppress(UsageError):
        return list(_flat(parse_yaml(text.encode(errors="surrogateescape"), ""), ""))
    return []


def _flat(value: Any, path: str) -> Iterator[str]:
    if isinstance(value, dict | list):
        for key, item in sorted(value.items()) if isinstance(value, dict) else enumerate(value):
            yield from _flat(item, f"{path}.{key}".lstrip("."))
    elif value is not None:
        yield from (f"{path}: {line}" for line in str(value).splitlines() or ['""'])
