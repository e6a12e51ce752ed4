"""What has been decided about one name, and why."""

from typing import NamedTuple

from slurmsync.model.finding import Finding
from slurmsync.model.node import NodeStatus
from slurmsync.model.step import POWER_DOWNS, Action, Risk, Topic


class Verdict(NamedTuple):
    status: NodeStatus
    why: str
    action: Action | None = None  # Beside what the status implies for its machine.
    topic: Topic | None = None  # If not the status.
    risk: Risk | None = None  # What the brake counts its steps as.
    reason: str = ""  # For a drain.
    not_before: float = 0  # The end of a grace.
    notice: Finding | None = None  # What a person should know.

    @property
    def suspends(self) -> bool:
        """Whether it takes a node's machine away, which SuspendExcStates may forbid."""
        return self.action in (*POWER_DOWNS, Action.DELETE)


def leave(why: str, notice: Finding | None = None) -> Verdict:
    return Verdict(NodeStatus.unchanged, why, notice=notice)


def ask_for(
    action: Action, topic: Topic, why: str, *, risk: Risk | None, reason: str = "", at: float = 0
) -> Verdict:
    """A step that no status implies. The risk has no default, so that no rule forgets it."""
    return Verdict(NodeStatus.unchanged, why, action, topic, risk, reason, at)
