"""A held node is kept drained, and nothing else is concluded about it."""

from collections.abc import Iterable
from typing import NamedTuple

from slurmsync.model.action import Action, Topic
from slurmsync.model.drain import DrainWish, Outlook, drain_for
from slurmsync.model.fleet import Fleet
from slurmsync.model.hold import ALL
from slurmsync.model.node import Node
from slurmsync.model.reason import OURS
from slurmsync.model.verdict import Verdict, ask_for, leave


class HoldsRule(NamedTuple):
    fleet: Fleet

    def candidates(self) -> Iterable[str]:
        holds, names = self.fleet.holds, self.fleet.names()
        return names if ALL in holds else holds.keys() & names

    def judge(self, name: str, verdict: Verdict) -> Verdict:
        hold, node = self.fleet.hold_on(name), self.fleet.nodes.get(name)
        if hold is None or not (self.fleet.is_managed(name) or self.fleet.is_dyn(name)):
            return verdict
        if not hold.owner:  # It stands in for holds that cannot be read.
            return leave(hold.why)
        why = f"held by {hold.owner}: {hold.why}"
        if node and node.is_down_by_person and not (node.is_drained or node.is_off):
            # With ReturnToService=2 a DOWN ends as slurmd registers. The drain is then theirs.
            return ask_for(Action.DRAIN, Topic.HOLD, why, risk=None, reason=node.reason.text)
        return drain_for(DrainWish(Topic.HOLD, why, OURS + why), node)

    def outlook(self, name: str, node: Node) -> Outlook | None:
        hold = self.fleet.hold_on(name)
        return Outlook(max(hold.until, self.fleet.now + 1)) if hold else None
