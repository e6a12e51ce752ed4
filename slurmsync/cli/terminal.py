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
    for line in _wrapped(printable(text), _room_after(indent)):
        _print(Text(" " * indent + line, style))


def hosts(names: Iterable[str]) -> str:
    """A hostlist that is short enough for a table's cell."""
    return abridge(names, _width() * 3 // 10)


def table(headings: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    """Only the last column wraps. If that column has little room, it goes below its row.

    rich.table can neither move a column below its row nor wrap a hostlist at its commas.
    """
    header = [Text(title, "bold") for title in headings]
    body = [[_as_text(cell) for cell in row] for row in rows]
    widths, last_width = _column_widths([header, *body])
    fits_beside = _width() - sum(widths) >= min(last_width, _NARROWEST)

    _print(_lines_of_row(header, widths, fits_beside)[0])
    _print(Text("─" * min(sum(widths) + last_width, _width())))
    for row in body:
        for line in _lines_of_row(row, widths, fits_beside):
            _print(line)


def _as_text(cell: Cell) -> Text:
    return styled(cell) if isinstance(cell, str) else cell


def _column_widths(rows: Sequence[Sequence[Text]]) -> tuple[list[int], int]:
    """The widths of the leading columns, each with the gap after it, and that of the last."""
    *widths, last = (max(cell.cell_len for cell in column) for column in zip(*rows, strict=True))
    overflows = sum(widths) + 2 * len(widths) + last > _width()
    gap = 1 if overflows and last < _NARROWEST else 2
    return [width + gap for width in widths], last


def _lines_of_row(row: Sequence[Text], widths: Sequence[int], fits_beside: bool) -> list[Text]:
    *leading, last = row
    first_line = Text().join(
        cell + " " * (width - cell.cell_len) for cell, width in zip(leading, widths, strict=True)
    )
    indent = sum(widths) if fits_beside else 2
    parts = _wrapped(last.plain, _room_after(indent))
    if fits_beside:
        first_line += Text(parts.pop(0), last.style)
    return [first_line, *(Text(" " * indent + part, last.style) for part in parts if part)]


def _wrapped(text: str, width: int) -> list[str]:
    """At spaces, and within a hostlist after a comma. With no width, not at all."""
    lines = [""]
    for word in re.findall(r" *[^ ,]*,?", text):
        if width and lines[-1].strip() and len(lines[-1] + word) > width:
            lines.append(word.lstrip())
        else:
            lines[-1] += word
    return lines


def _room_after(indent: int) -> int:
    """The width to wrap at, or 0 for no wrapping."""
    return _width() - indent if _has_width() else 0


def _has_width() -> bool:
    """A pipe has no width unless COLUMNS is set, since wrapped cells would defeat grep."""
    return sys.stdout.isatty() or "COLUMNS" in os.environ


def _width() -> int:
    return shutil.get_terminal_size().columns if _has_width() else 200


def _print(line: Text) -> None:
    line.rstrip()
    Console(highlight=False).print(line, soft_wrap=True)


def heading(text: str) -> None:
    say()
    say(text, "bold")


def facts(pairs: Iterable[tuple[str, str]]) -> None:
    """A label and a value on each line."""
    for label, value in pairs:
        lines = _wrapped(printable(value), _room_after(10))
        for number, line in enumerate(lines):
            margin = label if number == 0 else ""
            _print(styled(f"{margin:<9} ", "bold") + line)


def short_time(moment: float) -> str:
    return time.strftime("%b %d %H:%M:%S", time.localtime(moment))


def clock_time(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))


def print_json(document: object) -> None:
    print(json.dumps(document))
