"""Cloud TPUs, as machines. One TPU backs as many nodes as it has worker VMs."""

import re
from collections.abc import Iterable
from math import prod

from slurmsync.errors import Failure
from slurmsync.gcp.client import Google, Json
from slurmsync.gcp.instances import Inventory
from slurmsync.gcp.listing import Listing, timestamp
from slurmsync.model.cluster import Cluster
from slurmsync.model.machine import Machine, Mark, Phase

_MARKS = {"STOPPED": Mark.PARKED, "PREEMPTED": Mark.PREEMPTED}
_FIELDS = (
    "nodes(id,name,state,createTime,schedulingConfig(preemptible,spot),acceleratorConfig/topology,"
    "acceleratorType,networkEndpoints/port,metadata),unreachable"
)
PHASES = {
    "CREATING": Phase.STARTING,
    "STARTING": Phase.STARTING,
    "UNHIDING": Phase.STARTING,
    "READY": Phase.RUNNING,
    "STOPPING": Phase.STOPPING,
    "DELETING": Phase.STOPPING,
    "HIDING": Phase.STOPPING,
    "STOPPED": Phase.STOPPED,
    "PREEMPTED": Phase.STOPPED,
    "TERMINATED": Phase.STOPPED,
    "HIDDEN": Phase.SUSPENDED,
    "RESTARTING": Phase.REPAIRING,
    "REIMAGING": Phase.REPAIRING,
    "REPAIRING": Phase.REPAIRING,
    "UNKNOWN": Phase.UNKNOWN,
    "STATE_UNSPECIFIED": Phase.UNKNOWN,
}


def list_tpus(google: Google, cluster: Cluster, zones: Iterable[str]) -> Inventory:
    inventory = Inventory({}, {}, Listing())
    for zone in zones:
        try:
            parent = f"projects/{google.project}/locations/{zone}"
            for page in google.pages("tpu.projects.locations.nodes.list", _FIELDS, parent=parent):
                if page.get("unreachable"):
                    inventory.listing.gaps[zone] = "UNREACHABLE"
                for item in page.get("nodes", ()):
                    machine = _machine(item, zone, cluster)
                    for worker in machine.workers:
                        if worker.startswith(cluster.name + "-"):
                            inventory.add(worker, machine)
        except Failure as failure:
            inventory.listing.gaps[zone] = str(failure)
    return inventory


def _machine(item: Json, zone: str, cluster: Cluster) -> Machine:
    name = item.get("name", "").rpartition("/")[2]
    state = item.get("state", "")
    metadata = item.get("metadata", {})
    created = timestamp(item.get("createTime"))
    is_ours = (
        metadata.get("slurm_cluster_name") == cluster.name
        and metadata.get("slurm_instance_role") == "compute"
    )
    nodeset = cluster.locate(name).nodeset
    is_spot = (
        state == "PREEMPTED"
        or any(item.get("schedulingConfig", {}).values())
        or bool(nodeset and nodeset.preemptible)
    )
    workers = re.findall(r"WORKER_[0-9]+:([^;\s]+)", metadata.get("slurm_names", ""))
    return Machine(
        name,
        item.get("id") or item.get("createTime", ""),
        zone,
        state,
        PHASES.get(state, Phase.UNKNOWN),
        _MARKS.get(state),
        ours=is_ours,
        spot=is_spot,
        started=created,
        created=created,
        type=item.get("acceleratorType", ""),
        workers=tuple(dict.fromkeys([name, *(workers or cluster.group_of(name, _size(item)))])),
        bucket=metadata.get("slurm_bucket_path", "").strip().rstrip("/"),
    )


def _size(item: Json) -> int:
    factors = re.findall(r"[0-9]{1,4}", item.get("acceleratorConfig", {}).get("topology", ""))
    return len(item.get("networkEndpoints", ())) or max(1, prod(map(int, factors)) // 4)
