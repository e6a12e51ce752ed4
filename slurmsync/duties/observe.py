"""Reads both sides, at the same time, into one situation."""

from slurmsync.core import hostlists
from slurmsync.core.cluster import Kind
from slurmsync.core.model import Snapshot
from slurmsync.core.situation import Situation
from slurmsync.core.words import count
from slurmsync.duties.context import Context
from slurmsync.errors import Failure
from slurmsync.gcp.instances import list_instances
from slurmsync.gcp.tpus import list_tpus
from slurmsync.slurm.parse import unsuspendable_states


def observe(context: Context) -> Situation:
    """Raises Failure if Slurm cannot be read. Gaps on the cloud's side are in the snapshot."""
    # The rest of the pass's time is for what was seen before a listing stalled.
    with context.deadline.share(0.6):
        reading_slurm = context.host.start(context.slurm.nodes)
        google, cluster = context.google, context.cluster
        tpu_zones = sorted({nodeset.zones[0] for nodeset in cluster.of_kind(Kind.TPU)})
        reading_tpus = context.host.start(lambda: list_tpus(google, cluster, tpu_zones))
        inventory = list_instances(google, cluster.name)
        inventory.merge(tpus := reading_tpus.result())
        if tpus.listing.gaps:
            context.report.error(f"cannot list every TPU: {tpus.listing.problem()}")
        listing = inventory.listing
        if listing.gaps:
            context.report.error(
                f"cannot list every VM, so none there counts as absent: {listing.problem()}"
            )
        nodes, unclear = reading_slurm.result()
    snapshot = Snapshot(
        nodes,
        inventory.machines,
        frozenset(listing.locations),
        frozenset(listing.gaps),
        frozenset(tpus.listing.gaps),
        inventory.unclear | unclear,
    )
    situation = Situation(
        context.cluster, context.settings, snapshot, context.memory, context.now()
    )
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


def with_suspend_exclusions(context: Context, situation: Situation) -> Situation:
    try:
        return situation._replace(unsuspendable=unsuspendable_states(context.slurm.config()))
    except Failure as failure:
        context.report.error(f"cannot read SuspendExcStates: {failure}")
        return situation
