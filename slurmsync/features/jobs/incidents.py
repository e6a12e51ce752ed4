"""What became of the jobs on a lost node: one incident per job, across all its nodes."""

from collections.abc import Iterable, Mapping

from slurmsync.model import hostlists
from slurmsync.model.job import ENDED, Job
from slurmsync.model.memory import Incident, IncidentState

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
        nodes = hostlists.expand(job.nodes)
        if not (hit := [name for name in nodes if name in lost]):
            continue
        incident = known.get(job.id) or Incident(job.id, job.user, now, now)
        began = job.started or now
        already = job.id in known and incident.state is IncidentState.RECOVERING
        already = already and incident.run_started == began
        struck[job.id] = incident._replace(
            state=IncidentState.RECOVERING,
            nodes=job.nodes,
            lost_nodes=hostlists.compress([*hostlists.expand(incident.lost_nodes), *hit]),
            cause=lost[hit[0]],
            lost=incident.lost if already else now,
            run_started=began,
            node_hours_lost=incident.node_hours_lost
            + (0 if already else len(nodes) * max(0, now - began) / 3600),
        )
    return struck


def follow(incident: Incident, job: Job | None, now: float) -> Incident:
    if job is None:
        # Slurm forgets a job minutes after its end, so passes were missed and the end is unknown.
        state = (
            IncidentState.FAILED if incident.state is IncidentState.RECOVERING else incident.state
        )
        return incident._replace(state=state, ended=now, slurm_state="FORGOTTEN")
    has_run = job.state == "RUNNING" or (job.state in ENDED and bool(job.nodes))
    if incident.state is IncidentState.RECOVERING and has_run:
        if job.started and job.started > incident.run_started and job.state != "CANCELLED":
            incident = incident._replace(
                state=IncidentState.RECOVERED,
                recoveries=incident.recoveries + 1,
                seconds_to_run_again=incident.seconds_to_run_again
                + max(0, job.started - incident.lost),
            )
        elif job.state in ("RUNNING", "COMPLETED"):  # Submitted with --no-kill, it ran on.
            incident = incident._replace(state=IncidentState.RECOVERED)
    if job.state in ENDED:
        never = incident.state is IncidentState.RECOVERING
        ending = _ENDINGS.get(job.state, IncidentState.FAILED)
        incident = incident._replace(state=ending, ended=now, ended_without_running=never)
    return incident._replace(slurm_state=job.state)


def never_ran_again(incident: Incident, now: float) -> bool:
    overdue = incident.state is IncidentState.RECOVERING and now >= incident.lost + OVERDUE
    return overdue or incident.ended_without_running
