"""Which placement policies belong to jobs that have ended."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from slurmsync.core.cluster import Cluster

# Listing the ends, rather than the rest, keeps the policy of a job in a state we do not know.
ENDED = frozenset(
    {
        "BOOT_FAIL",
        "CANCELLED",
        "COMPLETED",
        "DEADLINE",
        "FAILED",
        "NODE_FAIL",
        "OUT_OF_MEMORY",
        "PREEMPTED",
        "TIMEOUT",
    }
)


class Policy(NamedTuple):
    name: str
    id: str
    region: str
    is_placement: bool


def made_for_jobs(policies: Iterable[Policy], cluster: Cluster) -> dict[Policy, str]:
    """The job id of each policy that the resume program made for one job."""
    # Without the marker, only a nodeset of ours tells such a name from a user's own.
    makers = ["slurmgcp-managed-[a-z][a-z0-9-]*", *map(re.escape, cluster.nodesets)]
    shape = re.compile(f"{re.escape(cluster.name)}-(?:{'|'.join(makers)})-([1-9][0-9]*)-[0-9]+")
    return {
        policy: match[1]
        for policy in policies
        if policy.is_placement and (match := shape.fullmatch(policy.name))
    }


def of_ended_jobs(jobs_by_policy: Mapping[Policy, str], states: Mapping[str, str]) -> list[Policy]:
    # Slurm forgets a job a few minutes after its end.
    return [
        policy
        for policy, job in jobs_by_policy.items()
        if job not in states or states[job] in ENDED
    ]
