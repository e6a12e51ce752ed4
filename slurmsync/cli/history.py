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
from slurmsync.model.step import Action, group
from slurmsync.model.words import duration
from slurmsync.notify.findings import Turn
from slurmsync.state.history import read_history
from slurmsync.state.lines import Line

_FEW = 50  # With more lines, each VM's age would keep them from sharing rows.
NOTED = ["hold", "release", "pause", "unpause", "expire", "release_brake", "retry"]
NOTED += ["replace", "cancel_replace"]


def run(arguments: Namespace, host: Host) -> int:
    with open_session(arguments, host) as session:
        names = set(names_in(session, arguments.nodes)) if arguments.nodes else None
        now = session.readers.now()
        since = _time_of(arguments.since, now)
        until = inf if arguments.until is None else _time_of(arguments.until, now, whole_day=True)
        actions = _actions(arguments.action or [])
        lines, begins, whole_since, problem = read_history(session.state.journal, names, since)
    lines = [
        each
        for each in lines
        if each["time"] <= until and (not actions or each["action"] in actions)
    ]
    if arguments.json:
        errors = [problem] if problem else []
        print_json(
            {"history": lines, "begins": begins, "whole_since": whole_since, "errors": errors}
        )
        return 0
    if lines:
        show(lines)
    else:
        say("The journal has nothing in that time; --since looks further back.")
    if begins:
        rest = (
            f" Before {clock_time(whole_since)} it has only what mattered most."
            if whole_since
            else ""
        )
        say(f"The journal begins at {clock_time(begins)}.{rest}")
    if problem:
        say(problem, "yellow")
    return 0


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
    joined, requests = [], dict[tuple[str, str], Line]()
    for line in map(dict, lines):
        request = requests.pop((line["action"], line["name"]), None)
        if request and line["outcome"] in ("done", "failed", "skipped", "refused_again"):
            took = f"after {duration(line['time'] - request['time'])}"
            request.update(
                outcome=line["outcome"], detail=", ".join(filter(None, [took, line.get("detail")]))
            )
            continue
        if line["outcome"] == "requested":
            requests[line["action"], line["name"]] = line
        joined.append(line)
    return joined


def show(lines: Sequence[Line], with_names: bool = True) -> None:
    def alike(line: Line) -> tuple[Any, ...]:
        why = line["why"] + (f" ({line['detail']})" if "detail" in line else "")
        removed = [line.get("evidence", {}).get(key) for key in ("machine_type", "age")]
        why += " [{}, {} old]".format(*removed) if all(removed) and len(lines) < _FEW else ""
        return short_time(line["time"]), line["action"], line.get("severity", line["outcome"]), why

    rows: list[list[Cell]] = []
    for (when, action, outcome, why), same in group(_joined(lines), alike).items():
        names = [hosts(line["name"] for line in same)] if with_names else []
        rows.append([when, action, *names, styled(outcome, OUTCOME_STYLES.get(outcome, "")), why])
    table(["Time", "Action", *(["On"] if with_names else []), "Outcome", "Why"], rows)
    for line in lines:
        for row in str(line.get("diff", "")).splitlines():
            say(row, {"+": "green", "-": "red"}.get(row[:1], ""))
    for record, when in {
        line["record"]: line["time"] for line in lines if "record" in line
    }.items():
        kept = "" if os.path.exists(record) else " (no longer kept)"
        say(f"Record of {clock_time(when)}: {record}{kept}")
