"""Says once in each pass which remedy is due for each node, and what stands in its way."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from slurmsync.features.health.remedies.effects import after_this_pass
from slurmsync.features.health.remedies.ladder import (
    DAY,
    GIVE_UP,
    LIMIT_OF_RULES,
    fault_of,
    next_remedy,
)
from slurmsync.features.health.remedies.shared_faults import follow_breakers
from slurmsync.features.health.state import (
    Healing,
    HealthState,
    Obstacle,
    OpenOutage,
    Outage,
    Remedy,
    Test,
    Trouble,
)
from slurmsync.features.health.troubles import Classifier
from slurmsync.model.boot import BootEnd
from slurmsync.model.breaker import Trial
from slurmsync.model.drain import is_drained_as
from slurmsync.model.fleet import Fleet
from slurmsync.model.machine import StopCause
from slurmsync.model.node import Node
from slurmsync.model.reason import Why
from slurmsync.model.request import Requests
from slurmsync.model.settings import Cure

_SPOT_NOTICE = 150  # The longest, and then the shutdown.


class Circumstances(NamedTuple):
    """What remedies need to know of the rest of the pass."""

    requests: Requests
    boot_ends: Sequence[BootEnd]
    without_new_vms: Collection[str]  # The nodesets that rest, or whose roll has stopped.


def follow_remedies(
    state: HealthState, classifier: Classifier, around: Circumstances
) -> HealthState:
    """`state` has this pass's outages."""
    fleet = classifier.fleet
    healed = _healed(state, fleet)
    state = _with_effects(_without_the_old(state, fleet.now), around, fleet)
    planner = _Planner(state, classifier, around.without_new_vms)
    rows = ((name, planner.healing_of(name)) for name in state.outages)
    state = state._replace(healing={name: row for name, row in rows if row != Healing()})
    breakers, healing = follow_breakers(state, healed, fleet)
    return _admitted(state._replace(shared_faults=breakers, healing=healing), fleet)


def _healed(state: HealthState, fleet: Fleet) -> set[str]:
    def has_worked(outage: Outage) -> bool:
        node = fleet.nodes.get(outage.node)
        return outage.ended == fleet.now and bool(outage.attempts and node and node.is_up)

    return {outage.node for outage in state.ended_outages.values() if has_worked(outage)}


def _without_the_old(state: HealthState, now: float) -> HealthState:
    rebooted = {name: row for name, row in state.rebooted.items() if now < row.since + DAY}
    return state._replace(rebooted=rebooted, relapses=LIMIT_OF_RULES.recent(state.relapses, now))


def _with_effects(state: HealthState, around: Circumstances, fleet: Fleet) -> HealthState:
    failed_boots = {end.name: end for end in around.boot_ends if end.failure}
    outages = dict(state.outages)
    for name, watch in state.outages.items():
        if watch.outage.under_way and name in fleet.nodes and fleet.has_seen(name):
            outage = after_this_pass(watch, failed_boots.get(name), around.requests, fleet)
            outages[name] = watch if outage is watch.outage else watch._replace(outage=outage)
    return state._replace(outages=outages)


