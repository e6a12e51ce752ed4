"""`slurmsync jobs`: the jobs that lost a node, and what became of them."""

from argparse import Namespace
from collections import Counter
from contextlib import suppress
from typing import Any

from slurmsync.cli.common import open_session
from slurmsync.cli.terminal import clock_time, print_json, say, styled, table
from slurmsync.core.model.memory import Incident
from slurmsync.core.recovery import incidents
from slurmsync.core.words import count, duration
from slurmsync.engine.session import Session
from slurmsync.errors import Failure
from slurmsync.host import Host
from slurmsync.state import rows

_STYLES = {"recovering": "yellow", "recovered": "green", "finished": "green", "failed": "red"}


def run(arguments: Namespace, host: Host) -> int:
    with open_session(arguments, host) as session:
        now = session.readers.now()
        found = [
            each
            for each in _incidents(session)
            if each.lost >= now - arguments.since or not each.ended
        ]
    jobs = [rows.encode(i) | {"never_ran_again": incidents.never_ran_again(i, now)} for i in found]
    recoveries = sum(each.recoveries for each in found)
    waited = sum(each.seconds_to_run_again for each in found)
    totals = {
        "jobs": len(found),
        "states": Counter(each.state.value for each in found),
        "recoveries": recoveries,
        "mean_seconds_to_run_again": waited / recoveries if recoveries else None,
        "node_hours_lost": sum(each.node_hours_lost for each in found),
        "never_ran_again": sum(job["never_ran_again"] for job in jobs),
    }
    if arguments.json:
        print_json({"jobs": jobs, "totals": totals, "errors": [*session.report.errors]})
    else:
        _show(jobs, totals, arguments.since)
        for error in session.report.errors:
            say(error, "red")
    return 0 if session.report.ok else 1


def _incidents(session: Session) -> list[Incident]:
    now, live = session.readers.now(), list(session.memory.incidents.values())
    try:
        if live:
            jobs = session.readers.slurm.jobs()
            live = [i if i.ended else incidents.follow(i, jobs.get(i.job), now) for i in live]
    except Failure as failure:
        session.report.error(f"these are as of the last pass, because {failure}")
    ended = []
    for record in session.state.ended_incidents.read():
        with suppress(ValueError):
            ended.append(rows.decode(record, Incident))
    # A pass that was killed between its two files leaves an incident in both.
    return sorted({(i.job, i.began): i for i in [*live, *ended]}.values(), key=lambda i: i.began)


def _show(jobs: list[dict[str, Any]], totals: dict[str, Any], since: float) -> None:
    if not jobs:
        say(f"No job has lost a node in the last {duration(since)}.")
        return
    headings = [
        "Job",
        "User",
        "Lost",
        "State",
        "Nodes",
        "Recoveries",
        "Waited",
        "Node-hours",
        "Cause",
    ]
    table(headings, map(_row, jobs))
    states = ", ".join(f"{number:,} {state}" for state, number in totals["states"].items())
    mean = totals["mean_seconds_to_run_again"]
    say()
    say(
        f"{count(len(jobs), 'job')}: {states}. {totals['node_hours_lost']:,.1f} node-hours lost."
        + (f" Running again took {duration(mean)} on average." if mean is not None else "")
    )
    if never := [job["job"] for job in jobs if job["never_ran_again"]]:
        say(f"Never ran again: {', '.join(never)}", "red")


def _row(job: dict[str, Any]) -> list[Any]:
    return [
        job["job"],
        job["user"],
        clock_time(job["lost"]),
        styled(job["state"], _STYLES.get(job["state"], "")),
        job["nodes"],
        str(job["recoveries"]),
        duration(job["seconds_to_run_again"]) if job["recoveries"] else "-",
        f"{job['node_hours_lost']:,.1f}",
        f"{job['lost_nodes']}: {job['cause']}",
    ]
