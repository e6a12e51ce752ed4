"""How a replacement that has begun is getting on."""

from collections.abc import Mapping
from typing import NamedTuple

from slurmsync.features.capacity.rests import Ending
from slurmsync.features.replace.wanted import may_begin
from slurmsync.model.machine import Mark, Phase
from slurmsync.model.memory import Replacement, Stage
from slurmsync.model.node import Flag, Node
from slurmsync.model.orders import CHECKS
from slurmsync.model.reason import Why
from slurmsync.model.settings import Cure
from slurmsync.model.situation import Situation
from slurmsync.model.words import duration


class End(NamedTuple):
    done: bool = False
    came_up: bool = False  # On a new VM.
    failure: str = ""


def advance(
    name: str, row: Replacement, failures: Mapping[str, Ending], situation: Situation
) -> Replacement | End:
    node, machine = situation.pair(name)
    is_blind, last = not situation.has_seen(name), situation.memory.clocks.get("last")
    if is_blind or (last and last.gap > situation.settings_of(name).stuck_after):
        row = row._replace(since=situation.now)
    if is_blind:
        return row
    if node is None or (nodeset := situation.nodeset_of(name)) is None:
        return End()
    if row.cure is Cure.REPAIR:  # The rule for host repair does the rest.
        goes_on = name in situation.memory.repairs or may_begin(name, row, situation)
        return row if goes_on and situation.rule_in_force(node) else End(done=not node.is_drained)
    if row.leg is Stage.RETURNING:
        return _returning(name, row, failures.get(name), situation)
    if row.leg is Stage.WAITING:
        return End()
    if row.cure is Cure.REBOOT:
        has_left = node.is_rebooting or node.slurmd_started != row.slurmd
    else:
        is_going = node.is_off or (node.has(Flag.POWER_DOWN) and not node.has_jobs)
        has_left = is_going or machine is None or machine.id != row.machine
    if has_left:
        return row._replace(leg=Stage.RETURNING, since=situation.now, template=nodeset.template)
    if not may_begin(name, row, situation):
        return End()
    if node.has_jobs or situation.pause or situation.memory.braked:
        return row._replace(since=situation.now)
    limit = situation.settings_of(name).stuck_after
    failure = f"no {'reboot' if row.cure is Cure.REBOOT else 'power-down'} in {duration(limit)}"
    return row if situation.now < row.since + limit else End(failure=failure)


def mark_left(name: str, row: Replacement, situation: Situation) -> Replacement | None:
    """However a row ends, a person's mark stands for as long as the VM that they meant."""
    node, machine = situation.pair(name)
    if not (node and machine and machine.id == row.marked):
        return None
    why = "it is marked for a new VM" if row.drain else row.why
    return Replacement(row.marked, row.since, why, row.marked)


def is_back(name: str, row: Replacement, situation: Situation) -> bool:
    node, machine = situation.pair(name)
    if not (node and machine and node.is_up and machine.phase is Phase.RUNNING):
        return False
    is_new = (
        node.slurmd_started != row.slurmd if row.cure is Cure.REBOOT else machine.id != row.machine
    )
    return is_new and not node.is_rebooting and node.has_joined(machine)


def drain_of_new_vm(name: str, node: Node, situation: Situation) -> str:
    is_theirs = node.is_drained and not (situation.hold_on(name) or node.is_drained_by_us)
    return f"a drain: {node.reason.head:.200}" if is_theirs else ""


def _returning(
    name: str, row: Replacement, failed: Ending | None, situation: Situation
) -> Replacement | End:
    node, machine, now = situation.nodes[name], situation.machines.get(name), situation.now
    back, held = is_back(name, row, situation), situation.hold_on(name)
    if failed:
        return End(failure=failed.failure + (f" ({failed.words})" if failed.words else ""))
    if back and (drain := drain_of_new_vm(name, node, situation)):
        again = row.drain and situation.rule_for(node) and node.reason.why is not Why.FAILED_CHECK
        return End() if again else End(failure=drain)
    if back and not node.has(Flag.NOT_RESPONDING):
        reservations, has_checks = situation.seen.reservations, situation.settings_of(name).checks
        if has_checks and (reservations is None or name + CHECKS in reservations):
            return row._replace(since=now)
        return End(done=True, came_up=row.cure is Cure.REPLACE)
    if situation.drained_by_person(node) and not node.is_rebooting:
        return End()
    stays_off = not (row.first or name in situation.static) and machine is None and node.is_off
    if stays_off and not (node.is_down or node.is_drained):
        return End(done=True)
    nodeset = situation.nodeset_of(name)
    queued = (
        machine.mark is Mark.QUEUED if machine else nodeset and nodeset.flex and node.is_booting
    )
    if held or queued or situation.pause:
        return row._replace(since=now)
    limit = 2 * situation.settings_of(name).stuck_after  # To go, and to come back.
    return row if now < row.since + limit else End(failure=f"no return in {duration(limit)}")
