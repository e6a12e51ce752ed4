"""Dyn nodesets, whose VMs are somebody else's and register themselves. None is ever deleted."""

from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.machine import Phase
from slurmsync.model.node import Flag, Node
from slurmsync.model.situation import Situation
from slurmsync.model.step import Action, Risk, Topic
from slurmsync.model.verdict import Verdict, ask_for, leave

GONE = "it is registered in Slurm, but no VM with this cluster's label backs it"
NEVER_REGISTERED = "its VM runs, but has never registered in Slurm"


def candidates(situation: Situation) -> list[str]:
    unbacked = situation.where(lambda node, phase: phase is None and node.has(Flag.DYNAMIC))
    return [*unbacked, *situation.without_node]


def judge(name: str, verdict: Verdict, situation: Situation) -> Verdict:
    if not situation.is_dyn(name) or name in situation.unclear:
        return verdict
    node, machine = situation.pair(name)
    if node and not (node.is_off or node.is_booting) and situation.sees_all_of(None):
        return _without_vm(node, situation)._replace(
            notice=Finding(FindingKind.DYN, f"dyn: {GONE}")
        )
    runs_since = machine.started if machine and machine.phase is Phase.RUNNING else None
    if runs_since and situation.cloud_now >= runs_since + situation.settings_of(name).stuck_after:
        return leave(NEVER_REGISTERED, Finding(FindingKind.DYN, f"dyn: {NEVER_REGISTERED}"))
    return verdict


def _without_vm(node: Node, situation: Situation) -> Verdict:
    why = "it is a dyn node whose VM is gone"
    if not situation.settings_of(node.name).remove_dead_dyn_nodes:
        return leave(GONE)
    if not (node.is_down or node.has(Flag.NOT_RESPONDING)):
        return leave(f"{GONE}, though its slurmd answers")  # Its VM may be anywhere.
    if node.has_jobs and not node.is_down:  # Slurm removes no node that has any.
        return ask_for(Action.DOWN, Topic.DYN, why, risk=Risk.ABSENCE)
    if node.has_jobs or situation.drained_by_person(node) or node.is_rebooting:
        return leave(GONE)
    return ask_for(Action.REMOVE, Topic.DYN, why, risk=Risk.ABSENCE)
