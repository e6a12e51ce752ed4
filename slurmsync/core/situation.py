"""Everything that a decision about a node may rest on."""

from collections.abc import Iterator
from typing import NamedTuple

from slurmsync.core.cluster import Cluster, Kind, Nodeset
from slurmsync.core.memory import Memory
from slurmsync.core.model import EVERYWHERE, Node, Snapshot, region_of
from slurmsync.core.settings import Settings


class Situation(NamedTuple):
    cluster: Cluster
    settings: Settings
    snapshot: Snapshot
    memory: Memory
    now: float
    # SuspendExcStates as Slurm's flags; None if it has not been read.
    unsuspendable: frozenset[str] | None = None

    def names(self) -> list[str]:
        """Every name that either side knows."""
        snapshot = self.snapshot
        return list({**snapshot.nodes, **snapshot.machines, **snapshot.unclear})

    def unlisted(self) -> Iterator[str]:
        """Nodes that the config defines and Slurm does not show."""
        nodes, unclear = self.snapshot.nodes, self.snapshot.unclear
        for nodeset in self.cluster.nodesets.values():
            for name in self.cluster.node_names(nodeset):
                if name not in nodes and name not in unclear:
                    yield name

    def sees_all_of(self, nodeset: Nodeset | None) -> bool:
        """Whether a machine of this nodeset that was not listed is really absent."""
        if nodeset and nodeset.kind is Kind.TPU:
            return self.snapshot.tpus_unreachable.isdisjoint(nodeset.zones)
        unreachable = self.snapshot.unreachable
        if nodeset is None or not nodeset.region or EVERYWHERE in unreachable:
            return not unreachable
        # A VM may be in a zone that the config does not name, but never outside its subnetwork.
        return all(region_of(zone) != nodeset.region for zone in unreachable)

    def zones_of(self, nodeset: Nodeset | None) -> list[str]:
        """Every zone that could hold a machine of this nodeset."""
        nodesets = [nodeset] if nodeset else self.cluster.nodesets.values()
        regions = {each.region for each in nodesets}
        named = {zone for each in nodesets for zone in each.zones}
        anywhere = not regions or "" in regions
        near = {zone for zone in self.snapshot.zones if anywhere or region_of(zone) in regions}
        return sorted(named | near)

    def drained_by_person(self, node: Node) -> bool:
        return node.is_drained and not (
            "FAIL" not in node.flags and node.reason.startswith(self.settings.slurm_drain_reasons)
        )
