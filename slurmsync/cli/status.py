"""`slurmsync status`: the cluster at a glance, and whether slurmsync itself is well."""

from argparse import Namespace
from typing import Any

from slurmsync.cli.session import session
from slurmsync.cli.terminal import heading, print_json, relative, say, styled, table
from slurmsync.core import hostlists
from slurmsync.core.attention import needs_person
from slurmsync.core.census import CONDITIONS, census
from slurmsync.duties.context import Context
from slurmsync.duties.nodes.sync import decide
from slurmsync.duties.record import tell_once
from slurmsync.errors import Failure
from slurmsync.host import Host
from slurmsync.state import rows

_STYLES = {"up": "green", "recovering": "yellow", "resting": "yellow", "stuck": "red"}


def run(arguments: Namespace, host: Host) -> int:
    with session(arguments, host) as context:
        status = _gather(context)
    if arguments.json:
        print_json(status)
    else:
        _show(status, context.now())
    return 0 if status["healthy"] and not status["unread"] else 1


def _gather(context: Context) -> dict[str, Any]:
    nodesets, unread = {}, ""
    try:
        if context.metadata.role == "controller":
            situation, verdicts, _ = decide(context)
            nodesets = census(situation, verdicts)
            tell_once(context, "nodes", context.report.notices, complete=not context.report.errors)
    except Failure as failure:
        unread = str(failure)
    holds, problem = context.holds_file.read()
    beat, now = context.memory.heartbeat.get("last"), context.now()
    succeeded = beat.succeeded if beat else None
    return {
        "cluster": context.cluster.name,
        "healthy": succeeded is not None and now <= succeeded + context.settings.stale_after,
        "shadow": context.settings.shadow,
        "last_attempt": beat.attempted if beat else None,
        "last_success": succeeded,
        "last_errors": beat.problems if beat else (),
        "unread": unread,
        "errors": [*context.report.errors, *filter(None, [problem])],
        "nodesets": nodesets,
        "holds": [rows.encode(hold) for hold in holds.holds if hold.until > now and hold.owner],
        "needs_person": [rows.encode(finding) for finding in needs_person(context.memory)],
    }


def _show(status: dict[str, Any], now: float) -> None:
    succeeded, attempted = status["last_success"], status["last_attempt"]
    if succeeded:
        line = f"the last successful pass was {relative(succeeded, now)}"
    else:
        line = "no pass has succeeded" + (" (a shadow records none)" if status["shadow"] else "")
    if attempted != succeeded:
        line += f"; the last pass, {relative(attempted, now)}, failed"
    say(f"Cluster {status['cluster']}: {line}.", "green" if status["healthy"] else "red")
    for error in dict.fromkeys([*status["last_errors"], *status["errors"], status["unread"]]):
        if error:
            say(f"  {error}", "red")
    if status["nodesets"]:
        say()
        titles = [word.capitalize() for word in ("nodeset", "wanted", *CONDITIONS)]
        table(titles, ([name, *_cells(counts)] for name, counts in status["nodesets"].items()))
    if holds := status["holds"]:
        heading("Holds")
        lines = ([h["nodes"], h["owner"], relative(h["until"], now), h["why"]] for h in holds)
        table(["Nodes", "Owner", "Ends", "Why"], lines)
    heading("Needs a person" if status["needs_person"] else "Nothing needs a person.")
    for finding in status["needs_person"]:
        names = hostlists.abridge(finding["names"], 200)
        say(f"  {names}{': ' if names else ''}{finding['text']}", "yellow")


def _cells(counts: dict[str, int]) -> list[Any]:
    return [styled(f"{n:,}", _STYLES.get(key, "")) if n else "-" for key, n in counts.items()]
