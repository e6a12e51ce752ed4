"""The `Key=value` lines of Slurm's files, in which keys ignore case."""

import re
from collections.abc import Iterable, Iterator

from slurmsync.features.reconfigure.render.spec import Conf

_HEADER = "# Written by slurmsync from the cluster's config. Do not edit: changes are overwritten."
_PAIR = re.compile(r'(?<!\w)(\w+)\s*=\s*(?:"([^"]*)"|(\S*))')
_COMMENT = re.compile(r"(?<!\\)#.*")


def override(base: Conf, changes: Conf) -> dict[str, str]:
    merged = {key.lower(): (key, value) for key, value in [*base.items(), *changes.items()]}
    return dict(merged.values())


def look_up(conf: Conf, key: str) -> str:
    return next((value for name, value in conf.items() if name.lower() == key.lower()), "")


def line(conf: Conf) -> str:
    return " ".join(f"{key}={_quoted(value)}" for key, value in conf.items() if value)


def _quoted(value: str) -> str:
    return f'"{value}"' if " " in value and not value.startswith('"') else value


def document(*blocks: Iterable[str]) -> str:
    """One of our own files: the header, then each block that has lines."""
    texts = ("\n".join(filter(None, block)) for block in blocks)
    return "\n\n".join([_HEADER, *filter(None, texts)]) + "\n"


def rows(text: str) -> list[str]:
    """As Slurm sees them: without comments, and with continued ones joined."""
    return _COMMENT.sub("", text).replace("\\\n", "").split("\n")


def parse(text: str) -> Iterator[dict[str, str]]:
    """Each line that has pairs, with its keys in lower case."""
    for row in rows(text):
        if pairs := _PAIR.findall(row):
            yield {key.lower(): quoted or bare for key, quoted, bare in pairs}
