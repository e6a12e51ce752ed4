"""Machines that cost money, or nodes that block jobs, while nothing is going to change."""

from enum import Enum

from slurmsync.core import causes
from slurmsync.core.memory import Sighting, sighted
from slurmsync.core.model import Cause, NodeStatus, Phase, nodes_sharing
from slurmsync.core.recovery import is_preserved
from slurmsync.core.situation import Situation
from slurmsync.core.steps import Action, Topic
from slurmsync.core.verdict import Verdict, ask_for, leave


class Trouble(Enum):
    STOPPED = "its VM is stopped behind a node that is powered down or gone"
    DEAD = "it is stuck: its machine runs, but its slurmd is dead"
    BOOTING = "it is stuck booting"
    UNSCHEDULABLE = "it is stuck: its machine runs, but it can take no jobs"
    REPAIRING = "its machine is under repair"


def trouble_with(name: str, situation: Situation) -> Trouble | None:
    node, machine = situation.snapshot.nodes.get(name), situation.snapshot.machines.get(name)
    if not situation.is_managed(name) or name in situation.snapshot.unclear:
        return None
    if node and "POWERING_UP" in node.flags:
        nodeset = situation.cluster.locate(name).nodeset
        queued = machine.status == "PENDING" if machine else nodeset and nodeset.flex
        return None if queued else Trouble.BOOTING
    if machine is None or not machine.ours or (node and situation.asks_for_repair(node)):
        return None
    if node is None or node.is_off:
        gone = "POWERED_DOWN" in node.flags if node else not situation.cluster.locate(name).defined
        halted = machine.phase in (Phase.STOPPED, Phase.SUSPENDED)
        return Trouble.STOPPED if gone and halted and not is_preserved(machine, situation) else None
    if machine.phase is Phase.REPAIRING:
        return Trouble.REPAIRING
    if machine.phase is not Phase.RUNNING or node.is_rebooting or node.is_closed_by_us:
        return None
    if "NOT_RESPONDING" in node.flags or (node.is_down and not node.has_joined(machine)):
        return Trouble.DEAD
    return (
        Trouble.UNSCHEDULABLE if (node.is_down or node.is_drained) and not node.has_jobs else None
    )


def watch(names: list[str], situation: Situation) -> dict[str, Sighting]:
    """Since when each of these has been in trouble."""
    return {
        name: sighted(
            situation.memory.troubles.get(name), _key(name, trouble, situation), situation.now
        )
        for name in names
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
    since = in_trouble_since(name, trouble, situation)
    node, machine = situation.snapshot.nodes.get(name), situation.snapshot.machines.get(name)
    # Where the timestamps show that it is old news, there is no need to watch it first.
    if machine and trouble is Trouble.STOPPED:
        since = min(since, machine.stopped or since)
    elif machine and node and node.is_down and trouble is Trouble.DEAD:
        since = min(since, machine.started or since)
    return trouble if situation.now >= since + situation.settings.stuck_after else None


def with_leaks(name: str, verdict: Verdict, situation: Situation) -> Verdict:
    if verdict.action or verdict.status not in (NodeStatus.unchanged, NodeStatus.unknown):
        return verdict
    if (leak := leak_of(name, situation)) is None:
        return verdict
    if not (situation.settings.clean_up and _may_clean_up(name, leak, situation)):
        return verdict if verdict.status is NodeStatus.unknown else leave(leak.value)
    action = Action.POWER_DOWN_FORCE if leak is Trouble.BOOTING else Action.DELETE
    grace_ends = in_trouble_since(name, leak, situation) + situation.settings.clean_up_grace
    return ask_for(action, Topic.LEAK, leak.value, not_before=grace_ends)


def _may_clean_up(name: str, leak: Trouble, situation: Situation) -> bool:
    machine = situation.snapshot.machines.get(name)
    names = nodes_sharing(name, machine)
    nodes = [situation.snapshot.nodes[each] for each in names if each in situation.snapshot.nodes]
    if any(situation.drained_by_person(node) or node.is_rebooting for node in nodes):
        return False
    if machine and situation.cloud_now < (machine.started or 0) + situation.settings.stuck_after:
        return False
    if leak is Trouble.BOOTING:
        return machine is not None or situation.would_see(name)
    if machine is None or any(node.has_jobs for node in nodes):
        return False
    if leak is Trouble.STOPPED:
        # The record of a person's stop expires, so an unknown cause may well be one.
        known = causes.cause_of(name, situation) not in (Cause.PERSON, Cause.UNKNOWN)
        return known and causes.is_explained(name, situation) and machine.phase is Phase.STOPPED
    return all(node.is_drained or (node.is_down and not node.is_down_by_person) for node in nodes)


def _key(name: str, trouble: Trouble, situation: Situation) -> str:
    machine = situation.snapshot.machines.get(name)
    if machine is None:
        return trouble.name
    # Trouble starts anew with each run of a VM, and a stuck boot with each step towards one.
    key = f"{trouble.name} {machine.id} {machine.started}"
    return f"{key} {machine.status}" if trouble is Trouble.BOOTING else key
