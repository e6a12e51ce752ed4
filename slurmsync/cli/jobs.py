"""`slurmsync jobs`: the jobs that lost a node, and what became of them."""

from argparse import Namespace
from collections import Counter
from typing import Any

from slurmsync.cli import for_users, job_stories, kept_nodes
from slurmsync.cli.common import open_session
from slurmsync.cli.job_names import with_addresses
from slurmsync.cli.terminal import print_json, say, short_time, styled, table
from slurmsync.engine.incidents import read_incidents
from slurmsync.engine.session import Session
from slurmsync.errors import Failure
from slurmsync.features.jobs import incidents
from slurmsync.features.jobs.state import Incident, IncidentState
from slurmsync.host import Host
from slurmsync.model.finding import FindingKind
from slurmsync.model.hostlists import abridge, compress, expand
from slurmsync.model.words import count, duration
from slurmsync.state import rows

_STYLES = {"recovering": "yellow", "recovered": "green", "finished": "green", "failed": "red"}


def run(arguments: Namespace, host: Host) -> int:
    if for_users.is_ordinary(arguments, host):
        return for_users.jobs(arguments, host)
    with open_session(arguments, host) as session:
        now = session.readers.now()
        known = read_incidents(session)
        stories = _stories(session, arguments, any(each.job == arguments.job for each in known))
        found = _chosen(known, stories, arguments, now)
        jobs = with_addresses(session, [_as_json(each, now) for each in found])
        waiting = [each.job for each in found if _is_waiting(each)]
        kept = kept_nodes.read(session.readers.slurm, waiting)
    totals, errors = _totals(found, now), list(session.report.errors)
    if arguments.json:
        print_json(
            {"jobs": jobs, "totals": totals, "stories": stories, "kept": kept, "errors": errors}
        )
    else:
        _show_all(jobs, totals, stories, arguments)
        kept_nodes.show(kept, now)
        for error in errors:
            say(error, "red")
    is_unknown = arguments.job and not (jobs or stories)
    return 1 if is_unknown or not session.report.ok else 0


def _stories(session: Session, arguments: Namespace, is_on_record: bool) -> list[dict[str, Any]]:
    """What Slurm itself says of the job or the user that was asked about."""
    try:
        if arguments.job or arguments.user:
            return job_stories.gather(
                session.readers.slurm, arguments.job, arguments.user, is_on_record
            )
    except Failure as failure:
        session.report.error(FindingKind.SLURM, f"Slurm could not be asked about jobs: {failure}")
    return []


def _chosen(
    known: list[Incident], stories: list[dict[str, Any]], arguments: Namespace, now: float
) -> list[Incident]:
    of_the_user = [each for each in known if arguments.user in (None, each.user)]
    if arguments.job:
        ids = {arguments.job, *(story["id"] for story in stories)}
        return [each for each in of_the_user if each.job in ids]
    return list(filter(None, (_since(each, now - arguments.since) for each in of_the_user)))


def _is_waiting(incident: Incident) -> bool:
    return incident.state is IncidentState.RECOVERING and not incident.ended


def _since(incident: Incident, start: float) -> Incident | None:
    """With only its losses from then on. A job that still waits is shown however old that is."""
    losses = [each for each in incident.all_losses if each.at >= start]
    if not losses and _is_waiting(incident):
        losses = list(incident.all_losses[-1:])
    if not losses or len(losses) == len(incident.all_losses):
        return incident if losses else None
    waits = [each.ran_again - each.at for each in losses if each.ran_again]
    return incident._replace(
        losses=tuple(losses),
        lost_nodes=compress(name for each in losses for name in expand(each.lost_nodes)),
        recoveries=len(waits),
        seconds_to_run_again=sum(waits),
        node_hours_lost=sum(each.node_hours for each in losses),
    )


def _as_json(incident: Incident, now: float) -> dict[str, Any]:
    row: dict[str, Any] = rows.encode(incident._replace(losses=incident.all_losses))
    for encoded, loss in zip(row["losses"], incident.all_losses, strict=True):
        encoded["waited"] = max(0, min(incident.end_of_wait(loss), now) - loss.at)
    return row | {"never_ran_again": incidents.never_ran_again(incident, now)}


def _totals(found: list[Incident], now: float) -> dict[str, Any]:
    recoveries = sum(each.recoveries for each in found)
    waited = sum(each.seconds_to_run_again for each in found)
    return {
        "jobs": len(found),
        "states": Counter(each.state.value for each in found),
        "recoveries": recoveries,
        "mean_seconds_to_run_again": waited / recoveries if recoveries else None,
        "node_hours_lost": sum(each.node_hours_lost for each in found),
        "never_ran_again": sum(incidents.never_ran_again(each, now) for each in found),
    }


def _show_all(
    jobs: list[dict[str, Any]],
    totals: dict[str, Any],
    stories: list[dict[str, Any]],
    arguments: Namespace,
) -> None:
    job_stories.show(stories)
    if jobs and stories:
        say()
    if jobs or not (arguments.job or stories):
        _show(jobs, totals, arguments.since)
    elif not stories:
        say(job_stories.nothing(arguments.job, arguments.user))


def _show(jobs: list[dict[str, Any]], totals: dict[str, Any], since: float) -> None:
    if not jobs:
        say(f"No job has lost a node in the last {duration(since)}.")
        return
    headings = ["Job", "User", "Lost a node", "State", "Waited", "Node-hours lost", "Cause"]
    table(headings, (_row(job, loss) for job in jobs for loss in job["losses"]))
    states = ", ".join(f"{number:,} {state}" for state, number in totals["states"].items())
    mean = totals["mean_seconds_to_run_again"]
    say()
    say(
        f"{count(len(jobs), 'job')}: {states}. {totals['node_hours_lost']:,.1f} node-hours lost."
        + (f" Running again took {duration(mean)} on average." if mean is not None else "")
    )
    never = [job["address"] for job in jobs if job["never_ran_again"]]
    if never:
        say(f"Never ran again: {', '.join(never)}", "red")


def _row(job: dict[str, Any], loss: dict[str, Any]) -> list[Any]:
    state = job["state"] if loss is job["losses"][-1] else IncidentState.RECOVERED.value
    return [
        job["address"],
        job["user"],
        short_time(loss["at"]),
        styled(state, _STYLES.get(state, "")),
        duration(loss["waited"]) if loss["waited"] or loss["ran_again"] else "-",
        f"{loss['node_hours']:,.1f}",
        f"{abridge(expand(loss['lost_nodes']), 60)}: {loss['cause']}",
    ]
