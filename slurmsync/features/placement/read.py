"""Reads the placement policies, and which of their jobs are alive."""

from concurrent.futures import Future
from typing import NamedTuple

from slurmsync.errors import Failure
from slurmsync.features.nodes.state import NodesState
from slurmsync.features.placement.rules import made_for_jobs, regions_of
from slurmsync.features.placement.state import PoliciesReading
from slurmsync.gate.requests import about_policies
from slurmsync.gcp.listing import Listing
from slurmsync.gcp.policies import list_policies
from slurmsync.model.finding import FindingKind
from slurmsync.model.fleet import Fleet
from slurmsync.model.job import ENDED
from slurmsync.model.orders import Policy
from slurmsync.model.request import ProgressReading, Requests
from slurmsync.reading.progress import read_progress
from slurmsync.reading.readers import Readers

_Listed = Future[tuple[list[Policy], Listing]]


def start(readers: Readers, nodes: NodesState) -> _Listed | None:
    """Lists the policies beside the VMs."""
    try:
        google, regions = readers.google, regions_of(readers.cluster, nodes.zone_sizes)
    except Failure:
        return None  # The duty for nodes meets the same failure, and reports it.
    return readers.host.start(lambda: list_policies(google, regions))


def read(
    readers: Readers,
    fleet: Fleet,
    requests: Requests,
    progress: ProgressReading,
    started: _Listed | None,
) -> list[NamedTuple] | None:
    if started is None:
        return None
    # Policies before jobs: the other way round, a new job's policy would seem to have no job.
    policies, listing = started.result()
    if listing.gaps:
        readers.error(
            FindingKind.GOOGLE, f"cannot list every placement policy: {listing.problem()}"
        )
    progress = read_progress(readers, fleet, about_policies(requests.operations).values(), progress)
    jobs = made_for_jobs(policies, fleet.cluster)
    # Slurm forgets a job a few minutes after its end.
    states = readers.slurm.job_states() if jobs else {}
    alive = frozenset(job for job in jobs.values() if job in states and states[job] not in ENDED)
    return [PoliciesReading(tuple(jobs), alive), progress]
