"""A drain keeps users off a node that owes checks, for as long as Slurm will not reserve it."""

from collections.abc import Collection
from typing import NamedTuple

from slurmsync.features.checks.owing import UNRESERVED, owes_checks
from slurmsync.model.drain import DrainWish, Outlook, is_drained_as
from slurmsync.model.fleet import Fleet
from slurmsync.model.node import Node
from slurmsync.model.reason import Why


class ChecksDrains(NamedTuple):
    fleet: Fleet
    unreserved: Collection[str]

    def candidates(self) -> list[str]:
        return [name for name in self.unreserved if name in self.fleet.nodes]

    def wish(self, name: str, node: Node) -> DrainWish | None:
        if name not in self.unreserved or not owes_checks(name, self.fleet):
            return None
        has_a_rolls_drain = is_drained_as(node, Why.REPLACING) and self.fleet.is_being_replaced(
            name
        )
        return None if has_a_rolls_drain else UNRESERVED

    def outlook(self, name: str, node: Node) -> Outlook | None:
        """It has no excuse, so it is reported like any node that stays out."""
        return None
