"""`slurmsync status`: the cluster at a glance, and whether slurmsync itself is well."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any, NamedTuple

from slurmsync.cli import for_users, kept_nodes, status_text
from slurmsync.cli.common import open_session
from slurmsync.cli.hands_off import as_json, in_force
from slurmsync.cli.terminal import print_json
from slurmsync.engine.features import DUTIES, NODES
from slurmsync.engine.notifications import follow_findings
from slurmsync.engine.reconcile import Reconciliation
from slurmsync.engine.session import Session
from slurmsync.errors import Failure
from slurmsync.features.health.state import HealthState, WasteState
from slurmsync.features.health.view import static_nodes_out, waste_rows
from slurmsync.features.jobs.state import JobsState
from slurmsync.gate.state import Timing
from slurmsync.host import Host
from slurmsync.model.finding import Severity
from slurmsync.notify import findings


def run(arguments: Namespace, host: Host) -> int:
    if for_users.is_ordinary(arguments, host):
        return for_users.status(arguments, host)
    with open_session(arguments, host) as session:
        status = _gather(session)
    if arguments.json:
        print_json(status)
    else:
        status_text.show(status, session.readers.now())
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
    interrupted = session.memory.of(JobsState).incidents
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
        "kept": kept_nodes.read(session.readers.slurm, interrupted),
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
