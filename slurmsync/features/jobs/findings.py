"""The jobs that will not come back by themselves."""

from collections.abc import Collection, Iterator, Mapping

from slurmsync.features.capacity.state import CapacityState
from slurmsync.features.jobs.incidents import OVERDUE, never_ran_again
from slurmsync.features.jobs.state import Incident, IncidentState
from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.fleet import Fleet
from slurmsync.model.grouping import group
from slurmsync.model.hostlists import abridge, expand
from slurmsync.model.job import JobDetails
from slurmsync.model.words import duration


def findings_of_jobs(
    before: Mapping[str, Incident],
    after: Mapping[str, Incident],
    rebooted: Collection[str],
    details: Mapping[str, JobDetails],
    capacity: CapacityState,
    fleet: Fleet,
) -> Iterator[Finding]:
    def is_late(incident: Incident) -> bool:
        if incident.ended or not never_ran_again(incident, fleet.now):
            return False
        nodesets = map(fleet.nodeset_name_of, expand(incident.lost_nodes))
        return not any(map(capacity.lacks_capacity, nodesets))  # That has a finding of its own.

    if late := tuple(job for job, incident in after.items() if is_late(incident)):
        text = f"jobs that lost a node have not run again in {duration(OVERDUE)}"
        yield Finding(FindingKind.JOBS, text, late)
    for news, jobs in group(
        after, lambda job: _news(before.get(job), after[job], job in rebooted)
    ).items():
        if news:
            text = f"{_which(after[jobs[0]], len(jobs))} {news}"
            # By its id, `scancel` would take the last task of an array for all of them.
            names = tuple(details[job].address if job in details else job for job in jobs)
            yield Finding(FindingKind.JOB_LOST, text, names, subject=f"{news} {fleet.now:.0f}")


def _news(before: Incident | None, after: Incident, had_a_reboot: bool) -> str:
    """Each is told by the one pass that learns it."""
    had_no_script = before is not None and before.has_lost_its_script
    if after.has_lost_its_script or had_no_script:
        told = "lost its batch host, so it is dead though Slurm says RUNNING; run `scancel JOBID`"
        return "" if had_no_script else told
    has_died = after.ended_without_running and after.state is IncidentState.FAILED
    if has_died and not (before and before.ended):
        return "died with a node, and will not run again"
    is_new = before is None or before.lost != after.lost
    if had_a_reboot and is_new:
        return "had a node reboot, and may be stuck; unless it has coped, `scontrol requeue JOBID`"
    return ""


def _which(first: Incident, number: int) -> str:
    if number > 1:
        return f"each of {number:,} jobs"
    return (
        f"job {first.job} of {first.user} ({abridge(expand(first.lost_nodes), 60)}: {first.cause})"
    )


def finding_of_held_jobs(jobs: tuple[str, ...]) -> list[Finding]:
    text = "Slurm holds jobs whose launch failed, as after a prolog error"
    return [Finding(FindingKind.JOB_HELD, text, jobs)] if jobs else []
