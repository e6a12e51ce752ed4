"""A node whose turn has come is drained, and powered down once it has no job.

The decision table then brings a static node back, as it would after any power-down. A node of a
group comes back drained instead, so that no job gets it before the others have their new VMs.
"""

from typing import NamedTuple

from slurmsync.features.replace.state import Replacement, ReplaceState, Stage
from slurmsync.features.replace.wanted import may_begin
from slurmsync.model.action import Action, Risk, Topic
from slurmsync.model.drain import DrainWish, Outlook, drain_for, is_drained_as
from slurmsync.model.fleet import Fleet
from slurmsync.model.hold import NEVER
from slurmsync.model.node import Flag, Node, NodeStatus
from slurmsync.model.reason import Why
from slurmsync.model.verdict import Verdict, ask_for, leave

_REOPENS = (NodeStatus.restore, NodeStatus.resume)


class ReplaceRule(NamedTuple):
    fleet: Fleet
    state: ReplaceState

    def candidates(self) -> list[str]:
        return list(self.fleet.claims.replacing & self.fleet.nodes.keys())

    def judge(self, name: str, verdict: Verdict) -> Verdict:
        if self.fleet.hold_on(name):
            return verdict
        row = self.state.replacements[name]
        is_free = verdict.status is NodeStatus.unchanged and verdict.action in (
            None,
            Action.UNDRAIN,
        )
        if (is_free or verdict.status in _REOPENS) and self._stays_closed(name, row):
            return self._return_drained(name, row, verdict)
        if not is_free:
            return verdict
        return self._next_step(name, row) or verdict

    def _stays_closed(self, name: str, row: Replacement) -> bool:
        node = self.fleet.nodes[name]
        if not row.job or row.leg is not Stage.RETURNING:
            return False
        # Checks cannot run on a drained node. Their reservation keeps other jobs off it.
        if self.fleet.settings_of(name).checks and self._must_come_up(name, row):
            return False
        is_out_otherwise = node.is_drained and not is_drained_as(node, Why.REPLACING)
        return not (is_out_otherwise or node.is_down or node.has_jobs or node.has(Flag.POWER_DOWN))

    def _must_come_up(self, name: str, row: Replacement) -> bool:
        return not row.back and (row.first or name in self.fleet.static)

    def _return_drained(self, name: str, row: Replacement, verdict: Verdict) -> Verdict:
        """Slurm clears a drain as a power-down begins. So does a resume, so none is sent."""
        node = self.fleet.nodes[name]
        why = f"it takes jobs again together with the other nodes of job {row.job}"
        if not node.is_drained:
            return drain_for(DrainWish(Topic.REPLACE, why, f"{Why.REPLACING.value}: {why}"), node)
        is_off = node.is_off and node.has(Flag.POWERED_DOWN) and self._has_no_vm(name)
        if is_off and self._must_come_up(name, row):
            return ask_for(Action.POWER_UP, Topic.REPLACE, "it is to get its new VM", risk=None)
        return leave(why, verdict.notice)

    def _has_no_vm(self, name: str) -> bool:
        return name not in self.fleet.machines and self.fleet.has_seen(name)

    def _next_step(self, name: str, row: Replacement) -> Verdict | None:
        node, machine = self.fleet.nodes[name], self.fleet.machines.get(name)
        has_old_vm = machine is not None and machine.id == row.machine
        if has_old_vm and node.has(Flag.POWER_DOWN) and node.is_drained:
            return leave(f"{row.why}, and Slurm powers it down once it has no job")
        if row.leg is Stage.RETURNING:
            return self._power_up_the_first(name, node, row)
        if has_old_vm and may_begin(name, row, self.fleet):
            return _take_out(node, row)
        return None

    def _power_up_the_first(self, name: str, node: Node, row: Replacement) -> Verdict | None:
        if row.first and not row.back and self._has_no_vm(name) and node.takes_jobs(None):
            why = "its new VM must work before slurmsync replaces the others"
            return ask_for(Action.POWER_UP, Topic.REPLACE, why, risk=None)
        return None

    def outlook(self, name: str, node: Node) -> Outlook | None:
        if node.only_completes:  # Its roll would wait for ever for an epilog that hangs.
            return None
        if not self.fleet.is_being_replaced(name) or self.fleet.pause:
            return None
        says = (
            "if it does not come back, slurmsync stops replacing its nodeset's VMs and raises an "
            "alert"
        )
        if name in self.fleet.claims.grouped and node.has(Flag.POWERING_DOWN):
            says = f"it gets its new VM after Slurm's SuspendTimeout; {says}"
        return Outlook(NEVER, says)


def _take_out(node: Node, row: Replacement) -> Verdict:
    if not node.is_down_or_drained:
        return drain_for(
            DrainWish(Topic.REPLACE, row.why, f"{Why.REPLACING.value}: {row.why}"), node
        )
    later = leave(f"{row.why}, and it is replaced once its jobs have ended")
    if row.parked:
        return (
            later
            if node.has_jobs
            else leave(
                f"{row.why}, and it waits for another node's new VM to work, or for the safety "
                "limit on deletes"
            )
        )
    return ask_for(Action.POWER_DOWN, Topic.REPLACE, row.why, risk=Risk.DELETE).or_else(later)
