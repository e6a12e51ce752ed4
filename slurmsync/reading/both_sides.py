"""Reads Slurm's nodes and Google's machines at the same time."""

from collections.abc import Mapping

from slurmsync.errors import Failure
from slurmsync.gcp.future_reservations import has_begun, read_window
from slurmsync.gcp.instances import PROTECTION, list_instances
from slurmsync.gcp.listing import Listing
from slurmsync.gcp.tpus import list_tpus
from slurmsync.model.cluster import Kind
from slurmsync.model.finding import FindingKind
from slurmsync.model.hostlists import abridge
from slurmsync.model.machine import EVERYWHERE, Machine
from slurmsync.model.observation import Observation, Snapshot
from slurmsync.reading.readers import Readers

_MOST_ZONES_APART = 7  # Each lengthens a filter, and a URL may have 2,048 characters.


def read_both_sides(
    readers: Readers, seen: Observation, zone_sizes: Mapping[str, int]
) -> Observation:
    """Raises Failure if Slurm cannot be read. Gaps on the cloud's side are in the snapshot."""
    # The rest of the pass's time is for what was seen before a listing stalled.
    with readers.deadline.share(0.6):
        reading_slurm = readers.host.start(readers.slurm.nodes)
        google, cluster = readers.google, readers.cluster
        tpu_zones = sorted({nodeset.zones[0] for nodeset in cluster.of_kind(Kind.TPU)})
        reading_windows = readers.host.start(lambda: _windows(readers))
        reading_tpus = readers.host.start(lambda: list_tpus(google, cluster, tpu_zones))
        crowded = _crowded(zone_sizes, seen.settings.crowded_zone)
        inventory = list_instances(google, cluster.name, details(seen), crowded)
        tpus = reading_tpus.result()
        inventory.merge(tpus)
        _tell_of_gaps(readers, inventory.listing, tpus.listing)
        begun = _begun(readers, inventory.machines)
        windows = reading_windows.result()
        nodes, unclear = reading_slurm.result()
    if unclear:
        problem = f"cannot read {abridge(unclear, 500)}: {unclear[min(unclear)]}"
        readers.error(FindingKind.SLURM, problem)
    snapshot = Snapshot(
        nodes,
        inventory.machines,
        zones=frozenset(inventory.listing.locations),
        unreachable=frozenset(inventory.listing.gaps),
        tpus_unreachable=frozenset(tpus.listing.gaps),
        unclear=inventory.unclear | unclear,
    )
    seen = seen._replace(bucket=(readers.metadata.bucket_path or cluster.bucket_path).rstrip("/"))
    seen = seen._replace(windows=windows, has_begun=begun)
    return seen._replace(snapshot=snapshot, now=readers.now(), skew=readers.skew)


def _tell_of_gaps(readers: Readers, vms: Listing, tpus: Listing) -> None:
    if tpus.gaps:
        readers.error(FindingKind.GOOGLE, f"cannot list every TPU: {tpus.problem()}")
    if vms.gaps:
        problem = (
            f"cannot list every VM, so nodes whose VM may be gone are left alone: {vms.problem()}"
        )
        readers.error(FindingKind.GOOGLE, problem)


def read_slurm_alone(readers: Readers, seen: Observation) -> Observation:
    """An observation from which nothing is concluded about any machine."""
    nodes, unclear = readers.slurm.nodes()
    zones = frozenset(zone for each in readers.cluster.nodesets.values() for zone in each.zones)
    snapshot = Snapshot(
        nodes, unreachable=frozenset({EVERYWHERE}), tpus_unreachable=zones, unclear=unclear
    )
    return seen._replace(snapshot=snapshot)


def _crowded(sizes: Mapping[str, int], threshold: int) -> list[str]:
    crowded = [zone for zone in sizes if sizes[zone] > threshold]
    return sorted(crowded, key=lambda zone: (-sizes[zone], zone))[: _MOST_ZONES_APART + 1]


def details(seen: Observation) -> list[str]:
    """The fields of a VM that only some features need."""
    return [PROTECTION] if seen.holds.holds or seen.holds.protected else []


def _windows(readers: Readers) -> dict[str, tuple[float, float]]:
    windows = {}
    for name, nodeset in readers.cluster.nodesets.items():
        try:
            if nodeset.future_reservation:
                windows[name] = read_window(readers.google, nodeset.future_reservation)
        except Failure as failure:
            readers.error(
                FindingKind.GOOGLE, f"cannot read the future reservation of {name}: {failure}"
            )
    return windows


def _begun(readers: Readers, machines: Mapping[str, Machine]) -> dict[str, bool]:
    """Google is asked only about the reservations of nodesets in which no VM runs."""
    cluster = readers.cluster
    booked = {name: each.reservation for name, each in cluster.nodesets.items() if each.reservation}
    if not booked:
        return {}
    in_use = cluster.nodesets_of(name for name, vm in machines.items() if vm.is_running)
    begun = {}
    for name, path in booked.items():
        try:
            begun[name] = name in in_use or has_begun(readers.google, path)
        except Failure as failure:
            readers.error(FindingKind.GOOGLE, f"cannot read the reservation of {name}: {failure}")
    return begun
