"""`slurmsync history`: every action, with its evidence and outcome."""

from argparse import Namespace
from collections.abc import Collection, Sequence
from itertools import groupby
from typing import Any

from slurmsync.cli.session import names_in, session
from slurmsync.cli.terminal import OUTCOME_STYLES, Cell, clock_time, print_json, say, styled, table
from slurmsync.core import hostlists
from slurmsync.core.holds import ALL
from slurmsync.duties.context import Context
from slurmsync.host import Host

Record = dict[str, Any]


def run(arguments: Namespace, host: Host) -> int:
    with session(arguments, host) as context:
        names = set(names_in(context, arguments.nodes)) if arguments.nodes else None
        records = records_of(context, names, context.now() - arguments.since)
    if arguments.json:
        print_json({"history": records})
    elif records:
        show(records)
    else:
        say("The journal has nothing in that time; --since looks further back.")
    return 0


def records_of(context: Context, names: Collection[str] | None, since: float) -> list[Record]:
    return [
        record
        for record in context.journal.read()
        if {"time", "name", "action", "outcome", "why"} <= record.keys()
        and record["time"] >= since
        and (names is None or record["name"] in names or record["name"] == ALL)
    ]


def show(records: Sequence[Record], with_names: bool = True) -> None:
    def alike(record: Record) -> tuple[str, ...]:
        evidence = record.get("evidence", {})
        seen = ", ".join(evidence[key] for key in ("slurm", "machine") if key in evidence)
        why = record["why"] + (f" ({record['detail']})" if "detail" in record else "")
        return clock_time(record["time"]), record["action"], record["outcome"], seen, why

    rows: list[list[Cell]] = []
    for (time, action, outcome, seen, why), run in groupby(records, alike):
        names = [hostlists.abridge((record["name"] for record in run), 60)] if with_names else []
        rows.append(
            [time, action, *names, styled(outcome, OUTCOME_STYLES.get(outcome, "")), seen, why]
        )
    table(["Time", "Action", *(["On"] if with_names else []), "Outcome", "Seen", "Why"], rows)
