"""`slurmsync history`: every action, with its evidence and outcome."""

import os
from argparse import Namespace
from collections.abc import Sequence
from itertools import groupby

from slurmsync.cli.common import names_in, open_session
from slurmsync.cli.terminal import OUTCOME_STYLES, Cell, clock_time, print_json, say, styled, table
from slurmsync.core.hostlists import abridge
from slurmsync.host import Host
from slurmsync.state.history import read_history
from slurmsync.state.lines import Line


def run(arguments: Namespace, host: Host) -> int:
    with open_session(arguments, host) as session:
        names = set(names_in(session, arguments.nodes)) if arguments.nodes else None
        since = session.readers.now() - arguments.since
        lines, begins, whole_since, problem = read_history(session.state.journal, names, since)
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


def show(lines: Sequence[Line], with_names: bool = True) -> None:
    def alike(line: Line) -> tuple[str, ...]:
        evidence = line.get("evidence", {})
        seen = ", ".join(evidence[key] for key in ("slurm", "machine") if key in evidence)
        why = line["why"] + (f" ({line['detail']})" if "detail" in line else "")
        return clock_time(line["time"]), line["action"], line["outcome"], seen, why

    rows: list[list[Cell]] = []
    for (time, action, outcome, seen, why), run in groupby(lines, alike):
        names = [abridge((line["name"] for line in run), 60)] if with_names else []
        shown = styled(outcome, OUTCOME_STYLES.get(outcome, ""))
        rows.append([time, action, *names, shown, seen, why])
    table(["Time", "Action", *(["On"] if with_names else []), "Outcome", "Seen", "Why"], rows)
    for line in lines:
        for row in str(line.get("diff", "")).splitlines():
            say(row, {"+": "green", "-": "red"}.get(row[:1], ""))
    for record, time in {
        line["record"]: line["time"] for line in lines if "record" in line
    }.items():
        kept = "" if os.path.exists(record) else " (no longer kept)"
        say(f"Record of {clock_time(time)}: {record}{kept}")
