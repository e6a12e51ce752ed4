"""Reads both sides, at the same time, into one situation."""

from collections import Counter
from collections.abc import Sequence

from slurmsync.core import hostlists
from slurmsync.core.boot_stage import boot_began_after
from slurmsync.core.closures import recognise_drains
from slurmsync.core.cluster import Kind
from slurmsync.core.model import EVERYWHERE, Snapshot
from slurmsync.core.situation import Situation
from slurmsync.core.words import count
from slurmsync.duties.context import Context
from slurmsync.errors import Failure
from slurmsync.gcp.events import list_creations
from slurmsync.gcp.future_reservations import read_window
from slurmsync.gcp.instances import list_instances
from slurmsync.gcp.tpus import list_tpus
from slurmsync.slurm.parse import unsuspendable_states

_MOST_ZONES_APART = 7  # Each lengthens a filter, and a URL may have 2,048 characters.


def observe(context: Context) -> Situation:
    """Raises Failure if Slurm cannot be read. Gaps on the cloud's side are in the snapshot."""
    # The rest of the pass's time is for what was seen before a listing stalled.
    with context.deadline.share(0.6):
        reading_slurm = context.host.start(context.slurm.nodes)
        google, cluster = context.google, context.cluster
        tpu_zones = sorted({nodeset.zones[0] for nodeset in cluster.of_kind(Kind.TPU)})
        reading_windows = context.host.start(lambda: _windows(context))
        reading_tpus = context.host.start(lambda: list_tpus(google, cluster, tpu_zones))
        inventory = list_instances(google, cluster.name, _details(context), _zones_apart(context))
        context.memory.zone_sizes = dict(Counter(vm.zone for vm in inventory.machines.values()))
        inventory.merge(tpus := reading_tpus.result())
        if tpus.listing.gaps:
            context.report.error(f"cannot list every TPU: {tpus.listing.problem()}")
        listing = inventory.listing
        if listing.gaps:
            context.report.error(
                f"cannot list every VM, so none there counts as absent: {listing.problem()}"
            )
        windows = reading_windows.result()
        nodes, unclear = reading_slurm.result()
    snapshot = Snapshot(
        nodes,
        inventory.machines,
        frozenset(listing.locations),
        frozenset(listing.gaps),
        frozenset(tpus.listing.gaps),
        inventory.unclear | unclear,
        context.transport.server_time(),
    )
    situation = _situation(context, snapshot)._replace(windows=windows)
    if unclear:
        name = min(unclear)
        context.report.error(f"cannot read {hostlists.abridge(unclear, 500)}: {unclear[name]}")
    if unlisted := list(situation.unlisted()):
        context.report.error(
            f"Slurm does not list {count(len(unlisted), 'node')} that the config defines, so "
            f"their VMs are left alone: {hostlists.abridge(unlisted, 500)}. On Slurm 22.05 the "
            "likely cure is PrivateData=cloud in slurm.conf; otherwise reconfigure Slurm"
        )
    return situation


def _zones_apart(context: Context) -> list[str]:
    """The zones that were crowded last time, less one that is listed with everywhere else."""
    sizes = context.memory.zone_sizes
    crowded = [zone for zone in sizes if sizes[zone] > context.settings.crowded_zone]
    return sorted(crowded, key=lambda zone: (-sizes[zone], zone))[:-1][:_MOST_ZONES_APART]


def _details(context: Context) -> list[str]:
    cluster, settings = context.cluster, context.settings
    wanted = {
        "physicalHost": cluster.split and settings.topology,
        "upcomingMaintenance": cluster.follows_maintenance or settings.has_checks,
    }
    return [field for field in wanted if wanted[field]]


def _windows(context: Context) -> dict[str, tuple[float, float]]:
    windows = {}
    for name, nodeset in context.cluster.nodesets.items():
        try:
            if nodeset.future_reservation:
                windows[name] = read_window(context.google, nodeset.future_reservation)
        except Failure as failure:
            context.report.error(f"cannot read the future reservation of {name}: {failure}")
    return windows


def observe_slurm_alone(context: Context) -> Situation:
    """A situation in which nothing is concluded about any machine."""
    nodes, unclear = context.slurm.nodes()
    zones = frozenset(zone for each in context.cluster.nodesets.values() for zone in each.zones)
    snapshot = Snapshot(nodes, {}, frozenset(), frozenset({EVERYWHERE}), zones, unclear)
    return _situation(context, snapshot)


def _situation(context: Context, snapshot: Snapshot) -> Situation:
    memory, now = context.memory, context.now()
    if ours := recognise_drains(snapshot.nodes, memory.drained):
        snapshot = snapshot._replace(nodes={**snapshot.nodes, **ours})
    memory.drained = {name: memory.drained[name] for name in ours}
    return Situation(
        context.cluster, context.settings, snapshot, memory, now, holds=context.holds()
    )


def recent_requests(
    context: Context, names: Sequence[str], situation: Situation, since: float
) -> dict[str, str] | None:
    """Which VMs were asked for, each with Google's error or "". None if that is not known."""
    absent = [name for name in names if name not in situation.snapshot.machines]
    if not all(situation.would_see(name) for name in absent):
        return None
    if not absent:
        return {}
    starts = {name: boot_began_after(name, situation, since) for name in absent}
    requests, listing = list_creations(context.google, min(starts.values()))
    if listing.gaps:
        context.report.error(f"cannot list the requests for VMs: {listing.problem()}")
        return None
    return {name: code for at, name, code in requests if name in starts and at >= starts[name]}


def with_suspend_exclusions(context: Context, situation: Situation) -> Situation:
    try:
        return situation._replace(unsuspendable=unsuspendable_states(context.slurm.config()))
    except Failure as failure:
        context.report.error(f"cannot read SuspendExcStates: {failure}")
        return situation
