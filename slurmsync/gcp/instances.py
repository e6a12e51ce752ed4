"""Compute Engine's instances, as machines."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from slurmsync.core.model.faults import Fault
from slurmsync.core.model.machine import EVERYWHERE, Machine, Mark, Phase
from slurmsync.errors import Failure
from slurmsync.gcp.client import Call, Google, Json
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
_MARKS = {"PENDING": Mark.QUEUED}
_LONG_AGO = 1.0


class Inventory(NamedTuple):
    machines: dict[str, Machine]
    unclear: dict[str, str]
    listing: Listing

    def add(self, name: str, machine: Machine) -> None:
        if (other := self.machines.setdefault(name, machine)) is machine:
            return
        if (other.name, other.zone, other.is_tpu) == (machine.name, machine.zone, machine.is_tpu):
            self.machines[name] = machine
        else:
            zones = " and ".join(sorted({other.zone, machine.zone}))
            self.unclear[name] = f"it has two {machine.noun}s, in {zones}"

    def merge(self, other: "Inventory") -> None:
        for name, machine in other.machines.items():
            self.add(name, machine)
        self.unclear.update(other.unclear)


def list_instances(
    google: Google, cluster: str, details: Sequence[str] = (), apart: Sequence[str] = ()
) -> Inventory:
    """`details` are the parts of resourceStatus that some duty needs.

    The pages of a listing are serial, so the zones `apart` get listings of their own, side by side.
    """
    fields = _FIELDS + (f",resourceStatus({','.join(details)})" if details else "")
    ours = f"(labels.slurm_cluster_name={cluster}) AND (name={cluster}-*)"

    def in_zone(zone: str) -> Inventory:
        listing = Listing()
        items = listing.read_zone(google, "compute.instances.list", zone, fields, ours)
        return _gather(items, listing, cluster)

    def anywhere(query: str) -> Inventory:
        listing = Listing()
        items = listing.read(google, "compute.instances.aggregatedList", "instances", fields, query)
        return _gather(items, listing, cluster)

    zones = [google.transport.host.start(partial(in_zone, zone)) for zone in apart]
    link = f"https://www.googleapis.com/compute/v1/projects/{google.project}/zones"
    inventory = anywhere(ours + "".join(f' AND (zone!="{link}/{zone}")' for zone in apart))
    if apart and inventory.listing.was_invalid:  # Google does not promise to filter by zone.
        inventory = anywhere(ours)
    for zone in zones:
        inventory.merge(part := zone.result())
        inventory.listing.merge(part.listing)
    return inventory


def _gather(items: Iterable[tuple[str, Json]], listing: Listing, cluster: str) -> Inventory:
    inventory = Inventory({}, {}, listing)
    for zone, item in items:
        if item.get("name") and zone != EVERYWHERE:
            inventory.add(item["name"], _machine(item, zone, cluster))
        else:
            listing.gaps[zone] = "an instance without a name or zone"
    return inventory


def find_instances(
    google: Google, cluster: str, zones: Mapping[str, Sequence[str]], members: Collection[str] = ()
) -> Inventory:
    """Ask for each name in each of its zones. Unlike a listing, this does not lag.

    Only metadata says which group a VM is in, so it is read for the likely `members` alone.
    """
    calls = {
        (name, zone): google.prepare(
            "compute.instances.get",
            zone=zone,
            instance=name,
            fields=f"{_FIELDS},metadata/items" if name in members else _FIELDS,
        )
        for name in zones
        for zone in zones[name]
    }
    inventory = Inventory({}, {}, Listing())
    for (name, zone), result in google.batch(calls).items():
        if not isinstance(result, Failure):
            inventory.add(name, _machine(result | {"name": name}, zone, cluster))
        elif result.fault is not Fault.GONE:
            inventory.unclear[name] = f"its VM could not be looked up in {zone}"
            inventory.listing.gaps[zone] = str(result)
    return inventory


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
    machine = Machine(
        item["name"],
        item.get("id", ""),
        zone,
        status,
        PHASES.get(status, Phase.UNKNOWN),
        _MARKS.get(status),
        ours=labels.get("slurm_cluster_name") == cluster
        and labels.get("slurm_instance_role") == "compute",
        spot=bool(scheduling.get("preemptible")) or scheduling.get("provisioningModel") == "SPOT",
        started=max(created, restarted) if created and restarted else created or restarted,
        stopped=timestamp(item.get("lastStopTimestamp")),
    )
    return (
        _with_details(machine, item) if "resourceStatus" in item or "metadata" in item else machine
    )


def _with_details(machine: Machine, item: Json) -> Machine:
    status, metadata = item.get("resourceStatus", {}), item.get("metadata", {}).get("items", ())
    notice = status.get("upcomingMaintenance", {})
    start = notice.get("windowStartTime") or notice.get("startTimeWindow", {}).get("earliest")
    return machine._replace(
        host=status.get("physicalHost", ""),
        maintenance=_LONG_AGO if notice.get("maintenanceStatus") == "ONGOING" else timestamp(start),
        group=next((i.get("value", "") for i in metadata if i.get("key") == "created-by"), ""),
    )
