"""Tables and colour for people. Cells are never read as markup, since reasons are free text."""

import json
import os
import re
import shutil
import sys
import time
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.text import Text

from slurmsync.model.hostlists import abridge
from slurmsync.model.words import printable

Cell = str | Text
_NARROWEST = 28
OUTCOME_STYLES = {
    "done": "green",
    "failed": "red",
    "waiting": "yellow",
    "skipped": "yellow",
    "sending": "yellow",
}


def styled(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def say(text: str = "", style: str = "", indent: int = 0) -> None:
    for line in _wrapped(printable(text), _width() - indent if _has_edge() else 0):
        _print(Text(" " * indent + line, style))


def hosts(names: Iterable[str]) -> str:
    """For a cell."""
    return abridge(names, _width() * 3 // 10)


def table(headings: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    """Only the last column wraps. If it has little room, it goes below its row."""
    cells = [[styled(c) if isinstance(c, str) else c for c in row] for row in rows]
    cells.insert(0, [Text(heading, "bold") for heading in headings])
    *widths, last = (max(cell.cell_len for cell in column) for column in zip(*cells, strict=True))
    gap = 1 if last < _NARROWEST and sum(widths) + 2 * len(widths) + last > _width() else 2
    lead = sum(widths) + gap * len(widths)
    beside = _width() - lead >= min(last, _NARROWEST)
    indent = lead if beside else 2
    for number, (*first, final) in enumerate(cells):
        line = Text().join(
            c + " " * (w + gap - c.cell_len) for c, w in zip(first, widths, strict=True)
        )
        parts = _wrapped(final.plain, _width() - indent if _has_edge() else 0)
        _print(line + Text(parts.pop(0), final.style) if beside else line)
        for part in filter(None, parts) if number else ():
            _print(Text(" " * indent + part, final.style))
        if not number:
            _print(Text("─" * min(lead + last, _width())))


def _wrapped(text: str, width: int) -> list[str]:
    """At spaces, and within a hostlist after a comma. With no width, not at all."""
    lines = [""]
    for word in re.findall(r" *[^ ,]*,?", text):
        if width and lines[-1].strip() and len(lines[-1] + word) > width:
            lines.append(word.lstrip())
        else:
            lines[-1] += word
    return lines


def _has_edge() -> bool:
    """A pipe has none unless it is given one, since wrapped cells would defeat grep."""
    return sys.stdout.isatty() or "COLUMNS" in os.environ


def _width() -> int:
    return shutil.get_terminal_size().columns if _has_edge() else 200


def _print(line: Text) -> None:
    line.rstrip()
    Console(highlight=False).print(line, soft_wrap=True)


def heading(text: str) -> None:
    say()
    say(text, "bold")


def facts(pairs: Iterable[tuple[str, str]]) -> None:
    """A label and a value on each line."""
    for label, value in pairs:
        lines = _wrapped(printable(value), _width() - 10 if _has_edge() else 0)
        for number, line in enumerate(lines):
            _print(styled(f"{'' if number else label:<9} ", "bold") + line)


def short_time(moment: float) -> str:
    return time.strftime("%b %d %H:%M:%S", time.localtime(moment))


def clock_time(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))


def print_json(document: object) -> None:
    print(json.dumps(document))
