"""Dyn nodesets, whose VMs are somebody else's and register themselves. None is ever deleted."""

from typing import NamedTuple

from slurmsync.model.action import Action, Risk, Topic
from slurmsync.model.finding import THE_NODE, THE_VM, Finding, FindingKind
from slurmsync.model.fleet import Fleet
from slurmsync.model.machine import Machine
from slurmsync.model.node import Flag, Node
from slurmsync.model.verdict import Verdict, ask_for, leave

_GONE = "it is registered in Slurm, but no VM with this cluster's label backs it"
_NEVER_REGISTERED = "its VM runs, but has never registered in Slurm"


class DynNodesRule(NamedTuple):
    fleet: Fleet

    def candidates(self) -> list[str]:
        unbacked = self.fleet.where(lambda node, phase: phase is None and node.has(Flag.DYNAMIC))
        return [*unbacked, *self.fleet.without_node]

    def judge(self, name: str, verdict: Verdict) -> Verdict:
        if not self.fleet.is_dyn(name) or name in self.fleet.unclear:
            return verdict
        node, vm = self.fleet.pair(name)
        if node and not (node.is_off or node.is_booting) and self.fleet.sees_all_of(None):
            return self._without_vm(node)
        if vm and self._is_late(name, vm):
            text = f"{THE_VM} runs and costs money, but its slurmd has never registered with Slurm"
            notice = Finding(FindingKind.DYN, text, cause=f"dyn: {_NEVER_REGISTERED}")
            return leave(_NEVER_REGISTERED, notice)
        return verdict

    def _is_late(self, name: str, vm: Machine) -> bool:
        patience = self.fleet.settings_of(name).stuck_after
        return bool(vm.is_running and vm.started and self.fleet.cloud_now >= vm.started + patience)

    def _without_vm(self, node: Node) -> Verdict:
        text = (
            f"{THE_NODE} is registered in Slurm, but has no VM with this cluster's label. If its "
            "VM is gone for good, run `scontrol delete nodename=NODE`"
        )
        notice = Finding(FindingKind.DYN, text, cause=f"dyn: {_GONE}")
        if not self.fleet.settings_of(node.name).remove_dead_dyn_nodes:
            return leave(_GONE, notice)
        if not (node.is_down or node.has(Flag.NOT_RESPONDING)):
            return leave(f"{_GONE}, though its slurmd answers", notice)  # Its VM may be anywhere.
        # Slurm removes no node that has jobs.
        action = Action.DOWN if node.has_jobs and not node.is_down else Action.REMOVE
        verdict = ask_for(action, Topic.DYN, "it is a dyn node whose VM is gone", risk=Risk.ABSENCE)
        return verdict.telling(notice).or_else(leave(_GONE, notice))
