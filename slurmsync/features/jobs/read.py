"""Reads the jobs that have lost a node."""

from slurmsync.errors import Failure
from slurmsync.model.finding import FindingKind
from slurmsync.model.memory import Memory
from slurmsync.model.observation import Observation
from slurmsync.reading.readers import Readers


def read(readers: Readers, seen: Observation, memory: Memory) -> Observation | None:
    if not (memory.incidents or seen.jobs_at_risk):
        return None
    untold = {job.id for job in seen.jobs_at_risk if seen.lost}
    untold.update(job for job, i in memory.incidents.items() if memory.commented.get(job) != i.lost)
    try:
        if memory.incidents:
            jobs = readers.slurm.jobs()
            seen = seen._replace(jobs={job: jobs[job] for job in memory.incidents if job in jobs})
        if untold and not seen.slurm_is_slow:
            details = readers.slurm.job_details()
            seen = seen._replace(uncommented={job.id: job for job in details if job.id in untold})
    except Failure as failure:  # This pass's losses are still to be recorded.
        readers.error(FindingKind.SLURM, f"jobs: {failure}")
    return seen
