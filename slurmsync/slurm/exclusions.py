"""Held nodes in the SuspendExcNodes of Slurm's files, with a comment that says which are ours."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

MARK = " # slurmsync holds "
INCLUDE = re.compile(r"^[ \t]*include[ \t]+([^\s#]+)", re.IGNORECASE | re.MULTILINE)
_LINE = re.compile(
    r'^([^#\n]*?\bSuspendExcNodes[ \t]*=[ \t]*"?)([^\s#"]*)(.*?)(?:' + MARK + r"(\S+))?(\r?)$",
    re.IGNORECASE | re.MULTILINE,
)


def split(text: str) -> tuple[str, str] | None:
    """The cluster's own value and our addition, if the text has the key."""
    line = _last_line(text)
    if line is None:
        return None
    _, value, _, added, _ = line.groups("")
    ends_with_ours = added and f",{value}".endswith(f",{added}")
    if not ends_with_ours:  # We added nothing, or somebody has edited the value since.
        return value, ""
    return value.removesuffix(added).removesuffix(","), added


def _last_line(text: str) -> re.Match[str] | None:
    """Of several SuspendExcNodes lines, Slurm takes the last."""
    lines = list(_LINE.finditer(text))
    return lines[-1] if lines else None


def can_be_edited(text: str) -> bool:
    """Not if the value is unusual, or its line, or the file's last, goes on in the next."""
    line = _last_line(text)
    if line is None:
        return not text.rstrip().endswith("\\")
    key, value, rest, _, _ = line.groups("")
    closed = key.endswith('"') == rest.startswith('"')
    return closed and "\\" not in value + rest.partition("#")[0]


def with_added(text: str, added: str) -> str:
    """The text with this as our addition. Without one, it is as it was before the first."""
    if not can_be_edited(text):
        return text
    own, _ = split(text) or ("", "")
    value = ",".join(filter(None, [own, added]))
    mark = MARK + added if added else ""
    last = _last_line(text)
    if last is None:
        ended = text if text.endswith("\n") else text + "\n"
        return f"{ended}SuspendExcNodes={value}{mark}\n" if added else text
    key, _, rest, _, ending = last.groups("")
    if not value and key == "SuspendExcNodes=" and not rest:
        return text[: last.start()] + text[last.end() + 1 :]
    return f"{text[: last.start()]}{key}{value}{rest}{mark}{ending}{text[last.end() :]}"


def where(texts: Mapping[Path, str]) -> Path | None:
    """The file whose key Slurm reads last; or else cloud.conf, or the first, which is the root."""

    def having(path: Path, within: tuple[Path, ...]) -> Iterator[Path]:
        if path in within:  # The includes form a loop.
            return
        for line in texts.get(path, "").splitlines():
            if included := INCLUDE.match(line):
                yield from having((root.parent / included[1]).resolve(), (*within, path))
            elif _LINE.match(line):
                yield path

    if not texts:
        return None
    root = next(iter(texts))
    cloud = [path for path in texts if path.name == "cloud.conf"]
    return [root, *cloud, *having(root, ())][-1]
