"""The nodes and machines at one moment, with the questions that every feature asks of them."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from copy import copy
from functools import cache, cached_property
from itertools import islice

from slurmsync.model.claims import Claims
from slurmsync.model.cluster import Kind, Nodeset
from slurmsync.model.hold import ALL, Hold, by_name
from slurmsync.model.hostlists import is_safe_name
from slurmsync.model.machine import EVERYWHERE, Machine, Mark, Phase, region_of
from slurmsync.model.node import Flag, Node
from slurmsync.model.observation import Observation
from slurmsync.model.reason import Why, parse_reason
from slurmsync.model.settings import Cure, DrainRule, NodeSettings
from slurmsync.model.timers import Past

_MADE_BY_OTHERS = (Kind.GKE, Kind.DYN)
_Shape = tuple[str, frozenset[str], Phase | None]  # A node's state, and its machine's phase.


class Fleet:
    """Never changed once made. It holds no feature's state."""

    def __init__(self, seen: Observation, claims: Claims) -> None:
        self.seen = seen
        self.claims = claims
        self.cluster = seen.cluster
        self.settings = seen.settings
        self.now = Past(seen.now)
        # For a time that Google stamped: a clock that is ahead must not make it look older.
        self.cloud_now = seen.now - max(0, seen.skew or 0)

        self.our_drains = _recognise_drains(seen.snapshot.nodes, claims.our_drains)
        self.nodes = {**seen.snapshot.nodes, **self.our_drains}
        self.machines = _mark_foreign(seen.snapshot.machines, claims.foreign_vms)
        self.unclear = seen.snapshot.unclear

        in_force = seen.holds.in_force(seen.now, seen.skew)
        self.holds = by_name(in_force.holds)
        self.pause = in_force.pause

        self.place = cache(seen.cluster.locate)
        self.zones_of = cache(self._zones_of)
        self.why_not_managed = cache(self._why_not_managed)
        self._by_shape: dict[_Shape, list[str]] = {}  # Filled on first use.

    def with_claims(self, claims: Claims) -> "Fleet":
        other = copy(self)
        other.claims = claims
        other.static, other.without_node = (
            self.static,
            self.without_node,
        )  # Found only once.
        return other

    def narrowed(self, names: Iterable[str]) -> "Fleet":
        """As if there were only these names, so that judging a few costs little."""
        names = list(names)
        other = copy(self)
        other._by_shape = {}
        other.nodes = {name: self.nodes[name] for name in names if name in self.nodes}
        other.machines = {name: self.machines[name] for name in names if name in self.machines}
        other.unclear = {name: self.unclear[name] for name in names if name in self.unclear}
        other.without_node = other.machines.keys() - other.nodes.keys()
        other.static = self.static
        return other

    # Finding nodes and machines.

    def pair(self, name: str) -> tuple[Node | None, Machine | None]:
        return self.nodes.get(name), self.machines.get(name)

    def names(self) -> set[str]:
        """Every name that either side knows."""
        return {*self.nodes, *self.machines, *self.unclear}

    def where(self, test: Callable[[Node, Phase | None], object]) -> list[str]:
        """The nodes whose state, with their machine's phase if any, passes the test.

        The test is asked once for all that are alike, so it sees no name, reason or time.
        """
        if not self._by_shape:
            for name, node in self.nodes.items():
                machine = self.machines.get(name)
                shape = node.base, node.flags, machine.phase if machine else None
                self._by_shape.setdefault(shape, []).append(name)
        return [
            name
            for (base, flags, phase), names in self._by_shape.items()
            if test(Node("", base, flags), phase)
            for name in names
        ]

    def drained(self) -> list[str]:
        return self.where(lambda node, _: node.is_drained)

    @cached_property
    def without_node(self) -> set[str]:
        return self.machines.keys() - self.nodes.keys()

    # What the config and the settings say.

    def nodeset_of(self, name: str) -> Nodeset | None:
        return self.place(name).nodeset

    def nodeset_name_of(self, name: str) -> str:
        nodeset = self.nodeset_of(name)
        return nodeset.name if nodeset else ""

    def settings_of(self, name: str) -> NodeSettings:
        nodeset = self.nodeset_of(name.partition(".")[0]) if self.settings.nodesets else None
        return self.settings.of(nodeset.name) if nodeset else self.settings.nodes

    @cached_property
    def static(self) -> set[str]:
        return {
            name
            for nodeset in self.cluster.nodesets.values()
            for name in islice(self.cluster.node_names(nodeset), nodeset.static)
        }

    def unlisted(self) -> Iterator[str]:
        """Nodes that the config defines and Slurm does not show."""
        for nodeset in self.cluster.nodesets.values():
            for name in self.cluster.node_names(nodeset):
                if name not in self.nodes and name not in self.unclear:
                    yield name

    def is_preserved(self, machine: Machine) -> bool:
        """A TPU that is stopped instead of deleted. The API can stop only those with one VM."""
        nodeset = self.nodeset_of(machine.name)
        return len(machine.workers) == 1 and nodeset is not None and nodeset.preserve_tpu

    def is_parked(self, machine: Machine) -> bool:
        """A preserved TPU that is stopped, and can start again."""
        return machine.mark is Mark.PARKED and self.is_preserved(machine)

    # Which nodes are ours to judge.

    def _why_not_managed(self, name: str) -> str:
        node = self.nodes.get(name)
        nodeset = self.nodeset_of(name)
        if not name.startswith(self.cluster.name + "-"):
            return "its name lacks this cluster's prefix"
        if nodeset and nodeset.kind in _MADE_BY_OTHERS:
            return f"{nodeset.kind.value} nodes are left to whatever makes them"
        if node is None:
            return ""
        if not node.has(Flag.CLOUD, Flag.DYNAMIC):
            return "it is not a cloud node"
        if Flag.CLOUD not in node.flags and nodeset is None:
            return "it registered itself and is in no nodeset, as login nodes do"
        return "" if is_safe_name(node.name) else "Slurm would not read its name as one node"

    def is_managed(self, name: str) -> bool:
        """Whether it is ours to judge, and both sides showed it clearly."""
        return not self.why_not_managed(name) and name not in self.unclear

    def is_managed_vm(self, name: str) -> bool:
        nodeset = self.nodeset_of(name)
        return not self.why_not_managed(name) and (nodeset is None or nodeset.kind is Kind.VM)

    def is_dyn(self, name: str) -> bool:
        nodeset = self.nodeset_of(name)
        return nodeset is not None and nodeset.kind is Kind.DYN and is_safe_name(name)

    # What could be read of Google.

    def sees_all_of(self, nodeset: Nodeset | None) -> bool:
        """Whether a machine of this nodeset that was not listed is really absent."""
        if nodeset and nodeset.kind is Kind.TPU:
            return self.seen.snapshot.tpus_unreachable.isdisjoint(nodeset.zones)
        unreachable = self.seen.snapshot.unreachable
        if nodeset is None or not nodeset.region or EVERYWHERE in unreachable:
            return not unreachable
        # A VM may be in a zone that the config does not name, but never outside its subnetwork.
        return all(region_of(zone) != nodeset.region for zone in unreachable)

    def would_see(self, name: str) -> bool:
        return self.sees_all_of(self.nodeset_of(name))

    def has_seen(self, name: str) -> bool:
        """Whether the snapshot can be believed about this name's machine, there or not."""
        return name not in self.unclear and (name in self.machines or self.would_see(name))

    def is_gone(self, name: str, machine_id: str) -> bool:
        """Whether that machine is known to exist no more. Another may have its name."""
        machine = self.machines.get(name)
        return machine.id != machine_id if machine else self.would_see(name)

    def _zones_of(self, nodeset: Nodeset | None) -> list[str]:
        """Every zone that could hold a machine of this nodeset."""
        has_own_zones = nodeset is not None and nodeset.kind is not Kind.DYN
        nodesets = [nodeset] if nodeset and has_own_zones else self.cluster.of_kind(Kind.VM)
        regions = {each.region for each in nodesets}
        named = {zone for each in nodesets for zone in each.zones}
        listed = self.seen.snapshot.zones
        if not regions or "" in regions:
            return sorted(named | listed)
        return sorted(named.union(zone for zone in listed if region_of(zone) in regions))

    # Who has taken a node out of service.

    def hold_on(self, name: str) -> Hold | None:
        return self.holds.get(name) or self.holds.get(ALL)

    def is_leaving(self, name: str) -> bool:
        """Whether a new config drops the node, or gives it another size."""
        return name in self.claims.dropped or name in self.claims.resizing

    def is_worked_on(self, name: str) -> bool:
        """If the reservations were not read, any that is for maintenance counts as somebody's."""
        if self.claims.worked_on is None:
            return name in self.nodes and self.nodes[name].has(Flag.MAINTENANCE)
        return name in self.claims.worked_on

    def is_being_replaced(self, name: str) -> bool:
        return name in self.claims.replacing

    def any_node_answers(self) -> bool:
        up = self.where(lambda node, phase: phase and node.is_up)
        return any(not self.nodes[name].has(Flag.NOT_RESPONDING) for name in up)

    def rule_for(self, node: Node) -> DrainRule | None:
        """The first drain rule that matches. None is about a reason of ours, or a FAIL."""
        if not node.has(Flag.DRAIN) or node.has(Flag.FAIL) or node.reason.is_ours:
            return None
        if node.is_down and node.reason.then is Why.KEPT_DOWN:
            return None
        return self.settings_of(node.name).rule_for(node.reason.head)

    def is_handed_over(self, node: Node) -> bool:
        """Whether its drain or DOWN is ours to end. A new reason takes that back."""
        reason = self.claims.handed_over.get(node.name.partition(".")[0])
        return reason is not None and reason == node.reason.head

    def repair_kind(self, node: Node) -> str:
        """The fault to report of its host, if its drain asks for that now."""
        if self.is_being_replaced(node.name.partition(".")[0]) and self.is_handed_over(node):
            return ""  # A person wants a new VM instead.
        if rule := self.rule_for(node):
            return rule.fault if rule.action is Cure.REPAIR and self.is_handed_over(node) else ""
        asks = node.has(Flag.DRAIN) and self.settings_of(node.name).repairs_hosts(self.cluster)
        return node.reason.repair_kind if asks else ""

    def asks_for_repair(self, node: Node) -> bool:
        return Flag.DRAIN in node.flags and bool(self.repair_kind(node))

    def asking_for_repair(self) -> list[str]:
        return [name for name in self.drained() if self.asks_for_repair(self.nodes[name])]

    def drained_by_slurm(self, node: Node) -> bool:
        return bool(self.settings_of(node.name).as_slurms_reason(node.reason.head))

    def taken_out_by_person(self, node: Node) -> bool:
        """Under a drain, the reason is the drain's and says nothing of a DOWN."""
        if node.is_drained:
            return self.drained_by_person(node)
        return node.is_down_by_person and not self.is_handed_over(node)

    def drained_by_person(self, node: Node) -> bool:
        """Or by a script. A drain that asks us for a step does not count."""
        if not node.is_drained or self.is_handed_over(node):
            return False
        if node.has(Flag.FAIL) or (node.is_down and node.reason.then is Why.KEPT_DOWN):
            return True
        if node.is_drained_by_us:
            return False
        if self.claims.old_vms.get(node.name):  # Slurm has written its own reason over theirs.
            return True
        return not (self.drained_by_slurm(node) or self.asks_for_repair(node))


def _mark_foreign(machines: Mapping[str, Machine], ids: Collection[str]) -> Mapping[str, Machine]:
    if not ids:
        return machines
    return {name: vm._replace(ours=False) if vm.id in ids else vm for name, vm in machines.items()}


def _recognise_drains(nodes: Mapping[str, Node], ours: Mapping[str, str]) -> dict[str, Node]:
    """The nodes that we drained and whose reason no person replaced, with our reason on them.

    Slurm 22.05 erases a reason at power_up. The resume program overwrites it, and so does a DOWN
    of ours that was on its way as the drain was set.
    """

    def is_still_ours(node: Node) -> bool:
        reason = node.reason
        if not node.has(Flag.DRAIN) or reason.why in (Why.FAILED_CHECK, Why.RETIRED):
            return False
        return not reason.text or reason.is_ours or reason.why is Why.REFUSED

    return {
        name: nodes[name]._replace(reason=parse_reason(reason))
        for name, reason in ours.items()
        if name in nodes and is_still_ours(nodes[name])
    }
