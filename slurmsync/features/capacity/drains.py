"""Asks for a drain of the nodes that could get no VM now."""

from collections.abc import Mapping
from typing import NamedTuple

from slurmsync.features.capacity.state import Rest
from slurmsync.model.action import Topic
from slurmsync.model.cluster import Nodeset
from slurmsync.model.drain import DrainWish, Outlook, is_drained_as
from slurmsync.model.fleet import Fleet
from slurmsync.model.hold import NEVER
from slurmsync.model.node import Node
from slurmsync.model.reason import Why


class CapacityDrains(NamedTuple):
    fleet: Fleet
    resting: Mapping[str, Rest]  # By nodeset.

    def candidates(self) -> list[str]:
        nodesets = self.fleet.cluster.nodesets.values()
        closed = {*self.resting, *(each.name for each in nodesets if each.future_reservation)}
        closed |= {name for name, has_begun in self.fleet.seen.has_begun.items() if not has_begun}
        if not closed:
            return []
        return [name for name in self.fleet.nodes if self.fleet.nodeset_name_of(name) in closed]

    def wish(self, name: str, node: Node) -> DrainWish | None:
        nodeset = self.fleet.nodeset_of(name)
        if nodeset is None:
            return None
        return (
            self._outside_its_reservation(nodeset)
            or self._before_its_calendar_reservation(node, nodeset)
            or self._resting(name, node, nodeset)
        )

    def _before_its_calendar_reservation(self, node: Node, nodeset: Nodeset) -> DrainWish | None:
        has_begun = self.fleet.seen.has_begun.get(nodeset.name)
        if not nodeset.reservation or has_begun:
            return None
        if has_begun is None:
            unread = DrainWish(Topic.FUTURE, "its reservation could not be read")
            return unread if is_drained_as(node, Why.UNRESERVED) else None
        if not node.is_off or node.has_jobs:
            return None
        reason = f"{Why.UNRESERVED.value}, which has not begun"
        return DrainWish(Topic.FUTURE, "its calendar reservation has not begun", reason)

    def _outside_its_reservation(self, nodeset: Nodeset) -> DrainWish | None:
        if not nodeset.future_reservation:
            return None
        if nodeset.name not in self.fleet.seen.windows:
            return DrainWish(Topic.FUTURE, "its future reservation could not be read")
        start, end = self.fleet.seen.windows[nodeset.name]
        if start <= self.fleet.cloud_now < end:
            return None
        when = "has not begun" if self.fleet.cloud_now < start else "has ended"
        reason = f"{Why.UNRESERVED.value}, which {when}"
        return DrainWish(Topic.FUTURE, f"its future reservation {when}", reason)

    def _resting(self, name: str, node: Node, nodeset: Nodeset) -> DrainWish | None:
        rest = self.resting.get(nodeset.name)
        if rest is None or rest.breaker.admits(name) or name in rest.opened:
            return None
        if not node.is_off or node.has_jobs:
            return None
        after = f"after {rest.cause.value}"
        return DrainWish(
            Topic.REST, f"jobs should avoid its nodeset {after}", f"{Why.RESTING.value} {after}"
        )

    def outlook(self, name: str, node: Node) -> Outlook | None:
        fleet, nodeset = self.fleet, self.fleet.nodeset_name_of(name)
        if is_drained_as(node, Why.RESTING) and nodeset in self.resting:
            return Outlook(NEVER)  # The rest is a finding of its own.
        if is_drained_as(node, Why.UNRESERVED) and fleet.seen.has_begun.get(nodeset) is False:
            return Outlook(NEVER, "it returns when its calendar reservation begins")
        window = fleet.seen.windows.get(nodeset)
        if is_drained_as(node, Why.UNRESERVED) and window and fleet.cloud_now < window[0]:
            return Outlook(window[0] + fleet.now - fleet.cloud_now, "its reservation begins")
        return None
