"""How a replacement that has begun is getting on."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from slurmsync.features.health.state import Trouble
from slurmsync.features.replace.state import Replacement, ReplaceState, Stage
from slurmsync.features.replace.wanted import may_begin
from slurmsync.model.boot import BootEnd
from slurmsync.model.cluster import Nodeset
from slurmsync.model.drain import is_drained_as
from slurmsync.model.fleet import Fleet
from slurmsync.model.job import PlacedJob, Reservation
from slurmsync.model.machine import Machine
from slurmsync.model.node import Flag, Node
from slurmsync.model.orders import CHECKS
from slurmsync.model.reason import Why
from slurmsync.model.words import duration


class End(NamedTuple):
    """With no field set, the replacement was only called off."""

    done: bool = False
    came_up: bool = False  # On a new VM.
    failure: str = ""


class Surroundings(NamedTuple):
    """What a roll needs to know of the rest of the pass."""

    trouble_of: Callable[[str], Trouble | None]
    boot_ends: Sequence[BootEnd] = ()
    reservations: Mapping[str, Reservation] | None = None  # None if they were not read.
    brake_holds_steps: bool = False
    brake_room: Callable[[], int] = lambda: 0  # For deletes.
    gap: float = 0  # The seconds since the last pass.
    jobs: Sequence[PlacedJob] | None = None  # On the nodes to be replaced. None if not read.

    def owes_checks(self, name: str) -> bool:
        return name + CHECKS in (self.reservations or ())

    def has_no_deadline(self, name: str) -> bool:
        """It is held, or waits for Flex-start capacity. Either may take days."""
        return self.trouble_of(name) in (Trouble.HELD, Trouble.QUEUED)


class Follower:
    """Gives each row as it is after this pass, or says how it has ended."""

    def __init__(self, fleet: Fleet, around: Surroundings) -> None:
        self._fleet = fleet
        self._around = around
        self._failed_boots = {end.name: end for end in around.boot_ends if end.failure}

    def advance(self, name: str, row: Replacement) -> Replacement | End:
        fleet = self._fleet
        if row.back:
            return row
        if not fleet.has_seen(name):
            return self._with_timer_reset(row)
        if self._around.gap > fleet.settings_of(name).stuck_after:
            row = self._with_timer_reset(row)
        node, nodeset = fleet.nodes.get(name), fleet.nodeset_of(name)
        if node is None or nodeset is None:
            return End()
        if row.leg is Stage.RETURNING:
            return self._returning(name, node, row)
        return self._draining(name, node, nodeset, row) if row.has_begun else End()

    def _with_timer_reset(self, row: Replacement) -> Replacement:
        """Time in which nothing could happen does not count towards a failure."""
        return row._replace(since=self._fleet.now)

    def _draining(
        self, name: str, node: Node, nodeset: Nodeset, row: Replacement
    ) -> Replacement | End:
        fleet = self._fleet
        if _has_left(node, fleet.machines.get(name), row):
            return row._replace(
                leg=Stage.RETURNING, since=fleet.now, template=nodeset.template, parked=False
            )
        if not may_begin(name, row, fleet):
            return End()
        if node.has_jobs:
            return self._with_timer_reset(row)._replace(parked=not row.drain)
        if row.parked or fleet.pause or self._around.brake_holds_steps:
            return self._with_timer_reset(row)
        return self._within(fleet.settings_of(name).stuck_after, row, "power-down")

    def _within(self, limit: float, row: Replacement, missing: str) -> Replacement | End:
        is_late = self._fleet.now >= row.since + limit
        return End(failure=f"no {missing} in {duration(limit)}") if is_late else row

    def _returning(self, name: str, node: Node, row: Replacement) -> Replacement | End:
        fleet = self._fleet
        if failed := self._failed_boots.get(name):
            return End(failure=failed.story)
        if row.job and (refusal := _refusal_under_our_drain(name, node, fleet)):
            return End(failure=refusal)
        if is_back(name, row, fleet):
            if failure := drain_of_new_vm(name, node, fleet):
                return End(failure=failure)
            if not node.has(Flag.NOT_RESPONDING):
                return self._once_checked(name, row)
        return self._not_back(name, node, row)

    def _once_checked(self, name: str, row: Replacement) -> Replacement | End:
        may_owe_checks = self._around.reservations is None or self._around.owes_checks(name)
        if self._fleet.settings_of(name).checks and may_owe_checks:
            return self._with_timer_reset(row)
        return End(done=True, came_up=True)

    def _not_back(self, name: str, node: Node, row: Replacement) -> Replacement | End:
        fleet = self._fleet
        if fleet.drained_by_person(node) and not node.is_rebooting:
            return End()
        if self._may_stay_off(name, node, row):
            return End(done=True)
        if fleet.pause or self._around.has_no_deadline(name):
            return self._with_timer_reset(row)
        patience = fleet.settings_of(name).stuck_after
        if node.has(Flag.POWERING_DOWN) and fleet.now >= row.since + patience:
            row = row._replace(job="")  # To cut a long SuspendTimeout short ends the drain too.
        to_go_and_come_back = 2 * patience
        return self._within(to_go_and_come_back, row, "return")

    def _may_stay_off(self, name: str, node: Node, row: Replacement) -> bool:
        must_come_up = row.first or name in self._fleet.static
        if must_come_up or name in self._fleet.machines or node.is_down or not node.is_off:
            return False
        if row.job:
            is_ours_to_open = is_drained_as(node, Why.REPLACING) or not node.is_drained
            return is_ours_to_open and node.has(Flag.POWERED_DOWN)
        return not node.is_drained


def _refusal_under_our_drain(name: str, node: Node, fleet: Fleet) -> str:
    """Why the resume program made no VM. A drain hides that from all who follow boots."""
    as_slurm_has_it = fleet.seen.snapshot.nodes[name].without(Flag.DRAIN)
    if node.is_drained_by_us and as_slurm_has_it.refusal:
        return f"{as_slurm_has_it.refusal} ({as_slurm_has_it.reason.text:.200})"
    return ""


def _has_left(node: Node, machine: Machine | None, row: Replacement) -> bool:
    is_going = node.is_off or (node.has(Flag.POWER_DOWN) and not node.has_jobs)
    return is_going or machine is None or machine.id != row.machine


def is_back(name: str, row: Replacement, fleet: Fleet) -> bool:
    node, machine = fleet.pair(name)
    if not (node and machine and node.is_up and machine.is_running):
        return False
    return machine.id != row.machine and not node.is_rebooting and node.has_joined(machine)


def nodes_away(state: ReplaceState, fleet: Fleet) -> list[str]:
    """Those that have left for their new VM, and are not back."""
    return [
        name
        for name, row in state.replacements.items()
        if row.leg is Stage.RETURNING and name in fleet.nodes and not is_back(name, row, fleet)
    ]


def mark_left(name: str, row: Replacement, fleet: Fleet) -> Replacement | None:
    """However a row ends, a person's mark stands for as long as the VM that they meant."""
    node, machine = fleet.pair(name)
    if not (node and machine and machine.id == row.marked):
        return None
    return Replacement(row.marked, row.since, row.why, row.marked, row.drain)


def drain_of_new_vm(name: str, node: Node, fleet: Fleet) -> str:
    is_theirs = node.is_drained and not (fleet.hold_on(name) or node.is_drained_by_us)
    if is_theirs:
        return f"a drain: {node.reason.head:.200}"
    # Slurm may leave the reason of a drained node as it is.
    is_rejected = is_drained_as(node, Why.REPLACING) and node.has(Flag.INVALID_REG)
    return "a VM that Slurm rejects" if is_rejected else ""
