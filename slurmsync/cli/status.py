"""`slurmsync status`: the cluster at a glance, and whether slurmsync itself is well."""

from argparse import Namespace
from collections.abc import Mapping, Sequence
from typing import Any

from slurmsync.cli import for_users
from slurmsync.cli.common import open_session
from slurmsync.cli.hands_off import as_json, in_force
from slurmsync.cli.tables import show_findings, show_last_pass, show_nodesets
from slurmsync.cli.terminal import heading, hosts, print_json, say, table
from slurmsync.engine.nodes import read as nodes
from slurmsync.engine.notifications import follow
from slurmsync.engine.reconcile import Reconciliation
from slurmsync.engine.session import Session
from slurmsync.errors import Failure
from slurmsync.features.health.view import count_nodes, static_nodes_out
from slurmsync.features.replace import view as fleet
from slurmsync.host import Host
from slurmsync.model import hostlists
from slurmsync.model.finding import Severity
from slurmsync.model.hold import ALL
from slurmsync.model.memory import Duty
from slurmsync.model.situation import Situation
from slurmsync.model.words import duration, relative
from slurmsync.notify import findings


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


def _gather(session: Session) -> dict[str, Any]:
    nodesets, replacing, out, unread, standby = {}, {}, [], "", False
    try:
        if session.readers.metadata.role == "controller":
            found = Reconciliation(session).run({Duty.NODES: nodes.read})
            situation, unread = Situation(found.seen, found.decision.memory), found.unread
            nodesets = {} if unread else count_nodes(situation, found.decision.verdicts)
            out, replacing = (
                static_nodes_out(situation),
                {} if unread else fleet.replacing(situation),
            )
            standby = session.readers.is_standby
    except Failure as failure:
        unread = str(failure)
    holds = in_force(session)
    # A look at the nodes cannot show that what the passes meet as they act is over.
    seen_now = findings.standing(follow(session, {None, *Duty} - {Duty.NODES})[0])
    told = [findings.as_json(key, row) for key, row in seen_now.items()]
    beat, now = session.memory.heartbeat.get("last"), session.readers.now()
    succeeded = beat.succeeded if beat else None
    return {
        "cluster": session.readers.cluster.name,
        "healthy": succeeded is not None and now <= succeeded + session.settings.stale_after,
        "running": beat is not None and now <= beat.attempted + session.settings.stale_after,
        "shadow": session.settings.shadow,
        "standby": standby,
        "last_attempt": beat.attempted if beat else None,
        "last_success": succeeded,
        "last_errors": beat.problems if beat else (),
        "unread": unread,
        "errors": [error for error in session.report.errors if not (unread and unread in error)],
        "nodesets": nodesets,
        "out": out,
        "replacing": replacing,
        "waste": fleet.waste(session.memory, session.settings),
        "holds": [as_json(hold) for hold in holds.holds if hold.owner],
        "paused": holds.pause and as_json(holds.pause),
        "needs_person": [each for each in told if each["severity"] != Severity.INFO],
        "findings": told,
    }


def _show(status: dict[str, Any], now: float) -> None:
    show_last_pass(status, now)
    if status["standby"]:
        say("This controller stands by. Only the passes of the one in charge count.", "yellow")
    if status["shadow"]:
        alive = status["running"]
        how = "only watches; the original is in charge" if alive else "is dead, and proves nothing"
        say(f"slurmsync is a shadow here. It {how}.", "yellow" if alive else "red")
    if pause := status["paused"]:
        end = (
            f"ends {relative(pause['until'], now)}"
            if (pause["until"] or 0) > now
            else "`slurmsync unpause` ends it"
        )
        since = relative(pause["since"], now)
        say(
            f"Paused {since} by {pause['owner']}: {pause['why']}. Nothing is changed; {end}.",
            "yellow",
        )
    told = " ".join(each["text"] for each in status["findings"])
    for error in dict.fromkeys([*status["last_errors"], *status["errors"], status["unread"]]):
        if error not in told:
            say(error, "red", indent=2)
    show_nodesets(status["nodesets"])
    if status["out"]:
        heading("Static nodes that are out")
        ages = (
            (row, duration(now - row["since"]) if row["since"] else "?") for row in status["out"]
        )
        table(
            ["Nodes", "For", "Reason"],
            ([hosts(r["names"]), age, r["reason"]] for r, age in ages),
        )
    if holds := status["holds"]:
        heading("Holds")
        lines = ([_held(h["nodes"]), h["owner"], _end_of(h, now), h["why"]] for h in holds)
        table(["Nodes", "Owner", "Ends", "Why"], lines)
    _show_replacing(status["replacing"])
    _show_waste(status["waste"])
    show_findings(status["findings"], now)
    if not (status["needs_person"] or status["last_errors"] or status["unread"]):
        heading("Nothing needs a person.")


def _show_replacing(nodesets: Mapping[str, dict[str, Any]]) -> None:
    rows = [
        [name, *(f"{each[key] or 0:,}" for key in ("outdated", "done", "waiting")), state]
        for name, each in nodesets.items()
        if (state := fleet.state_of(each)) or each["outdated"]
    ]
    if rows:
        heading("Replacing")
        table(["Nodeset", "Outdated", "Done", "Waiting", "State"], rows)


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
