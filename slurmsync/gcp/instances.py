"""Compute Engine's instances, as machines."""

import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from slurmsync.errors import Failure
from slurmsync.gcp.client import Call, Google, Json
from slurmsync.gcp.forms import Form
from slurmsync.gcp.groups import group_in
from slurmsync.gcp.listing import Listing, timestamp
from slurmsync.model.error import ErrorKind
from slurmsync.model.machine import EVERYWHERE, ONGOING, Machine, Mark, Phase

# Never metadata: with its startup script it is twenty times the size of all of these.
_FIELDS = (
    "id,name,status,creationTimestamp,lastStartTimestamp,lastStopTimestamp,"
    "labels.slurm_cluster_name,labels.slurm_instance_role,"
    "scheduling(preemptible,provisioningModel,automaticRestart,terminationTime),"
    "resourceStatus(physicalHost,upcomingMaintenance)"
)
PROTECTION = "deletionProtection"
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
MARKS = {"PENDING": Mark.QUEUED, "PENDING_STOP": Mark.PENDING_STOP}


class Inventory(NamedTuple):
    machines: dict[str, Machine]
    unclear: dict[str, str]
    listing: Listing

    def add(self, name: str, machine: Machine) -> None:
        other = self.machines.setdefault(name, machine)
        if other is machine:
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
    google: Google, cluster: str, details: Sequence[str] = (), crowded: Sequence[str] = ()
) -> Inventory:
    """`details` are more fields, where some duty needs them.

    The pages of a listing are serial, so all `crowded` zones but the last get listings of their
    own, side by side. The last stays with everywhere else, and shows that its filter works.
    """

    def anywhere(query: str) -> Inventory:
        listing, method = Listing(), "compute.instances.aggregatedList"
        items = listing.read(google, method, "instances", _fields(details), _ours(cluster) + query)
        return _gather(items, listing, cluster)

    apart = crowded[:-1]
    if not apart or Form.ZONE_FILTER in google.refused:
        return anywhere("")
    zones = google.transport.host.start(lambda: list_zones(google, cluster, apart, details))
    link = f"https://www.googleapis.com/compute/v1/projects/{google.project}/zones"
    inventory = anywhere("".join(f' AND (zone != "{link}/{zone}")' for zone in apart))
    was_refused = inventory.listing.was_invalid
    if was_refused or _surely_lacks(crowded[-1], inventory):
        inventory = anywhere("")
        works_without_filter = was_refused and not inventory.listing.gaps
        if works_without_filter or _has_any_in(crowded[-1], inventory):
            google.refused.add(Form.ZONE_FILTER)
    inventory.merge(zones.result())
    inventory.listing.merge(zones.result().listing)
    return inventory


def list_zones(
    google: Google, cluster: str, zones: Sequence[str], details: Sequence[str] = ()
) -> Inventory:
    def in_zone(zone: str) -> Inventory:
        listing, method = Listing(), "compute.instances.list"
        items = listing.read_scope(google, method, {"zone": zone}, _fields(details), _ours(cluster))
        return _gather(items, listing, cluster)

    inventory = Inventory({}, {}, Listing())
    for part in [google.transport.host.start(partial(in_zone, zone)) for zone in zones]:
        inventory.merge(part.result())
        inventory.listing.merge(part.result().listing)
    return inventory


def _ours(cluster: str) -> str:
    return f"labels.slurm_cluster_name={cluster} AND name:{cluster}-*"


def _fields(details: Sequence[str]) -> str:
    return ",".join([_FIELDS, *details])


def _has_any_in(zone: str, inventory: Inventory) -> bool:
    return any(machine.zone == zone for machine in inventory.machines.values())


def _surely_lacks(zone: str, inventory: Inventory) -> bool:
    """Whether a listing that has no gaps shows no VM in this zone."""
    return not inventory.listing.gaps and not _has_any_in(zone, inventory)


def _gather(items: Iterable[tuple[str, Json]], listing: Listing, cluster: str) -> Inventory:
    inventory = Inventory({}, {}, listing)
    for zone, item in items:
        if item.get("name") and zone != EVERYWHERE:
            inventory.add(item["name"], _machine(item, zone, cluster))
        else:
            listing.gaps[zone] = "an instance without a name or zone"
    return inventory


