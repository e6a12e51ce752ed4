"""`slurmsync history`: every action, with its evidence and outcome."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence

from slurmsync.cli.common import names_in, open_session
from slurmsync.cli.periods import period_of
from slurmsync.cli.terminal import (
    OUTCOME_STYLES,
    Cell,
    Styled,
    clock_time,
    heading,
    hosts,
    say,
    short_time,
    styled,
    table,
)
from slurmsync.config.settings import did_you_mean
from slurmsync.errors import UsageError
from slurmsync.host import Host
from slurmsync.model.action import Action
from slurmsync.model.finding import Severity
from slurmsync.model.hold import ALL
from slurmsync.model.step import Outcome
from slurmsync.model.words import count, duration
from slurmsync.notify import commands
from slurmsync.notify.findings import Turn
from slurmsync.notify.sentences import sentence
from slurmsync.state.history import Entry, Event, History, as_line, event_of, read_history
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
_ACTIONS = {action.value: action for action in Action}
_OUTCOMES = {outcome.value: outcome for outcome in Outcome}
_SEVERITY_STYLES = {"critical": "red", "warning": "yellow"}
_DIFF_STYLES = {"+": "green", "-": "red"}


def run(arguments: Namespace, host: Host) -> int:
    with open_session(arguments, host) as session:
        names = set(names_in(session, arguments.nodes)) if arguments.nodes else None
        since, until = period_of(arguments, session.readers.now())
        actions = _actions(arguments.action or [])
        history = read_history(session.state.journal, names, since, whole_lines=arguments.json)

    def is_asked_for(event: Event) -> bool:
        return event.time <= until and (event.action in actions or not actions)

    history = history._replace(entries=[each for each in history.entries if is_asked_for(each[1])])
    if arguments.json:
        _print_as_json(history)
    else:
        _show_history(history, arguments)
    return 0


def _print_as_json(history: History) -> None:
    """Line by line, so that the whole document is never in memory."""
    sys.stdout.write('{"history": [')
    for number, entry in enumerate(history.entries):
        sys.stdout.write((", " if number else "") + json.dumps(as_line(entry)))
    rest = {
        "begins": history.begins,
        "whole_since": history.whole_since,
        "errors": [history.problem] if history.problem else [],
    }
    print("], " + json.dumps(rest).removeprefix("{"))


def _show_history(history: History, arguments: Namespace) -> None:
    entries = history.entries
    if entries:
        _show_entries(entries, with_names=True)
    else:
        say("Nothing is on record for that time. To look further back, add `--since 7d`.")
    if arguments.diff:
        _show_diffs(entries)
    else:
        _offer_diffs(entries)
    if arguments.records:
        _show_records(entries)
    if history.begins:
        extent = f"The history begins at {clock_time(history.begins)}."
        if history.whole_since:
            extent += f" Before {clock_time(history.whole_since)} it has only what mattered most."
        say(extent)
    if history.problem:
        say(history.problem, "yellow")


def _actions(words: Sequence[str]) -> set[str]:
    asked = {action for word in words for action in word.split(",")}
    known = [*(each.value for each in (*Action, *Turn)), *NOTED]
    for action in asked.difference(known):
        raise UsageError(f"there is no action {action!r}{did_you_mean(action, known)}")
    return asked


def _joined(entries: Sequence[Entry]) -> list[Entry]:
    """A request stands where it was sent, with the outcome that a later pass has learned."""
    joined: list[Entry] = []
    requests: dict[tuple[str, str], int] = {}  # Where each stands.
    for entry in entries:
        name, event = entry
        place = requests.pop((event.action, name), None)
        if place is not None and event.outcome in _ENDS_A_REQUEST:
            joined[place] = (name, _answered(joined[place][1], event))
            continue
        if event.outcome == "requested":
            requests[event.action, name] = len(joined)
        joined.append(entry)
    return joined


def _answered(request: Event, answer: Event) -> Event:
    verb = "confirmed" if answer.outcome == "done" else "result seen"
    detail = f"{verb} {duration(answer.time - request.time)} later"
    if answer.detail:
        detail += f", {answer.detail}"
    return request._replace(outcome=answer.outcome, detail=detail)


def show(lines: Sequence[Line], with_names: bool = True) -> None:
    _show_entries([(line["name"], event_of(line)) for line in lines], with_names)


def _show_entries(entries: Sequence[Entry], with_names: bool) -> None:
    table(["Time", "Action", "What happened"], _rows(entries, with_names))


def _rows(entries: Sequence[Entry], with_names: bool) -> Iterator[tuple[Cell, ...]]:
    """Entries that differ only in their node share a row."""
    names_by_row: dict[Event, list[str]] = {}
    for name, event in _joined(entries):
        vm = event.vm if len(entries) < _FEW else ""
        row = event._replace(time=int(event.time), vm=vm, record="", diff="", source=b"")
        names_by_row.setdefault(row, []).append(name)
    for event, names in names_by_row.items():
        yield short_time(event.time), event.action, _in_words(event, names, with_names)


def _in_words(event: Event, names: list[str], with_names: bool) -> Styled:
    action, outcome = _ACTIONS.get(event.action), _OUTCOMES.get(event.outcome)
    if action and outcome:
        text = sentence(action, outcome, hosts(names), event.why, event.detail)
        style = "" if outcome is Outcome.DONE else OUTCOME_STYLES.get(event.outcome, "")
        return styled(f"{text} [{event.vm}]" if event.vm else text, style)
    named = names if with_names and names != [ALL] else []
    if event.action == Turn.CLOSE.value:
        return styled(f"No longer a problem: {commands.with_names(event.why, named)}", "green")
    if event.severity:
        is_routine = event.severity == Severity.INFO
        label = "Note" if is_routine else event.severity.capitalize()
        text = f"{label}: {commands.with_names(event.why, named)}"
        return styled(text, _SEVERITY_STYLES.get(event.severity, ""))
    return styled(f"{hosts(named)}: {event.why}" if named else event.why)


def _offer_diffs(entries: Sequence[Entry]) -> None:
    changes = sum(bool(event.diff) for _, event in entries)
    if changes:
        say(f"To see the lines of {count(changes, 'changed file')}, add `--diff`.")


def _show_diffs(entries: Sequence[Entry]) -> None:
    for name, event in entries:
        if event.diff:
            heading(f"{name}, changed at {clock_time(event.time)}")
        for row in event.diff.splitlines():
            say(row, _DIFF_STYLES.get(row[:1], ""))


def _show_records(entries: Sequence[Entry]) -> None:
    times = {event.record: event.time for _, event in entries if event.record}
    for record, when in times.items():
        remark = "" if os.path.exists(record) else " (no longer kept)"
        say(f"Record of {clock_time(when)}: {record}{remark}")
