"""Watches every node that takes no jobs, and every machine that costs money for nothing."""

from enum import Enum
from typing import NamedTuple

from slurmsync.features.nodes.restarts import is_preserved
from slurmsync.model.hold import NEVER
from slurmsync.model.machine import Machine, Mark, Phase
from slurmsync.model.memory import FirstSeen, first_seen
from slurmsync.model.node import Flag, Node
from slurmsync.model.reason import Why
from slurmsync.model.settings import Cure
from slurmsync.model.situation import Situation

LONGEST_REPAIR = 86400


class Trouble(Enum):
    STOPPED = "its VM is stopped behind a node that is powered down or gone"
    DEAD = "it is stuck: its machine runs, but its slurmd is dead"
    BOOTING = "it is stuck booting"
    UNSCHEDULABLE = "it is stuck: its machine runs, but it can take no jobs"
    REPAIRING = "its machine is under repair"
    OUT = "it takes no jobs"  # For any other cause, so that none is missed.


class Way(NamedTuple):
    """By when a node that takes no jobs will do so, or be reported."""

    until: float
    says: str = ""


def takes_jobs(node: Node, phase: Phase | None) -> bool:
    """Whether it is in service, or off and able to boot for a job."""
    barred = Flag.NOT_RESPONDING, Flag.COMPLETING, Flag.INVALID_REG, Flag.REBOOT_ISSUED
    if node.has(*barred) or node.is_drained or node.is_down or not node.has_known_state:
        return False
    if node.is_up:
        return phase is Phase.RUNNING
    moving = node.has(Flag.POWERING_DOWN, Flag.POWER_DOWN) or node.has_jobs
    return phase is None and node.is_off and not moving


def trouble_with(name: str, situation: Situation) -> Trouble | None:
    node, machine = situation.pair(name)
    if not situation.is_managed(name):
        return None
    if trouble := _known_trouble(name, node, machine, situation):
        return trouble
    parked = machine and machine.mark is Mark.PARKED and is_preserved(machine, situation)
    phase = machine.phase if machine and not parked else None
    if node and name in situation.seen.turning_over:
        node = node._replace(flags=node.flags - {Flag.COMPLETING})
    return Trouble.OUT if node and not takes_jobs(node, phase) else None


def way_of(name: str, situation: Situation) -> Way | None:
    """None for a node that takes jobs, or is not ours."""
    if (trouble := trouble_with(name, situation)) is None or name not in situation.nodes:
        return None
    node, machine = situation.nodes[name], situation.machines.get(name)
    if (rule := situation.rule_for(node)) and rule.action is Cure.REPORT:
        return Way(0)
    if way := _on_purpose(name, situation):
        return way
    if trouble is Trouble.OUT and node.has(Flag.POWERING_UP):
        return Way(NEVER, "it waits for capacity, until its partition's ResumeTimeout")
    since = in_trouble_since(name, trouble, situation)
    if situation.drained_by_person(node) and node.reason_time:
        since = min(since, node.reason_time)
    elif machine and machine.stopped and machine.phase is Phase.STOPPED and node.is_down:
        since = min(
            since, max(machine.stopped + situation.now - situation.cloud_now, node.reason_time)
        )
    return Way(
        since + situation.settings_of(name).stuck_after, "if it is still out, it is reported"
    )


def _on_purpose(name: str, situation: Situation) -> Way | None:
    node = situation.nodes[name]
    nodeset, repair = situation.nodeset_of(name), situation.memory.repairs.get(name)
    window = situation.seen.windows.get(nodeset.name) if nodeset else None
    ours = node.reason.why if node.is_drained_by_us else None
    if hold := situation.hold_on(name):
        return Way(max(hold.until, situation.now + 1))
    rest = situation.memory.rests.get(nodeset.name) if nodeset else None
    if ours is Why.RESTING and rest and rest.reopened is None:
        return Way(NEVER)  # The rest is a finding of its own.
    if ours is Why.LEAVING and name in situation.leaving:
        return Way(NEVER, "it goes with the new config, once no job needs it")  # Likewise.
    if ours is Why.RESIZING and name in situation.resizing:
        return Way(NEVER, "it gets its new size once its nodeset has no job")  # Likewise.
    if ours is Why.PENDING_STOP and situation.is_shutting_down(name):
        return Way(NEVER, "it goes DOWN when its VM stops")  # Google limits a graceful shutdown.
    if ours is Why.UNRESERVED and window and situation.cloud_now < window[0]:
        return Way(window[0] + situation.now - situation.cloud_now, "its reservation begins")
    asked = node.is_rebooting or node.has(Flag.POWER_DOWN) or situation.asks_for_repair(node)
    asked = asked or situation.is_being_replaced(name) or situation.rule_for(node) is not None
    if (
        asked
        and node.is_drained
        and node.runs_jobs
        and _is_well(node, situation.machines.get(name))
    ):
        return Way(NEVER, "what its drain asks for is done once its jobs have ended")
    if repair and not repair.finished:
        return Way(repair.sent + LONGEST_REPAIR, "the repair of its host times out")
    roll = situation.memory.rolls.get(nodeset.name) if nodeset else None
    rule = None if situation.is_being_replaced(name) else situation.rule_for(node)
    if roll and roll.moving and rule and rule.reason not in roll.shared:
        return Way(NEVER, "its drain rule acts once the nodes before it are back")
    return None


