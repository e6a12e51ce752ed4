"""Held nodes in the SuspendExcNodes of Slurm's files, with a comment that says which are ours."""

import re
from collections.abc import Mapping
from pathlib import Path

MARK = " # slurmsync holds "
_LINE = re.compile(
    r"^([^#\n]*?\bSuspendExcNodes[ \t]*=[ \t]*)([^\s#]*)(.*?)(?:" + MARK + r"(\S+))?(\r?)$",
    re.IGNORECASE | re.MULTILINE,
)


def split(text: str) -> tuple[str, str] | None:
    """The cluster's own value and our addition, if the text has the key."""
    if not (lines := list(_LINE.finditer(text))):
        return None
    _, value, _, added, _ = lines[-1].groups("")
    ours = added and f",{value}".endswith(f",{added}")  # Else somebody has edited it since.
    return (value.removesuffix(added).removesuffix(","), added) if ours else (value, "")


def with_added(text: str, added: str) -> str:
    """The text with this as our addition. Without one, it is as it was before the first."""
    own, _ = split(text) or ("", "")
    value, mark = ",".join(filter(None, [own, added])), added and MARK + added
    if not (lines := list(_LINE.finditer(text))):
        ended = text if text.endswith("\n") else text + "\n"
        return f"{ended}SuspendExcNodes={value}{mark}\n" if added else text
    key, _, rest, _, ending = (last := lines[-1]).groups("")
    if not value and key == "SuspendExcNodes=" and not rest:
        return text[: last.start()] + text[last.end() + 1 :]
    return f"{text[: last.start()]}{key}{value}{rest}{mark}{ending}{text[last.end() :]}"


def where(texts: Mapping[Path, str]) -> Path | None:
    """The file that has the key last; or else cloud.conf, or the first."""
    having = [path for path, text in texts.items() if split(text)]
    cloud = [path for path in texts if path.name == "cloud.conf"]
    return next(iter([*having[::-1], *cloud, *texts]), None)
