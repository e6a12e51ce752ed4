"""The rules that judge single nodes, in order, each with the values that it uses.

The rules of a feature that is off are not imported.
"""

from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING

from slurmsync.engine.knowledge import Knowledge
from slurmsync.features.capacity.drains import CapacityDrains
from slurmsync.features.capacity.state import CapacityState
from slurmsync.features.checks.state import ChecksState
from slurmsync.features.health.deadlines import Health, outlook_behind_jobs
from slurmsync.features.health.fault_notices import FaultNotices
from slurmsync.features.health.leaks import LeaksRule
from slurmsync.features.health.left_out import LeftOutRule
from slurmsync.features.health.state import HealthReading, HealthState, Trouble
from slurmsync.features.health.troubles import Classifier
from slurmsync.features.holds.node_rule import HoldsRule
from slurmsync.features.nodes.drains import DrainsRule, GracefulShutdowns
from slurmsync.features.nodes.restarts import Restarts
from slurmsync.features.nodes.state import NodesState
from slurmsync.features.nodes.steps import steps_for
from slurmsync.features.nodes.stops import Stops
from slurmsync.features.nodes.table import DecisionTable
from slurmsync.features.reconfigure.state import ReconfigureState
from slurmsync.features.replace.state import ReplaceState
from slurmsync.gate.guards import guard, is_refused
from slurmsync.gate.state import ExcStatesReading, KnownExcStates
from slurmsync.gate.suspend_exc_states import exc_states, honour_exc_states
from slurmsync.model.action import Action
from slurmsync.model.cluster import Kind
from slurmsync.model.drain import DrainSource, OutlookSource
from slurmsync.model.fleet import Fleet
from slurmsync.model.job import ReservationsReading
from slurmsync.model.request import Requests
from slurmsync.model.step import Step
from slurmsync.model.verdict import NodeRule, Verdict

if TYPE_CHECKING:
    from slurmsync.features.repair.rules import RepairRule
    from slurmsync.features.replace.rules import ReplaceRule


