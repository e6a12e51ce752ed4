"""Watches for machines that cost money, and nodes that block jobs, with no change in sight."""

from enum import Enum

from slurmsync.core.model.machine import Mark, Phase
from slurmsync.core.model.memory import Sighting, sighted
from slurmsync.core.model.node import Flag, Node
from slurmsync.core.model.situation import Situation
from slurmsync.core.recovery.retries import is_preserved


class Trouble(Enum):
    STOPPED = "its VM is stopped behind a node that is powered down or gone"
    DEAD = "it is stuck: its machine runs, but its slurmd is dead"
    BOOTING = "it is stuck booting"
    UNSCHEDULABLE = "it is stuck: its machine runs, but it can take no jobs"
    REPAIRING = "its machine is under repair"


def trouble_with(name: str, situation: Situation) -> Trouble | None:
    node, machine = situation.pair(name)
    if not situation.is_managed(name):
        return None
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
    return (
        Trouble.UNSCHEDULABLE if (node.is_down or node.is_drained) and not node.has_jobs else None
    )


def candidates(situation: Situation) -> list[str]:
    def may_be_in_trouble(node: Node, phase: Phase | None) -> bool:
        well = phase is Phase.RUNNING and node.is_up and not node.is_drained
        suspect = phase is not None and (not well or node.has(Flag.NOT_RESPONDING))
        return suspect or node.has(Flag.POWERING_UP)

    return [*situation.where(may_be_in_trouble), *situation.without_node()]


def watch(situation: Situation) -> dict[str, Sighting]:
    """Since when each name has been in trouble."""
    known = situation.memory.troubles
    return {
        name: sighted(known.get(name), _key(name, trouble, situation), situation.now)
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
    if trouble is None or trouble is Trouble.REPAIRING or situation.hold_on(name):
        return None
    lasted = situation.now - in_trouble_since(name, trouble, situation)
    node, machine = situation.pair(name)
    # Where the timestamps show that it is old news, there is no need to watch it first.
    if machine and machine.stopped and trouble is Trouble.STOPPED:
        lasted = max(lasted, situation.cloud_now - machine.stopped)
    elif machine and machine.started and node and node.is_down and trouble is Trouble.DEAD:
        lasted = max(lasted, situation.cloud_now - machine.started)
    return trouble if lasted >= situation.settings.stuck_after else None


def _key(name: str, trouble: Trouble, situation: Situation) -> str:
    machine = situation.machines.get(name)
    if machine is None:
        return trouble.name
    # Trouble starts anew with each run of a VM, and a stuck boot with each step towards one.
    key = f"{trouble.name} {machine.id} {machine.started}"
    return f"{key} {machine.status}" if trouble is Trouble.BOOTING else key
