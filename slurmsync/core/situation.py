"""Everything that a decision about a node may rest on."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from slurmsync.core.cluster import Cluster, Kind, Nodeset
from slurmsync.core.holds import ALL, Hold
from slurmsync.core.hostlists import is_safe_name
from slurmsync.core.memory import Memory
from slurmsync.core.model import EVERYWHERE, Node, Phase, Snapshot, region_of
from slurmsync.core.settings import Settings

_IN_SERVICE = ("IDLE", "MIXED", "ALLOCATED")
_HARMLESS = frozenset({"CLOUD", "DYNAMIC_NORM", "PLANNED", "RESERVED", "MAINTENANCE"})
_PLAINLY_OFF = ({"POWERED_DOWN"}, {"POWERED_DOWN", "NOT_RESPONDING"})


class Situation(NamedTuple):
    cluster: Cluster
    settings: Settings
    snapshot: Snapshot
    memory: Memory
    now: float
    # SuspendExcStates as Slurm's flags; None if it has not been read.
    unsuspendable: frozenset[str] | None = None
    holds: Mapping[str, Hold] = {}
    windows: Mapping[str, tuple[float, float]] = {}  # Of future reservations, by nodeset.

    @property
    def cloud_now(self) -> float:
        """For a machine's age: a clock that is ahead of Google's must not make it look older."""
        return min(self.now, self.snapshot.cloud_time or self.now)

    def names(self) -> set[str]:
        """Every name that either side knows."""
        snapshot = self.snapshot
        return {*snapshot.nodes, *snapshot.machines, *snapshot.unclear}

    def unsettled(self) -> list[str]:
        """The names worth a closer look: all but those plainly in service, or plainly off."""
        nodes, machines = self.snapshot.nodes, self.snapshot.machines
        static = {
            name
            for nodeset in self.cluster.nodesets.values()
            for name in islice(self.cluster.node_names(nodeset), nodeset.static)
        }
        names = {*self.snapshot.unclear, *(machines.keys() - nodes.keys())}
        for name, node in nodes.items():
            if machine := machines.get(name):
                settled = node.base in _IN_SERVICE and node.flags <= _HARMLESS
                settled = settled and machine.phase is Phase.RUNNING and machine.ours
            else:
                settled = node.base == "IDLE" and node.flags - _HARMLESS in _PLAINLY_OFF
                settled = settled and name not in static
            if not settled:
                names.add(name)
        return sorted(names)

    def closed_names(self) -> set[str]:
        """The names that one of our own drains may apply to."""
        if ALL in self.holds:
            return self.names()
        names = set(self.holds)
        for nodeset in self.cluster.nodesets.values():
            rest = self.memory.rests.get(nodeset.name)
            if nodeset.future_reservation or (rest and rest.reopened is None):
                names.update(self.cluster.node_names(nodeset))
        return names & self.names() if names else names

    def hold_on(self, name: str) -> Hold | None:
        return self.holds.get(name) or self.holds.get(ALL)

    def why_not_managed(self, name: str) -> str:
        node, nodeset = self.snapshot.nodes.get(name), self.cluster.locate(name).nodeset
        if not name.startswith(self.cluster.name + "-"):
            return "its name lacks this cluster's prefix"
        if nodeset and nodeset.kind in (Kind.GKE, Kind.DYN):
            return f"{nodeset.kind.value} nodes are left to whatever makes them"
        if node and not node.has("CLOUD", "DYNAMIC_NORM"):
            return "it is not a cloud node"
        if node and "CLOUD" not in node.flags and nodeset is None:
            return "it registered itself and is in no nodeset, as login nodes do"
        if node and not is_safe_name(node.name):
            return "Slurm would not read its name as one node"
        return ""

    def is_managed(self, name: str) -> bool:
        return not self.why_not_managed(name)

    def is_managed_vm(self, name: str) -> bool:
        nodeset = self.cluster.locate(name).nodeset
        return self.is_managed(name) and (nodeset is None or nodeset.kind is Kind.VM)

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

    def would_see(self, name: str) -> bool:
        return self.sees_all_of(self.cluster.locate(name).nodeset)

    def has_seen(self, name: str) -> bool:
        """Whether the snapshot can be believed about this name's machine, there or not."""
        if name in self.snapshot.unclear:
            return False
        return name in self.snapshot.machines or self.would_see(name)

    def is_dyn(self, name: str) -> bool:
        nodeset = self.cluster.locate(name).nodeset
        return nodeset is not None and nodeset.kind is Kind.DYN

    def asks_for_repair(self, node: Node) -> bool:
        return self.cluster.split and self.settings.host_repair and bool(node.repair_kind)

    def zones_of(self, nodeset: Nodeset | None) -> list[str]:
        """Every zone that could hold a machine of this nodeset."""
        nodesets = (
            [nodeset] if nodeset and nodeset.kind is not Kind.DYN else self.cluster.of_kind(Kind.VM)
        )
        regions = {each.region for each in nodesets}
        named = {zone for each in nodesets for zone in each.zones}
        anywhere = not regions or "" in regions
        near = {zone for zone in self.snapshot.zones if anywhere or region_of(zone) in regions}
        return sorted(named | near)

    def drained_by_person(self, node: Node) -> bool:
        if "FAIL" in node.flags:
            return True
        by_slurm = node.reason.startswith(self.settings.slurm_drain_reasons)
        return "DRAIN" in node.flags and not (
            by_slurm or node.is_closed_by_us or self.asks_for_repair(node)
        )
