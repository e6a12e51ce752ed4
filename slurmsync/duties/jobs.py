"""Reads the jobs that have lost a node."""

from slurmsync.core.model.memory import Memory
from slurmsync.core.model.observation import Observation
from slurmsync.duties.readers import Readers
from slurmsync.errors import Failure


def read(readers: Readers, seen: Observation, memory: Memory) -> Observation | None:
    if not memory.incidents:
        return seen if seen.jobs_at_risk else None
    try:
        jobs = readers.slurm.jobs()
    except Failure as failure:  # This pass's losses are still to be recorded.
        readers.error(f"jobs: {failure}")
        return seen
    return seen._replace(jobs={job: jobs[job] for job in memory.incidents if job in jobs})
