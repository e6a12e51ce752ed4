"""What has been decided about one node or machine, and why."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

from slurmsync.model.action import POWER_DOWNS, Action, Risk, Topic
from slurmsync.model.finding import Finding
from slurmsync.model.node import NodeStatus
from slurmsync.model.orders import Order


class Verdict(NamedTuple):
    status: NodeStatus
    why: str
    action: Action | None = None  # Beside what the status implies for its machine.
    topic: Topic | None = None  # If not the status.
    risk: Risk | None = None  # What the brake counts its steps as.
    reason: str = ""  # For a drain.
    not_before: float = 0  # The end of a grace.
    notice: Finding | None = None  # What a person should know.
    order: Order = None
    otherwise: "Verdict | None" = None  # If the gate refuses the action.

    @property
    def is_idle(self) -> bool:
        """Whether nothing is to be done so far."""
        return self.status is NodeStatus.unchanged and not self.action

    @property
    def suspends(self) -> bool:
        """Whether it takes a node's machine away, which SuspendExcStates may forbid."""
        return self.action in (*POWER_DOWNS, Action.DELETE)

    def telling(self, notice: Finding | None) -> "Verdict":
        return self._replace(notice=notice)

    def or_else(self, verdict: "Verdict") -> "Verdict":
        """Without this, the verdict of the rules before stands if the gate refuses the action."""
        return self._replace(otherwise=verdict)


class NodeRule(Protocol):
    """It judges only its own candidates, so a quiet pass judges next to nothing."""

    def candidates(self) -> Iterable[str]: ...

    def judge(self, name: str, verdict: Verdict) -> Verdict:
        """`verdict` is what the rules before this one have left."""
        ...


def leave(why: str, notice: Finding | None = None) -> Verdict:
    return Verdict(NodeStatus.unchanged, why, notice=notice)


def ask_for(
    action: Action, topic: Topic, why: str, *, risk: Risk | None, reason: str = "", at: float = 0
) -> Verdict:
    """A step that no status implies. The risk has no default, so that no rule forgets it."""
    return Verdict(NodeStatus.unchanged, why, action, topic, risk, reason, at)
