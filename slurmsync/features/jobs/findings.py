"""The jobs that will not come back by themselves."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from slurmsync.features.capacity.state import CapacityState
from slurmsync.features.jobs.incidents import OVERDUE, never_ran_again
from slurmsync.features.jobs.state import Incident, IncidentState
from slurmsync.model.finding import THE_JOB, Finding, FindingKind
from slurmsync.model.fleet import Fleet
from slurmsync.model.grouping import group
from slurmsync.model.hostlists import abridge, expand
from slurmsync.model.job import JobDetails
from slurmsync.model.words import duration

# These words are in the findings' ids. `_TOLD` has those for people.
_IS_DEAD = "lost its batch host, so it is dead though Slurm says RUNNING; run `scancel JOBID`"
_HAS_DIED = "died with a node, and will not run again"
_MAY_BE_STUCK = "had a node reboot, and may be stuck; unless it has coped, `scontrol requeue JOBID`"
_TOLD = {
    _IS_DEAD: "lost the node that ran its batch script{where}. Slurm still shows it as RUNNING, "
    "but it does no work. To free its nodes, run `scancel JOBID`",
    _HAS_DIED: "failed when it lost a node{where}. Slurm will not run it again",
    _MAY_BE_STUCK: "had a node reboot under it{where}. It may be stuck. "
    "If it makes no progress, run `scontrol requeue JOBID`",
}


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
        text = f"{THE_JOB} lost a node over {duration(OVERDUE)} ago, and has not run again"
        yield Finding(FindingKind.JOBS, text, late)
    for news, jobs in group(
        after, lambda job: _news(before.get(job), after[job], job in rebooted)
    ).items():
        if news:
            text = _text_of(news, [after[job] for job in jobs])
            # By its id, `scancel` would take the last task of an array for all of them.
            names = tuple(details[job].address if job in details else job for job in jobs)
            yield Finding(FindingKind.JOB_LOST, text, names, subject=f"{news} {fleet.now:.0f}")


def _news(before: Incident | None, after: Incident, had_a_reboot: bool) -> str:
    """Each is told by the one pass that learns it."""
    had_no_script = before is not None and before.has_lost_its_script
    if after.has_lost_its_script or had_no_script:
        return "" if had_no_script else _IS_DEAD
    has_died = after.ended_without_running and after.state is IncidentState.FAILED
    if has_died and not (before and before.ended):
        return _HAS_DIED
    is_new = before is None or before.lost != after.lost
    if had_a_reboot and is_new:
        return _MAY_BE_STUCK
    return ""


def _text_of(news: str, incidents: Sequence[Incident]) -> str:
    first, *others = incidents
    if others:
        return f"{THE_JOB} {_TOLD[news].format(where='')}"
    where = f" ({abridge(expand(first.lost_nodes), 60)}: {first.cause})"
    return f"{THE_JOB} of user {first.user} {_TOLD[news].format(where=where)}"


def finding_of_held_jobs(jobs: tuple[str, ...]) -> list[Finding]:
    text = (
        f"{THE_JOB} failed to launch, as after a prolog error. Slurm holds it until somebody "
        "releases it"
    )
    return [Finding(FindingKind.JOB_HELD, text, jobs)] if jobs else []
