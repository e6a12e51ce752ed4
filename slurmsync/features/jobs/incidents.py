"""What became of the jobs on a lost node: one incident per job, across all its nodes."""

from collections.abc import Iterable, Mapping

from slurmsync.features.jobs.state import Incident, IncidentState
from slurmsync.model import hostlists
from slurmsync.model.job import ENDED, Job

OVERDUE = 3600  # A job that has waited this long to run again is pointed out.
_AT_RISK = ("RUNNING", "CONFIGURING", "SUSPENDED", "STOPPED")
_ENDINGS = {"COMPLETED": IncidentState.FINISHED, "CANCELLED": IncidentState.CANCELLED}


def at_risk(jobs: Iterable[Job], nodes: set[str]) -> tuple[Job, ...]:
    running = (job for job in jobs if job.state in _AT_RISK)
    return tuple(job for job in running if not nodes.isdisjoint(hostlists.expand(job.nodes)))


def strike(
    jobs: Iterable[Job], lost: Mapping[str, str], known: Mapping[str, Incident], now: float
) -> dict[str, Incident]:
    """The incidents of the jobs that were on these nodes. `lost` gives each node's cause."""
    struck = {}
    for job in jobs:
        if hit := [name for name in hostlists.expand(job.nodes) if name in lost]:
            incident = _with_this_run(known.get(job.id), job, now)
            lost_nodes = hostlists.compress([*hostlists.expand(incident.lost_nodes), *hit])
            struck[job.id] = incident._replace(
                nodes=job.nodes, lost_nodes=lost_nodes, cause=lost[hit[0]]
            )
    return struck


def _with_this_run(earlier: Incident | None, job: Job, now: float) -> Incident:
    """A run that loses a second node is lost only once."""
    began = job.started or now
    if earlier and earlier.state is IncidentState.RECOVERING and earlier.run_started == began:
        return earlier
    incident = earlier or Incident(job.id, job.user, now, now)
    hours = len(hostlists.expand(job.nodes)) * max(0, now - began) / 3600
    return incident._replace(
        state=IncidentState.RECOVERING,
        lost=now,
        run_started=began,
        node_hours_lost=incident.node_hours_lost + hours,
    )


def follow(incident: Incident, job: Job | None, now: float) -> Incident:
    if job is None:
        # Slurm forgets a job minutes after its end, so passes were missed and the end is unknown.
        is_waiting = incident.state is IncidentState.RECOVERING
        state = IncidentState.FAILED if is_waiting else incident.state
        return incident._replace(state=state, ended=now, slurm_state="FORGOTTEN")
    has_run = job.state == "RUNNING" or (job.state in ENDED and bool(job.nodes))
    if incident.state is IncidentState.RECOVERING and has_run:
        incident = _after_a_run(incident, job)
    if job.state in ENDED:
        never = incident.state is IncidentState.RECOVERING
        ending = _ENDINGS.get(job.state, IncidentState.FAILED)
        incident = incident._replace(state=ending, ended=now, ended_without_running=never)
    return incident._replace(slurm_state=job.state)


def _after_a_run(incident: Incident, job: Job) -> Incident:
    if job.started and job.started > incident.run_started and job.state != "CANCELLED":
        waited = max(0, job.started - incident.lost)
        return incident._replace(
            state=IncidentState.RECOVERED,
            recoveries=incident.recoveries + 1,
            seconds_to_run_again=incident.seconds_to_run_again + waited,
        )
    if job.state in ("RUNNING", "COMPLETED"):  # Submitted with --no-kill, it ran on.
        return incident._replace(state=IncidentState.RECOVERED)
    return incident


def never_ran_again(incident: Incident, now: float) -> bool:
    overdue = incident.state is IncidentState.RECOVERING and now >= incident.lost + OVERDUE
    return overdue or incident.ended_without_running
