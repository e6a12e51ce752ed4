"""Reads the jobs that are about to lose a node, and those that have lost one."""

from typing import NamedTuple

from slurmsync.errors import Failure
from slurmsync.features.jobs.incidents import at_risk
from slurmsync.features.jobs.state import JobsReading, JobsState
from slurmsync.model.finding import FindingKind
from slurmsync.model.fleet import Fleet
from slurmsync.reading.readers import Readers


def read_jobs_at_risk(readers: Readers, nodes: set[str]) -> JobsReading:
    """Before the DOWN of these nodes, since a requeued job no longer says where it ran."""
    reading = JobsReading()
    try:
        with readers.deadline.share(0.2):
            reading = JobsReading(at_risk(readers.slurm.jobs().values(), nodes))
            ids = {job.id for job in reading.jobs_at_risk}
            details = (job for job in readers.slurm.job_details() if job.id in ids)
            reading = reading._replace(ending_jobs={j.id: j for j in details if not j.requeues})
    except Failure as failure:
        readers.error(FindingKind.SLURM, f"cannot record the jobs on lost nodes: {failure}")
    return reading


def read(
    readers: Readers, fleet: Fleet, state: JobsState, reading: JobsReading
) -> list[NamedTuple]:
    file_only = _with_an_untold_loss(state, reading)
    try:
        if state.incidents:
            jobs = readers.slurm.jobs()
            reading = reading._replace(jobs={j: jobs[j] for j in state.incidents if j in jobs})
        if file_only and not fleet.seen.slurm_is_slow:
            details = readers.slurm.job_details()
            reading = reading._replace(uncommented={j.id: j for j in details if j.id in file_only})
    except Failure as failure:  # This pass's losses are still to be recorded.
        readers.error(FindingKind.SLURM, f"jobs: {failure}")
    return [reading]


def _with_an_untold_loss(state: JobsState, reading: JobsReading) -> set[str]:
    earlier = {
        job for job, each in state.incidents.items() if state.commented.get(job) != each.lost
    }
    return earlier | {job.id for job in reading.jobs_at_risk if reading.lost}
