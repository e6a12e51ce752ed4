"""Records the jobs that a lost node takes with it, and follows them to their end."""

from collections.abc import Iterator, Mapping

from slurmsync.features.capacity.state import CapacityState
from slurmsync.features.health.state import Waste, WasteState
from slurmsync.features.health.waste import LOST_WORK, add_waste
from slurmsync.features.jobs import comments, incidents
from slurmsync.features.jobs.state import Incident, JobsReading, JobsState
from slurmsync.model.counters import summary_of
from slurmsync.model.decision import Decision
from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.fleet import Fleet
from slurmsync.model.hostlists import expand
from slurmsync.model.words import duration


def plan(
    fleet: Fleet, state: JobsState, reading: JobsReading, capacity: CapacityState, waste: WasteState
) -> Decision:
    before = state.incidents
    after, struck = _follow(before, reading, fleet.now)
    for job in struck:
        hours = after[job].node_hours_lost - (before[job].node_hours_lost if job in before else 0)
        nodeset = fleet.nodeset_name_of(expand(after[job].nodes)[0])
        waste = add_waste(waste, Waste(nodeset, LOST_WORK, hours=hours))
    waits = [
        after[job].seconds_to_run_again - before[job].seconds_to_run_again
        for job in before
        if after[job].recoveries > before[job].recoveries
    ]
    state, steps = comments.after_recovery(state._replace(incidents=after), reading)
    findings = list(_findings(after, capacity, fleet))
    return Decision(
        steps, findings, [state, waste], counts=summary_of("job_recovery_seconds", waits)
    )


def _follow(
    before: Mapping[str, Incident], reading: JobsReading, now: float
) -> tuple[dict[str, Incident], list[str]]:
    """Also returns the jobs that have lost a node in this pass."""
    known = dict(before)
    for job in reading.jobs_at_risk:
        if job.id in known:  # It may have run again, and been lost again, between two passes.
            known[job.id] = incidents.follow(known[job.id], job, now)
    struck = incidents.strike(reading.jobs_at_risk, reading.lost, known, now)
    for name, incident in known.items():
        if reading.jobs is not None and name not in struck and not incident.ended:
            known[name] = incidents.follow(incident, reading.jobs.get(name), now)
    return known | struck, list(struck)


def _findings(
    known: Mapping[str, Incident], capacity: CapacityState, fleet: Fleet
) -> Iterator[Finding]:
    def is_late(incident: Incident) -> bool:
        if incident.ended or not incidents.never_ran_again(incident, fleet.now):
            return False
        nodesets = map(fleet.nodeset_name_of, expand(incident.lost_nodes))
        return not any(map(capacity.lacks_capacity, nodesets))  # That has a finding of its own.

    if late := tuple(job for job, incident in known.items() if is_late(incident)):
        text = f"jobs that lost a node have not run again in {duration(incidents.OVERDUE)}"
        yield Finding(FindingKind.JOBS, text, late)
