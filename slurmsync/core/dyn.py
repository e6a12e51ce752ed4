"""Dyn nodesets, whose VMs are somebody else's and register themselves. None is ever deleted."""

from slurmsync.core.model import Phase
from slurmsync.core.situation import Situation
from slurmsync.core.steps import Action, Topic
from slurmsync.core.verdict import Verdict, ask_for, leave

GONE = "it is registered in Slurm, but no VM with this cluster's label backs it"
NEVER_REGISTERED = "its VM runs, but has never registered in Slurm"


def mismatch_of(name: str, situation: Situation) -> str:
    node, machine = situation.snapshot.nodes.get(name), situation.snapshot.machines.get(name)
    if name in situation.snapshot.unclear:
        return ""
    if node and machine is None:
        expects_vm = "DYNAMIC_NORM" in node.flags and not (node.is_off or node.is_booting)
        return GONE if expects_vm and situation.sees_all_of(None) else ""
    if machine and node is None and machine.phase is Phase.RUNNING and machine.started:
        return (
            NEVER_REGISTERED
            if situation.now >= machine.started + situation.settings.stuck_after
            else ""
        )
    return ""


def judge_dyn(name: str, situation: Situation) -> Verdict:
    mismatch = mismatch_of(name, situation)
    if mismatch != GONE or not situation.settings.remove_dead_dyn_nodes:
        return leave(mismatch or "it is a dyn node, and its VM is left to whoever made it")
    node = situation.snapshot.nodes[name]
    if not (node.is_down or "NOT_RESPONDING" in node.flags):
        return leave(f"{mismatch}, though its slurmd answers")  # Its VM may be anywhere.
    if node.has_jobs and not node.is_down:  # Slurm removes no node that has any.
        return ask_for(Action.DOWN, Topic.DYN, "it is a dyn node whose VM is gone")
    if node.has_jobs or situation.drained_by_person(node) or node.is_rebooting:
        return leave(mismatch)
    return ask_for(Action.REMOVE, Topic.DYN, "it is a dyn node whose VM is gone")
