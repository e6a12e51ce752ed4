"""How a replacement that has begun is getting on."""

from collections.abc import Mapping
from typing import NamedTuple

from slurmsync.core.model.machine import Mark, Phase
from slurmsync.core.model.memory import Leg, Replacement
from slurmsync.core.model.node import Flag
from slurmsync.core.model.orders import CHECKS
from slurmsync.core.model.reason import Why
from slurmsync.core.model.settings import Cure
from slurmsync.core.model.situation import Situation
from slurmsync.core.recovery.rests import Ending
from slurmsync.core.replacing.wanted import may_begin
from slurmsync.core.words import duration


class End(NamedTuple):
    done: bool = False
    came_up: bool = False  # On a new VM.
    failure: str = ""


def advance(
    name: str, row: Replacement, failures: Mapping[str, Ending], situation: Situation
) -> Replacement | End:
    node, machine = situation.pair(name)
    if not situation.has_seen(name):
        return row
    if node is None:
        return End()
    if row.cure is Cure.REPAIR:  # The rule for host repair does the rest.
        goes_on = name in situation.memory.repairs or may_begin(name, row, situation)
        return row if goes_on and situation.rule_in_force(node) else End(done=not node.is_drained)
    if row.leg is Leg.RETURNING:
        return _returning(name, row, failures.get(name), situation)
    has_old_vm = machine is not None and machine.id == row.machine
    if row.leg is Leg.WAITING:
        return row if has_old_vm and row.asked else End()
    if row.cure is Cure.REBOOT:
        has_left = node.is_rebooting or node.slurmd_started != row.slurmd
    else:
        has_left = (
            node.is_off or not has_old_vm or (node.has(Flag.POWER_DOWN) and not node.has_jobs)
        )
    if has_left:
        return row._replace(leg=Leg.RETURNING, since=situation.now)
    return row if may_begin(name, row, situation) else step_back(row)


def step_back(row: Replacement) -> Replacement | End:
    return row._replace(leg=Leg.WAITING, first=False) if row.asked else End()


def is_back(name: str, row: Replacement, situation: Situation) -> bool:
    node, machine = situation.pair(name)
    if not (node and machine and node.is_up and machine.phase is Phase.RUNNING):
        return False
    is_new = (
        node.slurmd_started != row.slurmd if row.cure is Cure.REBOOT else machine.id != row.machine
    )
    return is_new and not node.is_rebooting and node.has_joined(machine)


def _returning(
    name: str, row: Replacement, failed: Ending | None, situation: Situation
) -> Replacement | End:
    node, machine, now = situation.nodes[name], situation.machines.get(name), situation.now
    back, held = is_back(name, row, situation), situation.hold_on(name)
    if failed:
        return End(failure=failed.failure + (f" ({failed.words})" if failed.words else ""))
    if back and node.is_drained and not (held or node.is_drained_by_us):
        again = row.drain and situation.rule_for(node) and node.reason.why is not Why.FAILED_CHECK
        return End() if again else End(failure=f"a drain: {node.reason.head:.200}")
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