def find_instances(
    google: Google, cluster: str, zones: Mapping[str, Sequence[str]], whole: Collection[str] = ()
) -> Inventory:
    """Ask for each name in each of its zones. Unlike a listing, this does not lag.

    Only metadata gives a VM's group and bucket. It is large, so it is read only for `whole`.
    """
    usual_fields = _fields([PROTECTION])
    whole_fields = f"{usual_fields},metadata,machineType"
    calls = {
        (name, zone): google.prepare(
            "compute.instances.get",
            zone=zone,
            instance=name,
            fields=whole_fields if name in whole else usual_fields,
        )
        for name in zones
        for zone in zones[name]
    }
    inventory = Inventory({}, {}, Listing())
    for (name, zone), result in google.batch(calls).items():
        if not isinstance(result, Failure):
            inventory.add(name, _machine(result | {"name": name}, zone, cluster))
        elif result.fault is not ErrorKind.GONE:
            inventory.unclear[name] = f"its VM could not be looked up in {zone}"
            inventory.listing.gaps[zone] = str(result)
    return inventory


def read_console(google: Google, machine: Machine) -> Call:
    # A negative start counts from the end.
    where = {"zone": machine.zone, "instance": machine.name}
    method = "compute.instances.getSerialPortOutput"
    return google.prepare(method, start=-65536, fields="contents", **where)


def _machine(item: Json, zone: str, cluster: str) -> Machine:
    labels = item.get("labels", {})
    scheduling = item.get("scheduling", {})
    status = sys.intern(item.get("status", ""))
    is_ours = (
        labels.get("slurm_cluster_name") == cluster
        and labels.get("slurm_instance_role") == "compute"
    )
    is_spot = bool(scheduling.get("preemptible")) or scheduling.get("provisioningModel") == "SPOT"
    created = timestamp(item.get("creationTimestamp"))
    started = timestamp(item.get("lastStartTimestamp"))
    if not started or (created and created > started):
        started = created
    stopped = timestamp(item.get("lastStopTimestamp"))
    restarts = bool(scheduling.get("automaticRestart"))
    resources = _object(item, "resourceStatus")
    host = resources.get("physicalHost")
    # By position, since keywords cost more, and this runs for every VM.
    machine = Machine(
        item["name"],
        item.get("id", ""),
        zone,
        status,
        PHASES.get(status, Phase.UNKNOWN),
        MARKS.get(status),
        is_ours,
        is_spot,
        started,
        stopped,
        (),  # Only a TPU has workers.
        restarts,
        created,
        host if isinstance(host, str) else "",
    )
    if "upcomingMaintenance" in resources:
        machine = _with_notice(machine, _object(resources, "upcomingMaintenance"))
    if "terminationTime" in scheduling:
        machine = machine._replace(terminates=timestamp(scheduling["terminationTime"]))
    return _with_details(machine, item) if "metadata" in item or PROTECTION in item else machine


def _object(outer: Json, key: str) -> Json:
    """A detail of an unexpected shape must not cost the whole listing."""
    inner = outer.get(key)
    return inner if isinstance(inner, dict) else {}


def _with_notice(machine: Machine, notice: Json) -> Machine:
    start = notice.get("windowStartTime") or _object(notice, "startTimeWindow").get("earliest")
    is_ongoing = notice.get("maintenanceStatus") == "ONGOING"
    return machine._replace(
        maintenance=ONGOING if is_ongoing else timestamp(start),
        maintenance_ends=timestamp(notice.get("windowEndTime")),
        can_reschedule=bool(notice.get("canReschedule")) and not is_ongoing,
        fault=", ".join(filter(_is_a_fault, map(str, notice.get("maintenanceReasons") or ()))),
    )


def _is_a_fault(reason: str) -> bool:
    """Google adds reasons, so only the start counts. A report of a host is echoed as one too."""
    return reason.startswith("FAILURE_") and not reason.endswith("CUSTOMER_REPORTED")


def _with_details(machine: Machine, item: Json) -> Machine:
    pairs = _object(item, "metadata").get("items", ())
    metadata = {pair.get("key"): pair.get("value", "") for pair in pairs}
    return machine._replace(
        group=group_in(metadata.get("created-by", "")),
        bucket=metadata.get("slurm_bucket_path", "").strip().rstrip("/"),
        type=str(item.get("machineType", "")).rpartition("/")[2],
        protected=bool(item.get(PROTECTION)),
    )
