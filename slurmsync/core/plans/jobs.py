"""Records the jobs that a lost node takes with it, and follows them to their end."""

from slurmsync.core.model.decision import Decision, Finding
from slurmsync.core.model.memory import counted
from slurmsync.core.model.situation import Situation
from slurmsync.core.recovery import incidents
from slurmsync.core.words import duration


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
        j for j in known if incidents.never_ran_again(known[j], now) and not known[j].ended
    )
    text = f"jobs that lost a node have not run again in {duration(incidents.OVERDUE)}"
    totals = counted(situation.memory.totals, "job_recovery_seconds", waits)
    memory = situation.memory._replace(incidents=known, totals=totals)
    return Decision(memory, findings=[Finding(text, late)] if late else [])
