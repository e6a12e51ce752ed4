"""`slurmsync status`: the cluster at a glance, and whether slurmsync itself is well."""

from argparse import Namespace
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from slurmsync.cli import for_users
from slurmsync.cli.common import open_session
from slurmsync.cli.hands_off import as_json, in_force
from slurmsync.cli.tables import show_findings, show_last_pass, show_nodesets
from slurmsync.cli.terminal import heading, hosts, print_json, say, table
from slurmsync.engine.features import DUTIES, NODES
from slurmsync.engine.notifications import follow_findings
from slurmsync.engine.reconcile import Reconciliation
from slurmsync.engine.session import Session
from slurmsync.errors import Failure
from slurmsync.features.health.state import HealthState, WasteState
from slurmsync.features.health.view import static_nodes_out, waste_rows
from slurmsync.features.replace.view import state_of
from slurmsync.gate.state import Timing
from slurmsync.host import Host
from slurmsync.model import hostlists
from slurmsync.model.finding import Severity
from slurmsync.model.hold import ALL, NEVER
from slurmsync.model.words import count, duration, relative
from slurmsync.notify import findings

_MOST_JOBS = 10


def run(arguments: Namespace, host: Host) -> int:
    if for_users.is_ordinary(arguments, host):
        return for_users.status(arguments, host)
    with open_session(arguments, host) as session:
        status = _gather(session)
    if arguments.json:
        print_json(status)
    else:
        _show(status, session.readers.now())
    return 0 if status["healthy"] and not status["unread"] else 1


class _Nodes(NamedTuple):
    """What a look at the cluster has shown."""

    out: Sequence[dict[str, Any]] = ()
    unread: str = ""  # Why it has shown nothing.
    standby: bool = False


def _look(session: Session) -> _Nodes:
    nodes = _Nodes()
    try:
        if session.readers.metadata.role == "controller":
            found = Reconciliation(session).run(features=())
            if not found.unread:
                found.count()
            nodes = _Nodes(
                static_nodes_out(found.known.state(HealthState), found.known.fleet()), found.unread
            )
            nodes = nodes._replace(standby=session.readers.is_standby)
    except Failure as failure:
        return nodes._replace(unread=str(failure))
    return nodes


def _gather(session: Session) -> dict[str, Any]:
    nodes, report = _look(session), session.report
    holds = in_force(session)
    # A look at the nodes cannot show that what the passes meet as they act is over.
    rows, _ = follow_findings(session, left_out={None, *DUTIES} - {NODES})
    told = [findings.as_json(key, row) for key, row in findings.standing(rows).items()]
    last = _last_pass(session)
    return {
        "cluster": session.readers.cluster.name,
        "healthy": last["healthy"],
        "running": last["running"],
        "shadow": session.settings.shadow,
        "standby": nodes.standby,
        **last,
        "unread": nodes.unread,
        "errors": [each for each in report.errors if not (nodes.unread and nodes.unread in each)],
        "nodesets": report.nodesets,
        "out": nodes.out,
        "replacing": report.replacing,
        "waste": waste_rows(session.memory.of(WasteState), session.settings),
        "holds": [as_json(hold) for hold in holds.holds if hold.owner],
        "paused": holds.pause and as_json(holds.pause),
        "needs_person": [each for each in told if each["severity"] != Severity.INFO],
        "findings": told,
    }


def _last_pass(session: Session) -> dict[str, Any]:
    def is_recent(moment: float | None) -> bool:
        return moment is not None and now <= moment + session.settings.stale_after

    beat, now = session.memory.of(Timing).last_pass, session.readers.now()
    attempted, succeeded, problems = beat or (None, None, ())
    return {
        "healthy": is_recent(succeeded),
        "running": is_recent(attempted),
        "last_attempt": attempted,
        "last_success": succeeded,
        "last_errors": problems,
    }


def _show(status: dict[str, Any], now: float) -> None:
    show_last_pass(status, now)
    _show_role(status)
    if status["paused"]:
        _show_pause(status["paused"], now)
    _show_errors(status)
    show_nodesets(status["nodesets"])
    _show_nodes_out(status["out"], now)
    _show_holds(status["holds"], now)
    _show_replacing(status["replacing"])
    _show_jobs_of_rolls(status["replacing"], now)
    _show_waste(status["waste"])
    show_findings(status["findings"], now)
    if not (status["needs_person"] or status["last_errors"] or status["unread"]):
        out = sum(len(row["names"]) for row in status["out"])
        heading(
            f"{count(out, 'static node')} cannot take jobs now."
            if out
            else "Nothing needs a person."
        )


