"""Reads the placement policies, and which of their jobs are alive."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from slurmsync.errors import Failure
from slurmsync.features.placement.rules import made_for_jobs, regions_of
from slurmsync.gcp.listing import Listing
from slurmsync.gcp.policies import list_policies
from slurmsync.model.finding import FindingKind
from slurmsync.model.job import ENDED
from slurmsync.model.memory import Memory
from slurmsync.model.observation import Observation, Policy
from slurmsync.reading.progress import with_progress
from slurmsync.reading.readers import Readers


def start_listing(
    readers: Readers, memory: Memory
) -> Callable[[Readers, Observation, Memory], Observation | None]:
    """List the policies now, beside the VMs, and return the reader that uses them."""
    try:
        google, regions = readers.google, regions_of(readers.cluster, memory)
    except Failure:
        return lambda *_: None  # The nodes duty meets the same failure, and reports it.
    return partial(_read, readers.host.start(lambda: list_policies(google, regions)))


def _read(
    reading: "Future[tuple[list[Policy], Listing]]",
    readers: Readers,
    seen: Observation,
    memory: Memory,
) -> Observation:
    # Policies before jobs: the other way round, a new job's policy would seem to have no job.
    policies, listing = reading.result()
    if listing.gaps:
        readers.error(
            FindingKind.GOOGLE, f"cannot list every placement policy: {listing.problem()}"
        )
    seen = with_progress(readers, seen, memory.policy_operations.values())
    jobs = made_for_jobs(policies, seen.cluster)
    # Slurm forgets a job a few minutes after its end.
    states = readers.slurm.job_states() if jobs else {}
    alive = frozenset(job for job in jobs.values() if job in states and states[job] not in ENDED)
    return seen._replace(policies=tuple(jobs), live_jobs=alive)
