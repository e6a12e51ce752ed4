"""Which nodes owe checks. Each is reserved before it can come back, so that users stay off it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from slurmsync.features.checks.state import ChecksState
from slurmsync.gate.guards import would_refuse
from slurmsync.model.action import POWER_DOWNS, Action, Topic, Wait
from slurmsync.model.cluster import Kind
from slurmsync.model.decision import Decision, Planned
from slurmsync.model.drain import DrainWish
from slurmsync.model.fleet import Fleet
from slurmsync.model.job import Reservation, ReservationsReading
from slurmsync.model.orders import CHECKS, Reserve
from slurmsync.model.reason import Why
from slurmsync.model.step import Step
from slurmsync.model.timers import FirstSeen

EMPTY_JOB = "empty job"  # Only the site's prolog and epilog judge the node.
_NO_RESERVATION = "it must pass its checks, but Slurm refuses to reserve it for them"
UNRESERVED = DrainWish(Topic.CHECKS, _NO_RESERVATION, f"{Why.UNCHECKED.value}: {_NO_RESERVATION}")
_END_A_DRAIN = (Action.RESUME, Action.UNDRAIN, *POWER_DOWNS)


def scripts_of(name: str, fleet: Fleet) -> tuple[str, ...]:
    nodeset = fleet.nodeset_of(name)
    if nodeset is None or nodeset.exclusive:
        return ()
    is_on_test = name in fleet.claims.on_test and nodeset.kind is Kind.VM
    return fleet.settings_of(name).checks or ((EMPTY_JOB,) if is_on_test else ())


def owes_checks(name: str, fleet: Fleet) -> bool:
    """Whether this node can owe checks. One that has failed them, or will stay off, owes none."""
    node, claims = fleet.nodes[name], fleet.claims
    has_failed = node.is_drained and node.reason.why is Why.FAILED_CHECK
    is_in_our_hands = name in claims.replacing or name in claims.on_test
    comes_back = name in claims.on_trial or (is_in_our_hands and name in fleet.static)
    stays_off = node.is_off and not comes_back
    return bool(scripts_of(name, fleet)) and not (has_failed or stays_off)


def owed(fleet: Fleet, reserved: ReservationsReading) -> dict[str, Reservation]:
    """Our reservations for checks, by node."""
    return {
        each.nodes: each
        for key, each in sorted((reserved.reservations or {}).items())
        if key == each.nodes + CHECKS and each.is_like_ours_on(each.nodes)
        if each.nodes in fleet.nodes and fleet.is_managed(each.nodes)
    }


def being_reserved(planned: Planned) -> set[str]:
    return {s.name for s in planned.steps if (s.action, s.topic) == (Action.RESERVE, Topic.CHECKS)}


class Reserver(NamedTuple):
    fleet: Fleet
    state: ChecksState
    reserved: ReservationsReading
    planned: Planned

    def reserve(self, names: Iterable[str]) -> Decision:
        """Those of these nodes that have checks, and are not reserved."""
        owing = {name for name in names if owes_checks(name, self.fleet)}
        wanted = owing - owed(self.fleet, self.reserved).keys()
        why = "users must stay off it until it has passed its checks"
        steps = [
            Step(Action.RESERVE, name, Topic.CHECKS, why, order=Reserve(name + CHECKS))
            for name in sorted(wanted - being_reserved(self.planned))
        ]
        rows = {**self.state.checks, **dict.fromkeys(wanted, FirstSeen("owed", self.fleet.now))}
        return Decision(steps, states=[self.state._replace(checks=rows)])

    def before_nodes_return(self, steps: Sequence[Step], away: Iterable[str]) -> Decision:
        """These steps, with reservations for the nodes that may come back after them.

        Google or a person may start a machine too, and Slurm takes a node back as it registers.
        So the nodes that are already `away` are reserved as well.
        """
        if self.reserved.reservations is None:
            why = "it is not reserved for its checks yet"
            return Decision(
                [s.wait(Wait.NOT_READY, why) if self._brings_back(s) else s for s in steps]
            )
        ready = [step for step in steps if not step.waiting]
        names = {step.name for step in ready if self._brings_back(step) or _takes_out(step)}
        names.update(away)
        # A reservation that fails stops its node's later steps, so these ask for none here.
        fenced = self._fenced_by_a_drain(names, ready)
        drains = [self._drain(name) for name in fenced if not self.fleet.nodes[name].is_drained]
        return Decision([*steps, *drains]).then(self.reserve(names.difference(fenced)))

    def _fenced_by_a_drain(self, names: set[str], ready: Sequence[Step]) -> list[str]:
        """Those that Slurm would not reserve, and whose steps would leave a drain in place."""
        fleet = self.fleet
        refused = names.intersection(self.state.unreserved)
        refused -= {step.name for step in ready if step.action in _END_A_DRAIN}

        def can_be_drained(name: str) -> bool:
            is_drained = fleet.nodes[name].is_drained
            return is_drained or not would_refuse(Action.DRAIN, name, Topic.CHECKS, fleet)

        return sorted(name for name in refused if owes_checks(name, fleet) and can_be_drained(name))

    def _drain(self, name: str) -> Step:
        topic, why, reason = UNRESERVED
        return Step(Action.DRAIN, name, topic, why, *self.fleet.pair(name), reason)

    def _brings_back(self, step: Step) -> bool:
        is_mended = step.name in self.fleet.claims.on_test or step.topic is Topic.REPAIR
        reopens = is_mended and step.action in (Action.RESUME, Action.UNDRAIN, Action.POWER_UP)
        return (reopens or step.action is Action.START) and owes_checks(step.name, self.fleet)


def _takes_out(step: Step) -> bool:
    if step.topic in (Topic.REPLACE, Topic.HEAL):
        return step.action is not Action.DRAIN
    return step.action is Action.DOWN and step.machine is not None
