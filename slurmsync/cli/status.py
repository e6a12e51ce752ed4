"""`slurmsync status`: the cluster at a glance, and whether slurmsync itself is well."""

from argparse import Namespace
from typing import Any

from slurmsync.cli.common import open_session
from slurmsync.cli.hands_off import as_json, in_force
from slurmsync.cli.terminal import heading, print_json, say, styled, table
from slurmsync.core import hostlists
from slurmsync.core.hostlists import abridge
from slurmsync.core.model.memory import Duty
from slurmsync.core.model.situation import Situation
from slurmsync.core.views.counts import CONDITIONS, count_nodes, static_nodes_out
from slurmsync.core.views.needs_person import needs_person
from slurmsync.core.words import duration, relative
from slurmsync.duties import nodes
from slurmsync.engine.reconcile import Reconciliation
from slurmsync.engine.session import Session
from slurmsync.errors import Failure
from slurmsync.host import Host
from slurmsync.state import rows

_STYLES = {"up": "green", "recovering": "yellow", "resting": "yellow", "stuck": "red"}


def run(arguments: Namespace, host: Host) -> int:
    with open_session(arguments, host) as session:
        status = _gather(session)
    if arguments.json:
        print_json(status)
    else:
        _show(status, session.readers.now())
    return 0 if status["healthy"] and not status["unread"] else 1


def _gather(session: Session) -> dict[str, Any]:
    nodesets, out, unread = {}, [], ""
    try:
        if session.readers.metadata.role == "controller":
            found = Reconciliation(session).run({Duty.NODES: nodes.read})
            situation, unread = Situation(found.seen, found.decision.memory), found.unread
            nodesets = {} if unread else count_nodes(situation, found.decision.verdicts)
            out = static_nodes_out(situation)
    except Failure as failure:
        unread = str(failure)
    holds = in_force(session)
    beat, now = session.memory.heartbeat.get("last"), session.readers.now()
    succeeded = beat.succeeded if beat else None
    return {
        "cluster": session.readers.cluster.name,
        "healthy": succeeded is not None and now <= succeeded + session.settings.stale_after,
        "running": beat is not None and now <= beat.attempted + session.settings.stale_after,
        "shadow": session.settings.shadow,
        "last_attempt": beat.attempted if beat else None,
        "last_success": succeeded,
        "last_errors": beat.problems if beat else (),
        "unread": unread,
        "errors": [error for error in session.report.errors if not (unread and unread in error)],
        "nodesets": nodesets,
        "out": out,
        "holds": [as_json(hold) for hold in holds.holds if hold.owner],
        "paused": holds.pause and as_json(holds.pause),
        "needs_person": [rows.encode(finding) for finding in needs_person(session.memory)],
    }


def _show(status: dict[str, Any], now: float) -> None:
    succeeded, attempted = status["last_success"], status["last_attempt"]
    if succeeded:
        line = f"the last successful pass was {relative(succeeded, now)}"
    else:
        line = "no pass has succeeded"
    if attempted != succeeded:
        line += f"; the last pass, {relative(attempted, now)}, failed"
    say(f"Cluster {status['cluster']}: {line}.", "green" if status["healthy"] else "red")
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
    for error in dict.fromkeys([*status["last_errors"], *status["errors"], status["unread"]]):
        if error:
            say(f"  {error}", "red")
    if status["nodesets"]:
        say()
        titles = [word.capitalize() for word in ("nodeset", "wanted", *CONDITIONS)]
        table(titles, ([name, *_cells(counts)] for name, counts in status["nodesets"].items()))
    if status["out"]:
        heading("Static nodes that are out")
        ages = (
            (row, duration(now - row["since"]) if row["since"] else "?") for row in status["out"]
        )
        table(
            ["Nodes", "For", "Reason"],
            ([abridge(r["names"], 60), age, r["reason"]] for r, age in ages),
        )
    if holds := status["holds"]:
        heading("Holds")
        lines = ([h["nodes"], h["owner"], relative(h["until"], now), h["why"]] for h in holds)
        table(["Nodes", "Owner", "Ends", "Why"], lines)
    if status["needs_person"] or not (status["last_errors"] or status["unread"]):
        heading("Needs a person" if status["needs_person"] else "Nothing needs a person.")
    for finding in status["needs_person"]:
        names = hostlists.abridge(finding["names"], 200)
        say(f"  {names}{': ' if names else ''}{finding['text']}", "yellow")


def _cells(counts: dict[str, int]) -> list[Any]:
    return [styled(f"{n:,}", _STYLES.get(key, "")) if n else "-" for key, n in counts.items()]
