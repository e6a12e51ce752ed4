"""The one circuit breaker: where a fault may be shared, one node is tried and the others wait.

A nodeset that rests, nodes that share a fault, and a roll onto a new template each have one.
"""

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple


class Trial(Enum):
    """How far the one node has got."""

    WAITING = "waiting"  # Nothing has been done to it yet.
    BOOTING = "booting"
    UP = "up"  # But it has yet to pass its test.
    WORKED = "worked"
    FAILED = "failed"


class Breaker(NamedTuple):
    node: str = ""  # The one that is tried.
    trial: Trial = Trial.WAITING

    def admits(self, name: str) -> bool:
        if self.trial in (Trial.WORKED, Trial.FAILED):
            return self.trial is Trial.WORKED
        return name == self.node

    def trying_one_of(self, ready: Sequence[str]) -> "Breaker":
        """Until its trial has begun, a node that is not ready gives way to the first that is."""
        may_change = self.trial is Trial.WAITING and self.node not in ready
        return Breaker(ready[0]) if may_change and ready else self
