"""Records the jobs that a lost node takes with it, and follows them to their end."""

from collections.abc import Mapping

from slurmsync.features.capacity import rests
from slurmsync.features.health import waste
from slurmsync.features.jobs import comments, incidents
from slurmsync.model.decision import Decision
from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.hostlists import compress, expand
from slurmsync.model.job import ENDED
from slurmsync.model.memory import Incident, counted
from slurmsync.model.situation import Situation
from slurmsync.model.step import Step
from slurmsync.model.words import duration


def plan(situation: Situation) -> Decision:
    seen, before, now = situation.seen, situation.memory.incidents, situation.now
    known = dict(before)
    for job in seen.jobs_at_risk:
        if job.id in known:  # It may have run again, and been lost again, between two passes.
            known[job.id] = incidents.follow(known[job.id], job, now)
    known |= (struck := incidents.strike(seen.jobs_at_risk, seen.lost, known, now))
    for name, incident in known.items():
        if seen.jobs is not None and name not in struck and not incident.ended:
            known[name] = incidents.follow(incident, seen.jobs.get(name), now)
    waits = [
        known[job].seconds_to_run_again - before[job].seconds_to_run_again
        for job in before
        if known[job].recoveries > before[job].recoveries
    ]
    late = tuple(
        job
        for job, incident in known.items()
        if incidents.never_ran_again(incident, now) and not incident.ended
        if not any(rests.lacks_capacity(name, situation) for name in expand(incident.lost_nodes))
    )
    text = f"jobs that lost a node have not run again in {duration(incidents.OVERDUE)}"
    totals = counted(situation.memory.totals, "job_recovery_seconds", waits)
    wasted = situation.memory.waste
    for name, incident in struck.items():
        hours = incident.node_hours_lost - (before[name].node_hours_lost if name in before else 0)
        nodeset = situation.nodeset_of(expand(incident.nodes)[0])
        wasted = waste.added(wasted, nodeset.name if nodeset else "", waste.LOST_WORK, hours)
    commented, steps = _comments(known, situation)
    memory = situation.memory._replace(
        incidents=known, totals=totals, commented=commented, waste=wasted
    )
    return Decision(memory, steps, [Finding(FindingKind.JOBS, text, late)] if late else [])


def _comments(
    known: Mapping[str, Incident], situation: Situation
) -> tuple[dict[str, float], list[Step]]:
    """A loss counts as told once its entry has been read back."""
    done, jobs = situation.memory.commented, situation.seen.uncommented
    commented, steps = {name: done[name] for name in known if name in done}, []
    for name, incident in known.items():
        if jobs is None or commented.get(name) == incident.lost:
            continue
        job, text = (
            jobs.get(name),
            comments.entry(_lost_lately(incident), incident.cause, incident.lost),
        )
        if job is None or not job.requeues or job.state in ENDED or text in job.comment:
            commented[name] = incident.lost
        else:
            steps.append(comments.step_for(job, text))
    return commented, steps[: comments.MOST_IN_A_PASS]


def _lost_lately(incident: Incident) -> str:
    lost = set(expand(incident.lost_nodes)).intersection(expand(incident.nodes))
    return compress(lost) or incident.lost_nodes
