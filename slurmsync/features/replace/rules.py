"""A node whose turn has come is drained, and powered down once it has no job.

The decision table then brings a static node back, as it would after any power-down.
"""

from typing import NamedTuple

from slurmsync.features.replace.state import Replacement, ReplaceState, Stage
from slurmsync.features.replace.wanted import may_begin
from slurmsync.model.action import Action, Risk, Topic
from slurmsync.model.drain import DrainWish, Outlook, drain_for
from slurmsync.model.fleet import Fleet
from slurmsync.model.hold import NEVER
from slurmsync.model.node import Flag, Node, NodeStatus
from slurmsync.model.reason import Why
from slurmsync.model.verdict import Verdict, ask_for, leave


class ReplaceRule(NamedTuple):
    fleet: Fleet
    state: ReplaceState

    def candidates(self) -> list[str]:
        return list(self.fleet.claims.replacing & self.fleet.nodes.keys())

    def judge(self, name: str, verdict: Verdict) -> Verdict:
        is_free = verdict.status is NodeStatus.unchanged and verdict.action in (
            None,
            Action.UNDRAIN,
        )
        if not is_free or self.fleet.hold_on(name):
            return verdict
        return self._next_step(name, self.state.replacements[name]) or verdict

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
        has_no_vm = name not in self.fleet.machines and self.fleet.has_seen(name)
        if row.first and has_no_vm and node.takes_jobs(None):
            why = "the others wait to see its new VM come up"
            return ask_for(Action.POWER_UP, Topic.REPLACE, why, risk=None)
        return None

    def outlook(self, name: str, node: Node) -> Outlook | None:
        if self.fleet.is_being_replaced(name) and not self.fleet.pause:
            return Outlook(NEVER, "its roll stops, with a finding, if it does not come back")
        return None


def _take_out(node: Node, row: Replacement) -> Verdict:
    if not (node.is_drained or node.is_down):
        return drain_for(
            DrainWish(Topic.REPLACE, row.why, f"{Why.REPLACING.value}: {row.why}"), node
        )
    later = leave(f"{row.why}, and it is replaced once its jobs have ended")
    return ask_for(Action.POWER_DOWN, Topic.REPLACE, row.why, risk=Risk.DELETE).or_else(later)