def _show_role(status: Mapping[str, Any]) -> None:
    if status["standby"]:
        say("This controller stands by. Only the passes of the one in charge count.", "yellow")
    if status["shadow"] and status["running"]:
        say("slurmsync is a shadow here. It only watches; the original is in charge.", "yellow")
    elif status["shadow"]:
        say("slurmsync is a shadow here. It is dead, and proves nothing.", "red")


def _show_pause(pause: Mapping[str, Any], now: float) -> None:
    ends_by_itself = (pause["until"] or 0) > now
    end = (
        f"ends {relative(pause['until'], now)}" if ends_by_itself else "`slurmsync unpause` ends it"
    )
    who = f"Paused {relative(pause['since'], now)} by {pause['owner']}"
    say(f"{who}: {pause['why']}. Only holds are kept up; {end}.", "yellow")


def _show_errors(status: Mapping[str, Any]) -> None:
    in_findings = " ".join(each["text"] for each in status["findings"])
    for error in dict.fromkeys([*status["last_errors"], *status["errors"], status["unread"]]):
        if error not in in_findings:
            say(error, "red", indent=2)


def _show_nodes_out(rows: Sequence[Mapping[str, Any]], now: float) -> None:
    def cells(row: Mapping[str, Any]) -> list[str]:
        age = duration(now - row["since"])
        return [hosts(row["names"]), age, "; ".join(filter(None, [row["reason"], row["remedy"]]))]

    if rows:
        heading("Static nodes that are out")
        table(["Nodes", "For", "Reason"], map(cells, rows))


def _show_holds(holds: Sequence[Mapping[str, Any]], now: float) -> None:
    if holds:
        heading("Holds")
        rows = ([_held(h["nodes"]), h["owner"], _end_of(h, now), h["why"]] for h in holds)
        table(["Nodes", "Owner", "Ends", "Why"], rows)


def _show_replacing(nodesets: Mapping[str, dict[str, Any]]) -> None:
    rows = [
        [name, *(f"{each[key] or 0:,}" for key in ("outdated", "done", "waiting")), state]
        for name, each in nodesets.items()
        if (state := state_of(each)) or each["outdated"]
    ]
    if rows:
        heading("Replacing")
        table(["Nodeset", "Outdated", "Done", "Waiting", "State"], rows)


def _show_jobs_of_rolls(nodesets: Mapping[str, dict[str, Any]], now: float) -> None:
    def cells(job: Mapping[str, Any]) -> list[str]:
        ends = relative(job["ends"], now) if job["ends"] else "unknown"
        return [
            job["id"],
            job["user"],
            hosts(job["names"]),
            "yes" if job["drained"] else "not yet",
            ends,
        ]

    jobs = [job for each in nodesets.values() for job in each["jobs"] or ()]
    if not jobs:
        return
    jobs.sort(key=lambda job: (not job["drained"], job["ends"] or NEVER))
    heading("Jobs that replacing waits for")
    table(["Job", "User", "Nodes", "Drained", "Ends at the latest"], map(cells, jobs[:_MOST_JOBS]))
    if more := jobs[_MOST_JOBS:]:
        say(f"And {len(more):,} more, which `slurmsync status --json` lists.", indent=2)


def _show_waste(waste: Sequence[dict[str, Any]]) -> None:
    def cells(row: dict[str, Any]) -> list[str]:
        figures = [f"{row['vms']:,}" if row["vms"] else "-", f"{row['hours']:,.1f}"]
        money = (f"{row[key]:,.2f}" if row[key] else "-" for key in ("cost_per_hour", "cost"))
        return [row["nodeset"] or "-", row["cause"], *figures, *(money if priced else ())]

    priced = any(row["cost"] is not None for row in waste)
    if shown := [row for row in waste if row["vms"] or row["hours"] >= 0.05]:
        heading("Waste")
        money = ["Cost an hour", "Cost so far"] if priced else []
        table(["Nodeset", "Cause", "VMs now", "Hours so far", *money], map(cells, shown))


def _end_of(hold: Mapping[str, Any], now: float) -> str:
    return relative(hold["until"], now) if hold["until"] else "at release"


def _held(nodes: str) -> str:
    return nodes if nodes == ALL else hosts(hostlists.expand(nodes))
