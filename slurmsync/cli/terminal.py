"""Tables and colour for people. Cells are never read as markup, since reasons are free text."""

import json
import sys
import time
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from slurmsync.core.words import printable

Cell = str | Text
OUTCOME_STYLES = {
    "done": "green",
    "failed": "red",
    "waiting": "yellow",
    "skipped": "yellow",
    "sending": "yellow",
}


def styled(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def say(text: str = "", style: str = "") -> None:
    _console().print(styled(text, style), soft_wrap=True)


def table(headings: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for heading in headings:
        grid.add_column(heading, overflow="fold")
    for row in rows:
        grid.add_row(*(styled(cell) if isinstance(cell, str) else cell for cell in row))
    console = _console()
    with console.capture() as captured:
        console.print(grid)
    for line in captured.get().splitlines():
        print(line.rstrip())


def _console() -> Console:
    # A pipe has no width, and wrapped cells would defeat grep.
    return Console(highlight=False, width=None if sys.stdout.isatty() else 200)


def heading(text: str) -> None:
    say()
    say(text, "bold")


def facts(pairs: Iterable[tuple[str, str]]) -> None:
    """A label and a value on each line."""
    for label, value in pairs:
        _console().print(styled(f"{label:<9} ", "bold") + styled(value), soft_wrap=True)


def clock_time(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))


def print_json(document: object) -> None:
    print(json.dumps(document))
