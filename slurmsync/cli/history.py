"""`slurmsync history`: every action, with its evidence and outcome."""

import os
from argparse import Namespace
from collections.abc import Sequence
from datetime import date, datetime, time
from math import inf
from typing import Any

from slurmsync.cli.common import names_in, open_session
from slurmsync.cli.terminal import (
    OUTCOME_STYLES,
    Cell,
    clock_time,
    hosts,
    print_json,
    say,
    short_time,
    styled,
    table,
)
from slurmsync.config.settings import did_you_mean
from slurmsync.errors import UsageError
from slurmsync.host import Host
from slurmsync.model.action import Action
from slurmsync.model.grouping import group
from slurmsync.model.words import duration
from slurmsync.notify.findings import Turn
from slurmsync.state.history import History, read_history
from slurmsync.state.lines import Line

_FEW = 50  # With more lines, each VM's age would keep them from sharing rows.
NOTED = [
    "hold",
    "release",
    "pause",
    "unpause",
    "expire",
    "release_brake",
    "retry",
    "replace",
    "cancel_replace",
]
_ENDS_A_REQUEST = ("done", "failed", "skipped", "refused_again")
_DIFF_STYLES = {"+": "green", "-": "red"}


def run(arguments: Namespace, host: Host) -> int:
    with open_session(arguments, host) as session:
        names = set(names_in(session, arguments.nodes)) if arguments.nodes else None
        now = session.readers.now()
        since = _time_of(arguments.since, now)
        until = inf if arguments.until is None else _time_of(arguments.until, now, whole_day=True)
        actions = _actions(arguments.action or [])
        history = read_history(session.state.journal, names, since)
    lines = [line for line in history.lines if line["time"] <= until]
    if actions:
        lines = [line for line in lines if line["action"] in actions]
    history = history._replace(lines=lines)
    if arguments.json:
        print_json(_as_json(history))
    else:
        _show_history(history)
    return 0


def _as_json(history: History) -> dict[str, Any]:
    return {
        "history": history.lines,
        "begins": history.begins,
        "whole_since": history.whole_since,
        "errors": [history.problem] if history.problem else [],
    }


def _show_history(history: History) -> None:
    if history.lines:
        show(history.lines)
    else:
        say("The journal has nothing in that time; --since looks further back.")
    if history.begins:
        extent = f"The journal begins at {clock_time(history.begins)}."
        if history.whole_since:
            extent += f" Before {clock_time(history.whole_since)} it has only what mattered most."
        say(extent)
    if history.problem:
        say(history.problem, "yellow")


def _time_of(moment: float | date, now: float, whole_day: bool = False) -> float:
    if isinstance(moment, datetime):
        return moment.timestamp()
    if isinstance(moment, date):
        return datetime.combine(moment, time.max if whole_day else time.min).timestamp()
    return now - moment


def _actions(words: Sequence[str]) -> set[str]:
    asked = {action for word in words for action in word.split(",")}
    known = [*(each.value for each in (*Action, *Turn)), *NOTED]
    for action in asked.difference(known):
        raise UsageError(f"there is no action {action!r}{did_you_mean(action, known)}")
    return asked


def _joined(lines: Sequence[Line]) -> list[Line]:
    """A request stands where it was sent, with the outcome that a later pass has learned."""
    joined = []
    requests: dict[tuple[str, str], Line] = {}
    for line in map(dict, lines):
        request = requests.pop((line["action"], line["name"]), None)
        if request and line["outcome"] in _ENDS_A_REQUEST:
            request["outcome"] = line["outcome"]
            request["detail"] = f"after {duration(line['time'] - request['time'])}"
            if line.get("detail"):
                request["detail"] += f", {line['detail']}"
            continue
        if line["outcome"] == "requested":
            requests[line["action"], line["name"]] = line
        joined.append(line)
    return joined


def show(lines: Sequence[Line], with_names: bool = True) -> None:
    _show_table(lines, with_names)
    _show_diffs(lines)
    _show_records(lines)


def _show_table(lines: Sequence[Line], with_names: bool) -> None:
    """Lines that differ only in their node share a row."""

    def cells(line: Line) -> tuple[Any, ...]:
        outcome = line.get("severity", line["outcome"])
        why = _why(line, with_vm=len(lines) < _FEW)
        return short_time(line["time"]), line["action"], outcome, why

    rows: list[list[Cell]] = []
    for (when, action, outcome, why), same in group(_joined(lines), cells).items():
        names = [hosts(line["name"] for line in same)] if with_names else []
        rows.append([when, action, *names, styled(outcome, OUTCOME_STYLES.get(outcome, "")), why])
    name_heading = ["On"] if with_names else []
    table(["Time", "Action", *name_heading, "Outcome", "Why"], rows)


def _why(line: Line, with_vm: bool) -> str:
    why: str = line["why"]
    if "detail" in line:
        why += f" ({line['detail']})"
    evidence = line.get("evidence", {})
    if with_vm and evidence.get("machine_type") and evidence.get("age"):
        why += f" [{evidence['machine_type']}, {evidence['age']} old]"
    return why


def _show_diffs(lines: Sequence[Line]) -> None:
    for line in lines:
        for row in str(line.get("diff", "")).splitlines():
            say(row, _DIFF_STYLES.get(row[:1], ""))


def _show_records(lines: Sequence[Line]) -> None:
    times = {line["record"]: line["time"] for line in lines if "record" in line}
    for record, when in times.items():
        remark = "" if os.path.exists(record) else " (no longer kept)"
        say(f"Record of {clock_time(when)}: {record}{remark}")