class _Planner(NamedTuple):
    """Looks at each node by itself."""

    state: HealthState
    classifier: Classifier
    without_new_vms: Collection[str]

    def healing_of(self, name: str) -> Healing:
        fleet, watch = self.classifier.fleet, self.state.outages[name]
        row = self.state.healing.get(name, Healing())._replace(due=None, obstacle=None)
        if name not in fleet.nodes or not fleet.has_seen(name):
            return row
        fault = fault_of(name, watch.trouble, fleet)
        row = row._replace(
            fault=_lasting_fault(fault, watch, row),
            handed_over=self._still_handed_over(name, row),
            test=self._test_of(name, watch, row),
        )
        if fault and not watch.outage.under_way:
            due, obstacle = next_remedy(watch, row, self.state, fleet)
            return row._replace(due=due, obstacle=self._obstacle(name, due) if due else obstacle)
        return row

    def _still_handed_over(self, name: str, row: Healing) -> str | None:
        fleet = self.classifier.fleet
        node = fleet.nodes[name]
        if node.is_down_by_person and not node.is_drained:
            is_the_same = row.handed_over == node.reason.head
            return (
                node.reason.head if is_the_same or self._was_down_for_its_preemption(name) else None
            )
        rule = fleet.rule_for(node)
        is_ruled = rule is not None and rule.action is not Cure.REPORT
        if not (is_ruled or self.classifier.has_failed_our_test(name, node)):
            return None
        has_nothing_to_lose = name not in fleet.machines and not fleet.hold_on(name)
        is_the_same = row.handed_over == node.reason.head
        return node.reason.head if is_the_same or has_nothing_to_lose else None

    def _was_down_for_its_preemption(self, name: str) -> bool:
        """A site's shutdown script may set its node DOWN at the notice. That is no person."""
        fleet, loss = self.classifier.fleet, self.classifier.stops.loss_of(name)
        node, machine = fleet.nodes[name], fleet.machines.get(name)
        if not (loss and loss.cause is StopCause.PREEMPTION and machine and machine.stopped):
            return False
        went_down = node.reason_time - (fleet.seen.skew or 0)
        return machine.is_stopped and -_SPOT_NOTICE <= went_down - machine.stopped <= 1

    def _test_of(self, name: str, watch: OpenOutage, row: Healing) -> Test:
        fleet = self.classifier.fleet
        if row.test is Test.RESERVED:
            return Test.RESERVED if self.classifier.is_under_test(name) else Test.NONE
        has_our_drain = is_drained_as(fleet.nodes[name], Why.FAULT_NOTICE)
        return Test.OWED if has_our_drain else row.test

    def _obstacle(self, name: str, remedy: Remedy) -> Obstacle | None:
        fleet = self.classifier.fleet
        node, machine = fleet.nodes[name], fleet.machines[name]
        if node.has_jobs:
            return Obstacle.JOBS
        if fleet.is_worked_on(name):
            return Obstacle.WORKED_ON
        if remedy is Remedy.MAINTENANCE and not machine.can_reschedule:
            return Obstacle.FIXED_DATE
        if remedy is Remedy.REBOOT and self.classifier.reading.has_reboot_program is None:
            return Obstacle.UNREAD
        would_get_none = fleet.nodeset_name_of(name) in self.without_new_vms
        return Obstacle.NO_NEW_VMS if remedy is Remedy.REPLACE and would_get_none else None


def _lasting_fault(fault: str, watch: OpenOutage, row: Healing) -> str:
    """A node keeps its fault while its remedies run, unless people take it over."""
    if watch.trouble in (Trouble.PERSON, Trouble.HELD):
        return ""
    return row.fault if row.fault and watch.outage.attempts[row.retried :] else fault


def _admitted(state: HealthState, fleet: Fleet) -> HealthState:
    """With the obstacles that other nodes make. A node that has none goes ahead."""
    busy = Counter(map(fleet.nodeset_name_of, _giving_up(state, fleet)))
    healing = dict(state.healing)
    for name, row in state.healing.items():
        if row.due is None or row.obstacle:
            continue
        if obstacle := _among_others(name, row, state, busy, fleet):
            healing[name] = row._replace(obstacle=obstacle)
            continue
        busy[fleet.nodeset_name_of(name)] += row.due in GIVE_UP
        healing[name] = _going_ahead(row, fleet.nodes[name])
    return state._replace(healing=healing)


def _giving_up(state: HealthState, fleet: Fleet) -> Iterator[str]:
    # A roll may keep a node drained for as long as its job runs, and that node still works.
    working = fleet.where(lambda node, _: node.runs_jobs) if fleet.claims.replacing else ()
    yield from fleet.claims.replacing.difference(working)
    for name in state.healing:
        attempt = state.outages[name].outage.under_way
        if attempt and attempt.remedy in GIVE_UP:
            yield name


def _among_others(
    name: str, row: Healing, state: HealthState, busy: Counter[str], fleet: Fleet
) -> Obstacle | None:
    breaker = state.shared_faults.get(row.breaker)
    if breaker and not breaker.admits(name):
        return Obstacle.FAILED_TRIAL if breaker.trial is Trial.FAILED else Obstacle.SHARED
    nodeset = fleet.nodeset_of(name)
    if row.due not in GIVE_UP or nodeset is None:
        return None
    if state.outages[name].trouble is Trouble.DEAD and not fleet.any_node_answers():
        return Obstacle.CUT_OFF
    budget = fleet.settings.of(nodeset.name).replace_at_once.of(nodeset.size)
    return Obstacle.BUDGET if busy[nodeset.name] >= budget else None


def _going_ahead(row: Healing, node: Node) -> Healing:
    """A node that only hung is well once its slurmd answers, and its job should not wait."""
    needs_a_test = node.is_drained or row.due is not Remedy.RESET
    test = Test.OWED if needs_a_test and row.test is Test.NONE else row.test
    is_anothers_drain = node.is_drained and not node.is_drained_by_us
    return row._replace(
        test=test, handed_over=node.reason.head if is_anothers_drain else row.handed_over
    )
