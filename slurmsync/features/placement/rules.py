"""A policy goes once its job has ended, or Slurm has forgotten the job."""

import re
from collections.abc import Iterable

from slurmsync.features.placement.state import PoliciesReading
from slurmsync.gate.requests import Sign, Tracker, about_machines, about_policies, in_turn, settle
from slurmsync.model.action import Action, Topic
from slurmsync.model.cluster import Cluster, Kind
from slurmsync.model.decision import Decision
from slurmsync.model.fleet import Fleet
from slurmsync.model.machine import region_of
from slurmsync.model.orders import Policy
from slurmsync.model.request import Operation, ProgressReading, Requests, Retry
from slurmsync.model.step import Step


def regions_of(cluster: Cluster, zones_with_vms: Iterable[str]) -> set[str]:
    """Those of the nodesets, and of any VMs that a nodeset which is gone has left."""
    regions = {nodeset.region for nodeset in cluster.of_kind(Kind.VM)}
    return regions.union(map(region_of, zones_with_vms)) - {""}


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


def plan(
    fleet: Fleet, reading: PoliciesReading, requests: Requests, progress: ProgressReading
) -> Decision:
    listed = {policy.name for policy in reading.policies}

    def sign_of(name: str, operation: Operation) -> Sign:
        return Sign.WORKED if operation.finished and name not in listed else Sign.NONE

    def still_matters(name: str, retry: Retry) -> bool:
        return name in listed or retry.action is not Action.DELETE_POLICY

    tracker = Tracker(fleet, progress.progress, sign_of, fleet.settings.operation_deadline)
    still_open, ended = tracker.follow(about_policies(requests.operations))
    told, retries = settle(ended, requests.retries, fleet.now)
    requests = requests._replace(
        operations=about_machines(requests.operations) | still_open,
        retries={name: retry for name, retry in retries.items() if still_matters(name, retry)},
    )
    steps = [
        Step(Action.DELETE_POLICY, policy.name, Topic.PLACEMENT, "its job has ended", order=policy)
        for policy, job in made_for_jobs(reading.policies, fleet.cluster).items()
        if reading.live_jobs is not None and job not in reading.live_jobs
    ]
    steps = [in_turn(step, requests, fleet.now) for step in steps]
    return Decision(steps, states=[requests], results=told)