def _is_well(node: Node, machine: Machine | None) -> bool:
    barred = Flag.NOT_RESPONDING, Flag.COMPLETING
    return bool(machine and machine.phase is Phase.RUNNING and not node.has(*barred))


def long_completing(situation: Situation) -> list[str]:
    """Either an epilog hangs, or every pass has met another short job's."""
    known, start = situation.memory.troubles, situation.now - situation.settings.soonest_stuck
    names = situation.where(lambda node, _: node.is_up and node.has(Flag.COMPLETING))
    return [name for name in names if name in known and known[name].since <= start]


def overdue(situation: Situation) -> list[str]:
    """Trouble that passes have watched for long enough, or whose age a timestamp may show."""
    known, start = situation.memory.troubles, situation.now - situation.settings.soonest_stuck
    late = [name for name, row in known.items() if row.since <= start]
    for name in (
        *situation.where(lambda node, phase: phase and not node.is_up),
        *situation.without_node,
    ):
        vm = situation.machines[name]
        changed = vm.started if vm.phase is Phase.RUNNING else vm.stopped
        if name in known and changed and changed <= start + situation.cloud_now - situation.now:
            late.append(name)
    return [name for name in late if name in situation.nodes or name in situation.machines]


def _known_trouble(
    name: str, node: Node | None, machine: Machine | None, situation: Situation
) -> Trouble | None:
    if node and node.has(Flag.POWERING_UP):
        nodeset = situation.nodeset_of(name)
        queued = machine.mark is Mark.QUEUED if machine else nodeset and nodeset.flex
        return None if queued else Trouble.BOOTING
    if machine is None or not machine.ours or (node and situation.asks_for_repair(node)):
        return None
    if node is None or node.is_off:
        gone = node.has(Flag.POWERED_DOWN) if node else not situation.place(name).defined
        halted = machine.phase in (Phase.STOPPED, Phase.SUSPENDED)
        return Trouble.STOPPED if gone and halted and not is_preserved(machine, situation) else None
    if machine.phase is Phase.REPAIRING:
        return Trouble.REPAIRING
    if machine.phase is not Phase.RUNNING or node.is_rebooting or node.is_drained_by_us:
        return None
    if node.has(Flag.NOT_RESPONDING) or (node.is_down and not node.has_joined(machine)):
        return Trouble.DEAD
    is_idle = (node.is_down or node.is_drained) and not node.has_jobs
    return Trouble.UNSCHEDULABLE if is_idle and not situation.rule_for(node) else None


def candidates(situation: Situation) -> list[str]:
    out = situation.where(lambda node, phase: not takes_jobs(node, phase))
    return [*out, *situation.without_node]


def watch(situation: Situation) -> dict[str, FirstSeen]:
    """Since when each name has been in trouble."""
    known = situation.memory.troubles
    return {
        name: first_seen(known.get(name), _key(name, trouble, situation), situation.now)
        for name in candidates(situation)
        if (trouble := trouble_with(name, situation))
    }


def in_trouble_since(name: str, trouble: Trouble, situation: Situation) -> float:
    sighting = situation.memory.troubles.get(name)
    same = sighting and sighting.what == _key(name, trouble, situation)
    return sighting.since if sighting and same else situation.now


def leak_of(name: str, situation: Situation) -> Trouble | None:
    """Trouble that has lasted long enough to tell a person."""
    trouble = trouble_with(name, situation)
    if trouble is None or trouble in (Trouble.REPAIRING, Trouble.OUT) or situation.hold_on(name):
        return None
    lasted = situation.now - in_trouble_since(name, trouble, situation)
    node, machine = situation.pair(name)
    # Where the timestamps show that it is old news, there is no need to watch it first.
    if machine and machine.stopped and trouble is Trouble.STOPPED:
        lasted = max(lasted, situation.cloud_now - machine.stopped)
    elif machine and machine.started and node and node.is_down and trouble is Trouble.DEAD:
        lasted = max(lasted, situation.cloud_now - machine.started)
    return trouble if lasted >= situation.settings_of(name).stuck_after else None


def _key(name: str, trouble: Trouble, situation: Situation) -> str:
    machine = situation.machines.get(name)
    if trouble is Trouble.OUT:  # It lasts through any steps of ours, until a slurmd has joined.
        node = situation.nodes[name]
        return "CLOSED" if _on_purpose(name, situation) else f"OUT {node.slurmd_started}"
    if machine is None:
        return trouble.name
    # Trouble starts anew with each run of a VM, and a stuck boot with each step towards one.
    key = f"{trouble.name} {machine.id} {machine.started}"
    return f"{key} {machine.status}" if trouble is Trouble.BOOTING else key
