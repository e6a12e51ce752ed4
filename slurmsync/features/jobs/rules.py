"""Records the jobs that a lost node takes with it, follows them, and gets them running again."""

from collections.abc import Iterable, Mapping, Sequence

from slurmsync.features.capacity.state import CapacityState
from slurmsync.features.health.state import HealthState, Waste, WasteState
from slurmsync.features.health.waste import LOST_WORK, add_waste
from slurmsync.features.jobs import comments, incidents, runs
from slurmsync.features.jobs.claims import ClaimsPlanner, with_kept_nodes
from slurmsync.features.jobs.findings import finding_of_held_jobs, findings_of_jobs
from slurmsync.features.jobs.first_claim import Claimer, claims_in
from slurmsync.features.jobs.runs import Hit, Lookout
from slurmsync.features.jobs.state import Incident, JobsReading, JobsState
from slurmsync.model.action import Action, Topic
from slurmsync.model.counters import summary_of
from slurmsync.model.decision import Decision
from slurmsync.model.fleet import Fleet
from slurmsync.model.hostlists import expand
from slurmsync.model.job import Job, JobDetails, ReservationsReading
from slurmsync.model.orders import JobChange
from slurmsync.model.step import Step


def plan(
    fleet: Fleet,
    state: JobsState,
    reading: JobsReading,
    reserved: ReservationsReading,
    health: HealthState,
    capacity: CapacityState,
    waste: WasteState,
) -> Decision:
    before = state.incidents
    if reading.later_reservations is not None:
        reserved = ReservationsReading(reading.later_reservations)
    hits, state = _hits(state, reading, health, fleet)
    after = _followed(before, hits, reading, fleet.now)
    if reserved.reservations is not None and reading.uncommented is not None:
        claims = claims_in(reserved.reservations)
        after = {
            job: with_kept_nodes(each, claims.get(job), fleet.now) for job, each in after.items()
        }
    claimed = {job: run for job, run in state.claimed.items() if job in after}
    state = state._replace(incidents=after, claimed=claimed)
    requeues = _requeues(hits, Claimer(fleet, state, reading, reserved), reading, fleet)
    steps = requeues + ClaimsPlanner(fleet, state, reading, reserved).steps()
    state, told = comments.after_recovery(state, reading)
    left_running = {hit.job.id for hit in hits if hit.is_a_reboot} - {
        step.name for step in requeues
    }
    findings = [
        *findings_of_jobs(before, after, left_running, reading.uncommented or {}, capacity, fleet),
        *finding_of_held_jobs(tuple(state.held)),
    ]
    counts = summary_of("job_recovery_seconds", _waits(before, after))
    return Decision(
        steps + told, findings, [state, _with_lost_work(waste, before, after, fleet)], counts=counts
    )


def _hits(
    state: JobsState, reading: JobsReading, health: HealthState, fleet: Fleet
) -> tuple[list[Hit], JobsState]:
    """Also remembers this pass's runs, unless something that is needed could not be read."""
    hits = list(incidents.hit_by_our_downs(reading.jobs_at_risk, reading.lost, fleet.now))
    if reading.running is None:
        return hits, state
    lookout = Lookout(fleet, health, state.runs, reading.running)
    ended, jobs = lookout.ended_on_lost_nodes(), reading.jobs or {}
    if ended and reading.jobs is None:
        return hits, state
    hits += filter(None, (runs.as_it_turned_out(hit, jobs.get(hit.job.id)) for _, hit in ended))
    hits += lookout.rebooted_under_runs(reading.host_events)
    completing = {job.id for job in jobs.values() if job.state == "COMPLETING"}
    unsettled = (run.line for run, _ in ended if run.job.id in completing)
    settled = {run.line for run, _ in ended if run.job.id not in completing}
    now = fleet.now - (fleet.seen.skew or 0)
    remembered = runs.remember(state.runs, reading.running, unsettled, settled, now)
    return hits, state._replace(runs=remembered, held=dict.fromkeys(reading.held_jobs, True))


def _followed(
    before: Mapping[str, Incident], hits: Sequence[Hit], reading: JobsReading, now: float
) -> dict[str, Incident]:
    known = dict(before)
    for hit in hits:
        earlier = known.get(hit.job.id)
        began = hit.job.started or now
        if earlier and began < earlier.run_started:  # A later run has been lost since.
            continue
        if earlier and began > earlier.run_started:  # It ran again between two passes.
            earlier = incidents.follow(earlier, hit.job, now)
        known[hit.job.id] = incidents.strike(earlier, hit)
    confirmed = {hit.job.id for hit in hits if hit.is_confirmed}
    for name, incident in known.items():
        if reading.jobs is not None and not incident.ended:
            job, details = reading.jobs.get(name), (reading.uncommented or {}).get(name)
            if job and details and _is_dead(incident, job, details, name in confirmed):
                incident = incidents.without_its_script(incident)
            known[name] = incidents.follow(incident, job, now)
    return known


def _is_dead(incident: Incident, job: Job, details: JobDetails, was_rebooted: bool) -> bool:
    """With --no-kill, Slurm lets a job run on even without its batch host."""
    if (job.state, job.started) != ("RUNNING", incident.run_started) or not details.batch_host:
        return False
    return details.batch_host not in expand(job.nodes) or (was_rebooted and not details.requeues)


def _requeues(
    hits: Iterable[Hit], claimer: Claimer, reading: JobsReading, fleet: Fleet
) -> list[Step]:
    """Slurm does that itself only for a job that it has not lately heard of."""
    steps = []
    for hit in (each for each in hits if each.is_confirmed):
        job = (reading.uncommented or {}).get(hit.job.id)
        if job and job.requeues and not any(map(fleet.hold_on, expand(hit.job.nodes))):
            why = "its batch host has rebooted, so its script is dead"
            order = JobChange(job.address, run_started=hit.job.started or 0)
            steps += claimer.before_its_loss(hit.job, job, ())
            steps.append(Step(Action.REQUEUE, job.id, Topic.JOBS, why, order=order))
    return steps


def _waits(before: Mapping[str, Incident], after: Mapping[str, Incident]) -> list[float]:
    """Of the jobs that have just run again."""

    def waited_before(job: str) -> tuple[int, float]:
        return (
            (before[job].recoveries, before[job].seconds_to_run_again) if job in before else (0, 0)
        )

    return [
        each.seconds_to_run_again - waited_before(job)[1]
        for job, each in after.items()
        if each.recoveries > waited_before(job)[0]
    ]


def _with_lost_work(
    waste: WasteState, before: Mapping[str, Incident], after: Mapping[str, Incident], fleet: Fleet
) -> WasteState:
    for job, incident in after.items():
        hours = incident.node_hours_lost - (before[job].node_hours_lost if job in before else 0)
        if hours > 0:
            nodeset = fleet.nodeset_name_of(expand(incident.nodes)[0])
            waste = add_waste(waste, Waste(nodeset, LOST_WORK, hours=hours))
    return waste
