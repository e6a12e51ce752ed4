"""`slurmsync report`: a period's availability and outages, and what they have cost."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from typing import Any

from slurmsync.cli import report_text
from slurmsync.cli.common import open_session
from slurmsync.cli.job_names import with_addresses
from slurmsync.cli.periods import period_of
from slurmsync.cli.terminal import clock_time, print_json
from slurmsync.engine.incidents import read_incidents
from slurmsync.engine.outages import read_outlines
from slurmsync.engine.session import Session
from slurmsync.errors import Failure, UsageError
from slurmsync.features.health.state import HealthState
from slurmsync.features.jobs.state import Incident
from slurmsync.features.report.figures import figures
from slurmsync.features.report.hours import Period
from slurmsync.gate.state import Timing
from slurmsync.host import Host

ASSUMPTIONS = (
    "Availability is the share of time in which no failure kept a node from taking jobs. Planned "
    "time is left out. A powered-down dynamic node counts as available, even during a stockout.",
    "Jobs are taken to have no checkpoints, so an interrupted run loses all its work.",
    "A drained node counts as lost once its jobs have ended, and a hung node once Slurm notices. "
    "No node-hour is counted twice, or outside the period.",
    "The times to heal and to run again are of the outages and waits that ended in the period, "
    "including any part before it.",
    "Money is the lost hours at today's price_per_hour, whether or not Google billed them.",
)


def run(arguments: Namespace, host: Host) -> int:
    with open_session(arguments, host) as session:
        report = gather(session, _period(arguments, session.readers.now()))
    if arguments.json:
        print_json(report)
    else:
        report_text.show(report)
    return 1 if report["errors"] else 0


def _period(arguments: Namespace, now: float) -> Period:
    since, until = period_of(arguments, now)
    if since >= now:
        raise UsageError(f"--since ({clock_time(since)}) is not in the past")
    if until - since < 1:
        raise UsageError("--since and --until are the same time; give an earlier --since")
    return Period(since, min(until, now))


def gather(session: Session, period: Period) -> dict[str, Any]:
    cluster = session.readers.cluster
    outages = read_outlines(session, session.memory.of(HealthState), period.since)
    incidents = read_incidents(session)
    gpus, gpu_errors = _gpus(session)
    oldest_open = outages[0].began if outages else None
    records = {
        "outages": session.state.ended_outages.first_day() or oldest_open,
        "jobs": _jobs_whole_since(session, incidents),
    }
    counted = figures(period, outages, incidents, cluster, session.settings, gpus)
    return {
        "cluster": cluster.name,
        "since": period.since,
        "until": period.until,
        **counted,
        "jobs": with_addresses(session, counted["jobs"]),
        "records_since": records,
        "caveats": list(_caveats(session, period, records)),
        "assumptions": ASSUMPTIONS,
        "errors": [*gpu_errors, *session.report.errors],
    }


def _gpus(session: Session) -> tuple[dict[str, int] | None, list[str]]:
    """By node, or else why they are not known."""
    try:
        return {name: each.gpus for name, each in session.readers.slurm.resources().items()}, []
    except Failure as failure:
        return None, [f"GPU-hours are missing, because Slurm could not be read: {failure}"]


def _jobs_whole_since(session: Session, incidents: Sequence[Incident]) -> float | None:
    """None while the first file has room, since no incident has been dropped then."""
    _, older_file, _ = session.state.ended_incidents.paths
    if not older_file.exists():
        return None
    return min((each.ended for each in incidents if each.ended), default=None)


def _caveats(session: Session, period: Period, records: dict[str, float | None]) -> Iterator[str]:
    """Where the records do not cover the period."""
    if session.settings.shadow:
        yield "In shadow mode slurmsync keeps no record of outages that have ended."
    if records["outages"] is None:
        yield "No outage is on record at all. Time before slurmsync ran counts as available."
    elif records["outages"] > period.since:
        yield (
            f"Outages are on record only from {report_text.minute(records['outages'])}. "
            "The time before that counts as available."
        )
    if records["jobs"] and records["jobs"] > period.since:
        yield (
            f"Jobs that ended before {report_text.minute(records['jobs'])} may be missing. "
            "A larger journal_megabytes keeps more."
        )
    last_look = session.memory.of(Timing).last_look
    if last_look and last_look + session.settings.stale_after < period.until:
        yield (
            f"No pass has seen the nodes since {report_text.minute(last_look)}. "
            "They are counted as they were then; see `slurmsync status`."
        )
