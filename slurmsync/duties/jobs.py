"""Records the jobs that a lost node takes with it, and follows them to their end."""

from collections.abc import Sequence

from slurmsync.core import incidents
from slurmsync.core.incidents import Job
from slurmsync.core.steps import Action, Step
from slurmsync.core.words import duration
from slurmsync.duties.context import Context
from slurmsync.errors import Failure
from slurmsync.log import log
from slurmsync.state import rows


def jobs_at_risk(context: Context, steps: Sequence[Step]) -> list[Job]:
    """Read before the nodes go DOWN, since a requeued job no longer says where it ran."""
    if not any(step.action is Action.DOWN and step.node and step.node.has_jobs for step in steps):
        return []
    try:
        with context.deadline.share(0.2):
            return list(context.slurm.jobs().values())
    except Failure as failure:
        context.report.error(f"cannot record the jobs on lost nodes: {failure}")
        return []


def record_losses(context: Context, jobs: Sequence[Job], done: Sequence[Step]) -> None:
    known, now = context.memory.incidents, context.now()
    lost = {step.node.name: step.why for step in done if step.action is Action.DOWN and step.node}
    for job in jobs:
        if job.id in known:  # It may have run again, and been lost again, between two passes.
            _follow(context, job.id, job)
    struck = incidents.strike(jobs, lost, known, now)
    known.update(struck)
    if struck:
        log.info("jobs that lost a node: %.2000s", ",".join(struck))


def follow_jobs(context: Context) -> None:
    known, now = context.memory.incidents, context.now()
    if context.dry_run or not known:
        return
    if earlier := [job for job in known if known[job].lost < context.began or known[job].ended]:
        jobs = context.slurm.jobs()
        for job in earlier:
            if not known[job].ended:
                _follow(context, job, jobs.get(job))
    ended = [incident for incident in known.values() if incident.ended]
    context.ended_incidents.append([rows.encode(incident) for incident in ended])
    for incident in ended:
        del known[incident.job]
    if overdue := [job for job in known if incidents.never_ran_again(known[job], now)]:
        waited = duration(incidents.OVERDUE)
        context.report.notice(f"jobs that lost a node have not run again in {waited}", overdue)


def _follow(context: Context, job_id: str, job: Job | None) -> None:
    before = context.memory.incidents[job_id]
    after = context.memory.incidents[job_id] = incidents.follow(before, job, context.now())
    if after.recoveries > before.recoveries:
        context.report.job_recoveries.append(
            after.seconds_to_run_again - before.seconds_to_run_again
        )
