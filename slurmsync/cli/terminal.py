"""Tables and colour for people. Cells are never read as markup, since reasons are free text."""

import json
import os
import re
import shutil
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple, TextIO

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from slurmsync.model.hostlists import abridge
from slurmsync.model.words import printable


class Styled(NamedTuple):
    text: str
    style: str = ""


Cell = str | Styled
_NARROWEST = 28
OUTCOME_STYLES = {
    "done": "green",
    "failed": "red",
    "waiting": "yellow",
    "skipped": "yellow",
    "sending": "yellow",
}


def styled(text: str, style: str = "") -> Styled:
    return Styled(printable(text), style)


def say(text: str = "", style: str = "", indent: int = 0, widest: int = 0) -> None:
    """With `widest`, the text is wrapped in a pipe too."""
    lines = _wrapped(printable(text), _room_after(indent, widest))
    _print([Styled(" " * indent + line, style)] for line in lines)


def say_item(text: str, style: str = "", indent: int = 2, widest: int = 0) -> None:
    """One item of a list. Its further lines are indented more, so that the next item stands out."""
    first, *others = _wrapped(printable(text), _room_after(indent + 2, widest))
    lines = [" " * indent + first, *(" " * (indent + 2) + line for line in others)]
    _print([Styled(line, style)] for line in lines)


def say_the_rest(number: int, command: str) -> None:
    """Ends a list that was cut short."""
    if number > 0:
        say(f"And {number:,} more, which `{command}` lists.", indent=2)


def hosts(names: Iterable[str]) -> str:
    """A hostlist that is short enough for a table's cell."""
    first, *others = list(names) or [""]
    return abridge([first, *others], _width() * 3 // 10) if others else first


def table(headings: Sequence[str], rows: Iterable[Sequence[Cell]], widest: int = 0) -> None:
    """Only the last column wraps. If that column has little room, it goes below its row.

    rich.table can neither move a column below its row nor wrap a hostlist at its commas.
    """
    header = [Styled(title, "bold") for title in headings]
    body, width = list(rows), _width(widest)
    widths, last_width = _column_widths([header, *body], width)
    fits_beside = width - sum(widths) >= min(last_width, _NARROWEST)
    indent = sum(widths) if fits_beside else 2
    room = _room_after(indent, widest)

    def lines_of(row: Sequence[Cell]) -> Iterator[list[Styled]]:
        *leading, last = map(_as_styled, row)
        first_line = [_padded(cell, size) for cell, size in zip(leading, widths, strict=True)]
        parts = _wrapped(last.text, room)
        if fits_beside:
            first_line.append(Styled(parts.pop(0), last.style))
        yield first_line
        yield from ([Styled(" " * indent + part, last.style)] for part in parts if part)

    _print([next(lines_of(header)), [Styled("─" * min(sum(widths) + last_width, width))]])
    _print(chain.from_iterable(map(lines_of, body)))


def _as_styled(cell: Cell) -> Styled:
    return styled(cell) if isinstance(cell, str) else cell


def _padded(cell: Styled, width: int) -> Styled:
    return Styled(cell.text + " " * (width - _length(cell.text)), cell.style)


def _length(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)


def _column_widths(rows: Sequence[Sequence[Cell]], width: int) -> tuple[list[int], int]:
    """The widths of the leading columns, each with the gap after it, and that of the last."""
    columns = (set(column) for column in zip(*rows, strict=True))
    *widths, last = (max(_length(_as_styled(cell).text) for cell in cells) for cells in columns)
    overflows = sum(widths) + 2 * len(widths) + last > width
    gap = 1 if overflows and last < _NARROWEST else 2
    return [each + gap for each in widths], last


def _wrapped(text: str, width: int) -> list[str]:
    """At spaces, and within a hostlist after a comma. With no width, not at all."""
    if not width or len(text) <= width:
        return [text]
    lines = [""]
    for word in re.findall(r" *[^ ,]*,?", text):
        if lines[-1].strip() and len(lines[-1] + word) > width:
            lines.append(word.lstrip())
        else:
            lines[-1] += word
    return lines


def _room_after(indent: int, widest: int = 0) -> int:
    """The width to wrap at, or 0 for no wrapping."""
    return _width(widest) - indent if widest or _has_width() else 0


def _has_width() -> bool:
    """A pipe has no width unless COLUMNS is set, since wrapped cells would defeat grep."""
    return sys.stdout.isatty() or "COLUMNS" in os.environ


def _width(widest: int = 0) -> int:
    width = shutil.get_terminal_size().columns if _has_width() else 200
    return min(width, widest or width)


def _print(lines: Iterable[Sequence[Styled]]) -> None:
    """rich is slow for many thousand lines, so it is only asked for each style's codes."""
    for line in lines:
        *leading, last = line
        parts = [*leading, Styled(last.text.rstrip(), last.style)]
        print("".join(map(_coloured, parts)).rstrip())


def _coloured(part: Styled) -> str:
    if not (part.style and part.text):
        return part.text
    before, after = _codes(part.style, sys.stdout)
    return before + part.text + after


@lru_cache(maxsize=16)
def _codes(style: str, output: TextIO) -> tuple[str, str]:
    """What switches the style on and off. In a pipe that is nothing, and NO_COLOR is honoured."""
    console = Console(file=output, highlight=False)
    with console.capture() as captured:
        console.print(Text("|", style), end="")
    before, _, after = captured.get().partition("|")
    return before, after


def heading(text: str) -> None:
    say()
    say(text, "bold")


def facts(pairs: Iterable[tuple[str, str]]) -> None:
    """A label and a value on each line."""
    for label, value in pairs:
        lines = _wrapped(printable(value), _room_after(10))
        for number, line in enumerate(lines):
            margin = label if number == 0 else ""
            _print([[styled(f"{margin:<9} ", "bold"), Styled(line)]])


def short_time(moment: float) -> str:
    return time.strftime("%b %d %H:%M:%S", time.localtime(moment))


def time_of_day(moment: float) -> str:
    return time.strftime("%H:%M", time.localtime(moment))


def clock_time(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))


def print_json(document: object) -> None:
    print(json.dumps(document))
