"""What became of the jobs on a lost node: one incident per job, across all its nodes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from slurmsync.features.jobs.runs import Hit
from slurmsync.features.jobs.state import Incident, IncidentState, JobLoss
from slurmsync.model import hostlists
from slurmsync.model.job import ENDED, Job

OVERDUE = 3600  # A job that has waited this long to run again is pointed out.
_MOST_LOSSES = 100
_AT_RISK = ("RUNNING", "CONFIGURING", "SUSPENDED", "STOPPED")
_ENDINGS = {"COMPLETED": IncidentState.FINISHED, "CANCELLED": IncidentState.CANCELLED}


def at_risk(jobs: Iterable[Job], nodes: set[str]) -> tuple[Job, ...]:
    running = (job for job in jobs if job.state in _AT_RISK)
    return tuple(job for job in running if not nodes.isdisjoint(hostlists.expand(job.nodes)))


def hit_by_our_downs(jobs: Iterable[Job], lost: Mapping[str, str], now: float) -> Iterator[Hit]:
    """`lost` gives each node's cause."""
    for job in jobs:
        if names := tuple(name for name in hostlists.expand(job.nodes) if name in lost):
            yield Hit(job, names, lost[names[0]], now)


def strike(earlier: Incident | None, hit: Hit) -> Incident:
    """A run that loses a second node before it starts again is lost only once."""
    job, began = hit.job, hit.job.started or hit.at
    incident = earlier or Incident(job.id, job.user, hit.at, hit.at)
    losses = list(incident.all_losses)
    last = losses[-1] if losses and incident.run_started == began else None
    known = set(hostlists.expand(last.lost_nodes)) if last else set()
    if last and not last.ran_on:
        losses[-1] = last._replace(lost_nodes=hostlists.compress(known.union(hit.nodes)))
        return _with_losses(incident, losses)
    if last and known.issuperset(hit.nodes):
        if hit.runs_on:
            return incident
        losses.pop()  # The run has not outlived that loss after all.
    hours = 0 if hit.runs_on else _node_hours(job.nodes, hit.at - began)
    loss = JobLoss(hit.at, hostlists.compress(hit.nodes), job.nodes, hit.cause, hours, hit.runs_on)
    incident = incident._replace(
        state=IncidentState.RECOVERED if hit.runs_on else IncidentState.RECOVERING,
        lost=hit.at,
        cause=hit.cause,
        nodes=job.nodes,
        run_started=began,
        node_hours_lost=incident.node_hours_lost + hours,
        has_lost_its_script=False,
    )
    return _with_losses(incident, [*losses, loss])


def _node_hours(nodes: str, seconds: float) -> float:
    return len(hostlists.expand(nodes)) * max(0, seconds) / 3600


def _with_losses(incident: Incident, losses: Sequence[JobLoss]) -> Incident:
    names = (name for each in (incident, losses[-1]) for name in hostlists.expand(each.lost_nodes))
    return incident._replace(
        losses=tuple(losses[-_MOST_LOSSES:]), lost_nodes=hostlists.compress(names)
    )


def with_last_loss(incident: Incident, **changes: Any) -> Incident:
    losses = incident.all_losses
    return (
        incident._replace(losses=(*losses[:-1], losses[-1]._replace(**changes)))
        if losses
        else incident
    )


def without_its_script(incident: Incident) -> Incident:
    """Slurm calls the job RUNNING, though its script went with its batch host."""
    loss = incident.all_losses[-1]
    hours = _node_hours(loss.nodes, loss.at - incident.run_started)
    total = incident.node_hours_lost - loss.node_hours + hours
    incident = with_last_loss(incident, ran_on=False, node_hours=hours)
    return incident._replace(
        state=IncidentState.FAILED, has_lost_its_script=True, node_hours_lost=total
    )


def follow(incident: Incident, job: Job | None, now: float) -> Incident:
    if job is None:
        # Slurm forgets a job minutes after its end, so passes were missed and the end is unknown.
        is_waiting = incident.state is IncidentState.RECOVERING
        state = IncidentState.FAILED if is_waiting else incident.state
        return incident._replace(state=state, ended=now, slurm_state="FORGOTTEN")
    is_a_new_run = job.state == "PENDING" or job.started != incident.run_started
    if incident.has_lost_its_script and is_a_new_run and job.state not in ENDED:  # It was requeued.
        incident = incident._replace(state=IncidentState.RECOVERING, has_lost_its_script=False)
    has_run = job.state == "RUNNING" or (job.state in ENDED and bool(job.nodes))
    if incident.state is IncidentState.RECOVERING and has_run:
        incident = _after_a_run(incident, job)
    if job.state in ENDED:
        incident = _ended(incident, job, now)
    return incident._replace(slurm_state=job.state)


def _ended(incident: Incident, job: Job, now: float) -> Incident:
    never = incident.state is IncidentState.RECOVERING or incident.has_lost_its_script
    ending = None if incident.has_lost_its_script else _ENDINGS.get(job.state)
    return incident._replace(
        state=ending or IncidentState.FAILED, ended=now, ended_without_running=never
    )


def _after_a_run(incident: Incident, job: Job) -> Incident:
    if job.started and job.started > incident.run_started and job.state != "CANCELLED":
        waited = max(0, job.started - incident.lost)
        return with_last_loss(incident, ran_again=incident.lost + waited)._replace(
            state=IncidentState.RECOVERED,
            recoveries=incident.recoveries + 1,
            seconds_to_run_again=incident.seconds_to_run_again + waited,
        )
    if job.state in ("RUNNING", "COMPLETED"):  # Submitted with --no-kill, it ran on.
        hours = incident.node_hours_lost - sum(each.node_hours for each in incident.all_losses[-1:])
        incident = with_last_loss(incident, ran_on=True, node_hours=0)
        return incident._replace(state=IncidentState.RECOVERED, node_hours_lost=hours)
    return incident


def never_ran_again(incident: Incident, now: float) -> bool:
    overdue = incident.state is IncidentState.RECOVERING and now >= incident.lost + OVERDUE
    return overdue or incident.ended_without_running
