"""Deletes the placement policies of jobs that have ended."""

import re
from collections.abc import Iterable

from slurmsync.gate import requests as operations
from slurmsync.gate.requests import Sign
from slurmsync.model.cluster import Cluster, Kind
from slurmsync.model.decision import Decision
from slurmsync.model.machine import region_of
from slurmsync.model.memory import Memory, Operation
from slurmsync.model.observation import Policy
from slurmsync.model.situation import Situation
from slurmsync.model.step import Action, Step, Topic


def regions_of(cluster: Cluster, memory: Memory) -> set[str]:
    """Those of the nodesets, and of any VMs that a nodeset which is gone has left."""
    regions = {nodeset.region for nodeset in cluster.of_kind(Kind.VM)}
    return regions.union(map(region_of, memory.zone_sizes)) - {""}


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


def plan(situation: Situation) -> Decision:
    seen, memory, now = situation.seen, situation.memory, situation.now
    listed = {policy.name for policy in seen.policies}

    def sign_of(name: str, operation: Operation) -> Sign:
        return Sign.WORKED if operation.finished and name not in listed else Sign.NONE

    limit = situation.settings.operation_deadline
    still_open, ended = operations.follow(memory.policy_operations, sign_of, limit, situation)
    told, tried = operations.settle(ended, memory.policy_retries, now)
    steps = [
        Step(Action.DELETE_POLICY, policy.name, Topic.PLACEMENT, "its job has ended", order=policy)
        for policy, job in made_for_jobs(seen.policies, situation.cluster).items()
        if seen.live_jobs is not None and job not in seen.live_jobs
    ]
    tried = {name: row for name, row in tried.items() if name in listed}
    memory = memory._replace(policy_operations=still_open, policy_retries=tried)
    steps = [operations.in_turn(step, still_open, tried, now) for step in steps]
    return Decision(memory, steps, results=told)