class Rulebook:
    def __init__(self, known: Knowledge, fleet: Fleet | None = None) -> None:
        self.known = known
        self.fleet = fleet.with_claims(known.claims()) if fleet else known.fleet()
        self.capacity = known.state(CapacityState)
        self._requests = known.state(Requests)
        nodes = known.state(NodesState)
        self.stops = Stops(self.fleet, nodes.losses)
        self.restarts = Restarts(self.fleet, self.stops, self._requests, nodes.comebacks)

    @property
    def rules(self) -> list[NodeRule]:
        """Each may amend the verdict that the decision table and the rules before it have left."""
        fleet = self.fleet
        rules: list[NodeRule | None] = [
            self._dyn_nodes,  # A dyn node whose VM is gone.
            self._repair,  # A drain that asks for host repair.
            self._flex_start,  # A Flex-start VM that is queued, or never joins.
            LeaksRule(fleet, self.health, self.stops),  # A VM that no node wants.
            self._remedies,  # A node that has a fault.
            DrainsRule(fleet, self._requests.retries, self._drain_sources),
            HoldsRule(fleet) if fleet.holds else None,
            self._old_size,  # A VM that Slurm rejects since its node got another size.
            self._replace,  # A node that is to get a new VM.
            self._lost_repairs,  # A drain for repair that Slurm will erase.
            # Last, since it reports whatever the others have left out of service.
            LeftOutRule(fleet, self.health, self.restarts, self.capacity.lacks_capacity),
        ]
        return [rule for rule in rules if rule is not None]

    def judge_all(self) -> dict[str, Verdict]:
        """Of the names that are some rule's candidates. SuspendExcStates has the last word."""
        verdicts = {name: self.table.classify(name) for name in self.table.candidates()}
        for rule in self.rules:
            for name in set(rule.candidates()):
                before = verdicts.get(name) or self.table.classify(name)
                verdicts[name] = self._amended(name, before, rule.judge(name, before))
        listed = self.exc_states or ()
        return {
            name: honour_exc_states(verdicts[name], self.fleet.nodes.get(name), listed)
            for name in sorted(verdicts)
        }

    def _amended(self, name: str, before: Verdict, after: Verdict) -> Verdict:
        if after.action is not before.action and is_refused(name, after, self.fleet):
            after = after.otherwise or before
        return after.telling(before.notice) if before.notice and not after.notice else after

    def steps_for(self, verdicts: Mapping[str, Verdict]) -> list[Step]:
        return steps_for(verdicts, self.restarts, knows_exc_states=self.exc_states is not None)

    @cached_property
    def exc_states(self) -> frozenset[str] | None:
        known = self.known
        return exc_states(known.state(KnownExcStates), known.reading(ExcStatesReading), self.fleet)

    @cached_property
    def table(self) -> DecisionTable:
        def under_repair_since(name: str) -> float:
            return health.since(name, Trouble.REPAIRING)

        health = self.health
        return DecisionTable(
            self.fleet, self.stops, self.capacity.vm_ran_in_this_boot, under_repair_since
        )

    @cached_property
    def health(self) -> Health:
        outlooks: list[OutlookSource] = [HoldsRule(self.fleet).outlook]
        outlooks += (source.outlook for source in self._drain_sources)
        outlooks.append(partial(outlook_behind_jobs, self.fleet))
        outlooks += (rule.outlook for rule in (self._repair, self._replace) if rule is not None)
        known = self.known
        readings = known.reading(HealthReading), known.reading(ReservationsReading)
        return Health(
            Classifier(self.stops, known.state(HealthState).made_whole(), *readings), outlooks
        )

    @cached_property
    def _drain_sources(self) -> list[DrainSource]:
        sources: list[DrainSource] = []
        config = self.known.state(ReconfigureState)
        if config.leaving or config.old_vms:
            from slurmsync.features.reconfigure.node_rules import ConfigDrains

            sources.append(ConfigDrains(self.fleet, config.old_vms))
        sources += [
            GracefulShutdowns(self.fleet),
            FaultNotices(self.fleet),
            CapacityDrains(self.fleet, self.capacity.resting),
        ]
        if unreserved := self.known.state(ChecksState).unreserved:
            from slurmsync.features.checks.drains import ChecksDrains

            sources.append(ChecksDrains(self.fleet, unreserved))
        return sources

    @property
    def _remedies(self) -> NodeRule | None:
        if not self.health.state.healing:
            return None
        from slurmsync.features.health.remedies.rules import RemediesRule

        return RemediesRule(self.health, self._requests.retries)

    @property
    def _dyn_nodes(self) -> NodeRule | None:
        if not self.fleet.cluster.of_kind(Kind.DYN):
            return None
        from slurmsync.features.dyn_nodes.rules import DynNodesRule

        return DynNodesRule(self.fleet)

    @cached_property
    def repairs_are_on(self) -> bool:
        return bool(
            self._requests.repairs or self._requests.unanswered or self.fleet.asking_for_repair()
        )

    @property
    def _repair(self) -> "RepairRule | None":
        if not self.repairs_are_on:
            return None
        from slurmsync.features.repair.rules import RepairRule

        return RepairRule(self.fleet, self.stops, self._requests)

    @property
    def _lost_repairs(self) -> NodeRule | None:
        if not self.repairs_are_on:
            return None
        from slurmsync.features.repair.rules import LostRepairsRule

        return LostRepairsRule(self.fleet)

    @property
    def _flex_start(self) -> NodeRule | None:
        if not any(nodeset.flex for nodeset in self.fleet.cluster.nodesets.values()):
            return None
        from slurmsync.features.flex_start.node_rule import FlexStartRule

        return FlexStartRule(self.fleet)

    @property
    def _old_size(self) -> NodeRule | None:
        if not self.fleet.claims.old_vms:
            return None
        from slurmsync.features.reconfigure.node_rules import OldSizeRule
        from slurmsync.features.replace.wanted import why_old_vm_stays

        templates = self.known.state(ReplaceState).templates
        return OldSizeRule(self.fleet, partial(why_old_vm_stays, self.fleet, templates))

    @property
    def _replace(self) -> "ReplaceRule | None":
        state = self.known.state(ReplaceState)
        if not state.rolls:
            return None
        from slurmsync.features.replace.rules import ReplaceRule

        return ReplaceRule(self.fleet, state)


def drains_for(names: Iterable[str] | None, known: Knowledge) -> list[Step]:
    """The drains and undrains that a pass would send to these nodes, or with None to all."""
    fleet = known.fleet()
    book = Rulebook(known, fleet if names is None else fleet.narrowed(names))
    steps = book.steps_for(book.judge_all())
    return guard((s for s in steps if s.action in (Action.DRAIN, Action.UNDRAIN)), fleet)
