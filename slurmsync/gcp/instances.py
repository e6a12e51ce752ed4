"""Compute Engine's instances, as machines."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from slurmsync.core.faults import Fault
from slurmsync.core.model import EVERYWHERE, Machine, Phase
from slurmsync.core.steps import Action
from slurmsync.errors import Failure
from slurmsync.gcp.client import Call, Google, Json
from slurmsync.gcp.errors import ApiError
from slurmsync.gcp.listing import Listing, timestamp

# Never metadata: with its startup script it is twenty times the size of all of these.
_FIELDS = (
    "id,name,status,creationTimestamp,lastStartTimestamp,lastStopTimestamp,"
    "labels(slurm_cluster_name,slurm_instance_role),scheduling(preemptible,provisioningModel)"
)
PHASES = {
    "PENDING": Phase.STARTING,
    "PROVISIONING": Phase.STARTING,
    "STAGING": Phase.STARTING,
    "RUNNING": Phase.RUNNING,
    "PENDING_STOP": Phase.STOPPING,
    "STOPPING": Phase.STOPPING,
    "SUSPENDING": Phase.STOPPING,
    "DEPROVISIONING": Phase.STOPPING,
    "STOPPED": Phase.STOPPED,
    "TERMINATED": Phase.STOPPED,
    "SUSPENDED": Phase.SUSPENDED,
    "REPAIRING": Phase.REPAIRING,
}
_METHODS = {Action.START: "compute.instances.start", Action.DELETE: "compute.instances.delete"}


class Inventory(NamedTuple):
    machines: dict[str, Machine]
    unclear: dict[str, str]
    listing: Listing

    def add(self, name: str, machine: Machine) -> None:
        other = self.machines.setdefault(name, machine)
        if (other.name, other.zone, other.is_tpu) == (machine.name, machine.zone, machine.is_tpu):
            self.machines[name] = machine
        else:
            zones = " and ".join(sorted({other.zone, machine.zone}))
            self.unclear[name] = f"it has two {machine.noun}s, in {zones}"

    def merge(self, other: "Inventory") -> None:
        for name, machine in other.machines.items():
            self.add(name, machine)
        self.unclear.update(other.unclear)


def list_instances(google: Google, cluster: str) -> Inventory:
    inventory = Inventory({}, {}, Listing())
    query = f"(labels.slurm_cluster_name={cluster}) AND (name={cluster}-*)"
    method = "compute.instances.aggregatedList"
    for zone, item in inventory.listing.read(google, method, "instances", _FIELDS, query):
        if item.get("name") and zone != EVERYWHERE:
            inventory.add(item["name"], _machine(item, zone, cluster))
        else:
            inventory.listing.gaps[zone] = "an instance without a name or zone"
    return inventory


def find_instances(google: Google, cluster: str, zones: Mapping[str, Sequence[str]]) -> Inventory:
    """Ask for each name in each of its zones. Unlike a listing, this does not lag."""
    calls = {
        (name, zone): google.prepare(
            "compute.instances.get", zone=zone, instance=name, fields=_FIELDS
        )
        for name in zones
        for zone in zones[name]
    }
    inventory = Inventory({}, {}, Listing())
    for (name, zone), result in google.batch(calls).items():
        if not isinstance(result, Failure):
            inventory.add(name, _machine(result | {"name": name}, zone, cluster))
        elif not (isinstance(result, ApiError) and result.fault is Fault.GONE):
            inventory.unclear[name] = f"its VM could not be looked up in {zone}"
            inventory.listing.gaps[zone] = str(result)
    return inventory


def change(google: Google, action: Action, machine: Machine) -> Call:
    # By id, so that a new VM that has taken the name since is spared.
    return google.prepare(
        _METHODS[action], zone=machine.zone, instance=machine.id, fields="name,status"
    )


def read_console(google: Google, machine: Machine) -> Call:
    # A negative start counts from the end.
    where = {"zone": machine.zone, "instance": machine.id}
    method = "compute.instances.getSerialPortOutput"
    return google.prepare(method, start=-65536, fields="contents", **where)


def _machine(item: Json, zone: str, cluster: str) -> Machine:
    labels, scheduling = item.get("labels", {}), item.get("scheduling", {})
    status = item.get("status", "")
    created = timestamp(item.get("creationTimestamp"))
    restarted = timestamp(item.get("lastStartTimestamp"))
    return Machine(
        item["name"],
        item.get("id", ""),
        zone,
        status,
        PHASES.get(status, Phase.UNKNOWN),
        ours=labels.get("slurm_cluster_name") == cluster
        and labels.get("slurm_instance_role") == "compute",
        spot=bool(scheduling.get("preemptible")) or scheduling.get("provisioningModel") == "SPOT",
        started=max(created, restarted) if created and restarted else created or restarted,
        stopped=timestamp(item.get("lastStopTimestamp")),
    )
