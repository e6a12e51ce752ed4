"""An observation and the memory beside it, with the questions that rules ask of them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import cache, cached_property
from itertools import islice
from typing import Any

from slurmsync.model.cluster import Kind, Nodeset
from slurmsync.model.hold import ALL, Hold, by_name
from slurmsync.model.hostlists import expand, is_safe_name
from slurmsync.model.machine import EVERYWHERE, Machine, Mark, Phase, region_of
from slurmsync.model.memory import Memory, Past, Stage
from slurmsync.model.node import Flag, Node
from slurmsync.model.observation import Observation
from slurmsync.model.reason import Why, parse_reason
from slurmsync.model.settings import Cure, DrainRule, NodeSettings
from slurmsync.model.step import Step


class Situation:
    """Never changed once made. `planned` has the steps that have been decided so far."""

    def __init__(self, seen: Observation, memory: Memory, planned: Sequence[Step] = ()) -> None:
        self.seen, self.memory, self.planned = seen, memory, planned
        self.cluster, self.settings, self.now = seen.cluster, seen.settings, Past(seen.now)
        # For a time that Google stamped: a clock that is ahead must not make it look older.
        self.cloud_now = seen.now - max(0, seen.skew or 0)
        self.our_drains = _recognise_drains(seen.snapshot.nodes, memory.drained)
        self.nodes = {**seen.snapshot.nodes, **self.our_drains}
        self.machines, self.unclear = seen.snapshot.machines, seen.snapshot.unclear
        if strangers := memory.strangers:
            others = {n: m for n, m in self.machines.items() if m.id in strangers}
            self.machines = {**self.machines, **{n: others[n]._replace(ours=False) for n in others}}
        in_force = seen.holds.in_force(seen.now, seen.skew)
        self.holds, self.pause = by_name(in_force.holds), in_force.pause
        self.place = cache(seen.cluster.locate)
        self.zones_of, self.why_not_managed = cache(self._zones_of), cache(self._why_not_managed)
        self._alike: dict[tuple[str, frozenset[str], Phase | None], list[str]] = {}  # On first use.

    def knowing(self, memory: Memory) -> "Situation":
        other = copy(self)
        other.memory = memory
        return other

    def remembering(self, **tables: Any) -> "Situation":
        return self.knowing(self.memory._replace(**tables))

    def narrowed(self, names: Iterable[str]) -> "Situation":
        """As if there were only these names, so that judging a few costs little."""
        other, names = copy(self), list(names)
        other._alike = {}
        other.nodes = {name: self.nodes[name] for name in names if name in self.nodes}
        other.machines = {name: self.machines[name] for name in names if name in self.machines}
        other.unclear = {name: self.unclear[name] for name in names if name in self.unclear}
        other.without_node = other.machines.keys() - other.nodes.keys()
        other.static, other.leaving, other.resizing = self.static, self.leaving, self.resizing
        return other

    def pair(self, name: str) -> tuple[Node | None, Machine | None]:
        return self.nodes.get(name), self.machines.get(name)

    def nodeset_of(self, name: str) -> Nodeset | None:
        return self.place(name).nodeset

    def settings_of(self, name: str) -> NodeSettings:
        nodeset = self.nodeset_of(name.partition(".")[0]) if self.settings.nodesets else None
        return self.settings.of(nodeset.name) if nodeset else self.settings.nodes

    def names(self) -> set[str]:
        """Every name that either side knows."""
        return {*self.nodes, *self.machines, *self.unclear}

    def where(self, test: Callable[[Node, Phase | None], object]) -> list[str]:
        """The nodes whose state, with their machine's phase if any, passes the test.

        It is asked once for all that are alike, so it sees no name, reason or time.
        """
        for name, node in () if self._alike else self.nodes.items():
            machine = self.machines.get(name)
            key = node.base, node.flags, machine.phase if machine else None
            self._alike.setdefault(key, []).append(name)
        return [
            name
            for (base, flags, phase), names in self._alike.items()
            if test(Node("", base, flags), phase)
            for name in names
        ]

    @cached_property
    def without_node(self) -> set[str]:
        return self.machines.keys() - self.nodes.keys()

    @cached_property
    def static(self) -> set[str]:
        nodesets, names = self.cluster.nodesets.values(), self.cluster.node_names
        return {name for each in nodesets for name in islice(names(each), each.static)}

    @cached_property
    def leaving(self) -> set[str]:
        """The nodes that a new config drops or resizes."""
        dropped = {name for each in self.memory.leaving.values() for name in expand(each.nodes)}
        return dropped | self.resizing

    @cached_property
    def resizing(self) -> set[str]:
        return {name for each in self.memory.leaving.values() for name in expand(each.resized)}

    def hold_on(self, name: str) -> Hold | None:
        return self.holds.get(name) or self.holds.get(ALL)

    def _why_not_managed(self, name: str) -> str:
        node, nodeset = self.nodes.get(name), self.place(name).nodeset
        if not name.startswith(self.cluster.name + "-"):
            return "its name lacks this cluster's prefix"
        if nodeset and nodeset.kind in _OTHERS_MAKE:
            return f"{nodeset.kind.value} nodes are left to whatever makes them"
        if node and Flag.CLOUD not in node.flags:
            if not node.has(Flag.DYNAMIC):
                return "it is not a cloud node"
            if nodeset is None:
                return "it registered itself and is in no nodeset, as login nodes do"
        if node and not is_safe_name(node.name):
            return "Slurm would not read its name as one node"
        return ""

    def is_managed(self, name: str) -> bool:
        """Whether it is ours to judge, and both sides showed it clearly."""
        return not self.why_not_managed(name) and name not in self.unclear

    def is_managed_vm(self, name: str) -> bool:
        nodeset = self.nodeset_of(name)
        return not self.why_not_managed(name) and (nodeset is None or nodeset.kind is Kind.VM)

    def is_dyn(self, name: str) -> bool:
        nodeset = self.nodeset_of(name)
        return nodeset is not None and nodeset.kind is Kind.DYN and is_safe_name(name)

    def unlisted(self) -> Iterator[str]:
        """Nodes that the config defines and Slurm does not show."""
        for nodeset in self.cluster.nodesets.values():
            for name in self.cluster.node_names(nodeset):
                if name not in self.nodes and name not in self.unclear:
                    yield name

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

    def _zones_of(self, nodeset: Nodeset | None) -> list[str]:
        """Every zone that could hold a machine of this nodeset."""
        nodesets = (
            [nodeset] if nodeset and nodeset.kind is not Kind.DYN else self.cluster.of_kind(Kind.VM)
        )
        regions = {each.region for each in nodesets}
        named = {zone for each in nodesets for zone in each.zones}
        anywhere = not regions or "" in regions
        near = {z for z in self.seen.snapshot.zones if anywhere or region_of(z) in regions}
        return sorted(named | near)

    def is_shutting_down(self, name: str) -> bool:
        """Whether its node is up on a VM that will stop, once its graceful shutdown is over."""
        node, machine = self.pair(name)
        if node is None or not node.is_up:
            return False
        if machine is None:  # Our drain stays while the VM cannot be seen.
            is_ours = node.is_drained_by_us and node.reason.why is Why.PENDING_STOP
            return is_ours and not self.would_see(name)
        return machine.ours and machine.mark is Mark.PENDING_STOP

    def rule_for(self, node: Node) -> DrainRule | None:
        """The first drain rule that matches. None is about a reason of ours, or a FAIL."""
        if not node.has(Flag.DRAIN) or node.has(Flag.FAIL) or node.reason.is_ours:
            return None
        rules = self.settings_of(node.name).drain_rules
        return next((rule for rule in rules if rule.matches(node.reason.head)), None)

    def is_being_replaced(self, name: str) -> bool:
        row = self.memory.replacements.get(name)
        return row is not None and row.leg is not Stage.WAITING

    def rule_in_force(self, node: Node) -> DrainRule | None:
        """One whose turn has come, so that this drain is no longer a person's."""
        row = self.memory.replacements.get(name := node.name.partition(".")[0])
        is_its_turn = row and row.drain == node.reason.head and self.is_being_replaced(name)
        return self.rule_for(node) if is_its_turn else None

    def repair_kind(self, node: Node) -> str:
        """The fault to report of its host, if its drain asks for that now."""
        if rule := self.rule_for(node):
            return rule.fault if rule.action is Cure.REPAIR and self.rule_in_force(node) else ""
        asks = node.has(Flag.DRAIN) and self.settings_of(node.name).repairs_hosts(self.cluster)
        return node.reason.repair_kind if asks else ""

    def asks_for_repair(self, node: Node) -> bool:
        return Flag.DRAIN in node.flags and bool(self.repair_kind(node))

    def asking_for_repair(self) -> list[str]:
        drained = self.where(lambda node, _: node.is_drained)
        return [name for name in drained if self.asks_for_repair(self.nodes[name])]

    def drained_by_person(self, node: Node) -> bool:
        if node.has(Flag.FAIL):
            return True
        if not node.has(Flag.DRAIN) or node.is_drained_by_us or self.rule_in_force(node):
            return False
        if (old_vm := self.memory.old_vms.get(node.name)) and old_vm.persons_reason:
            return True
        by_slurm = node.reason.text.startswith(self.settings_of(node.name).slurm_drain_reasons)
        return not (by_slurm or self.asks_for_repair(node))


_OTHERS_MAKE = (Kind.GKE, Kind.DYN)


def _recognise_drains(nodes: Mapping[str, Node], ours: Mapping[str, str]) -> dict[str, Node]:
    """The nodes that we drained and whose reason no person replaced, with our reason on them.

    Slurm 22.05 erases a reason at power_up. The resume program overwrites it, and so does a DOWN
    of ours that was on its way as the drain was set.
    """
    return {
        name: node._replace(reason=parse_reason(reason))
        for name, reason in ours.items()
        if (node := nodes.get(name)) and node.has(Flag.DRAIN)
        if not node.reason.text or node.reason.is_ours or node.reason.why is Why.REFUSED
        if node.reason.why not in (Why.FAILED_CHECK, Why.RETIRED)
    }
