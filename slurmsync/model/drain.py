"""How a feature asks for a drain, and says how long a node is meant to be out."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol

from slurmsync.model.action import Action, Topic
from slurmsync.model.node import Node
from slurmsync.model.reason import Why
from slurmsync.model.verdict import Verdict, ask_for, leave


class DrainWish(NamedTuple):
    topic: Topic
    why: str
    reason: str = ""  # For Slurm. With none, the node is to stay as it is, drained or not.


class DrainSource(Protocol):
    """A drain of ours lasts for as long as some source wishes for it."""

    def candidates(self) -> Iterable[str]: ...

    def wish(self, name: str, node: Node) -> DrainWish | None: ...

    def outlook(self, name: str, node: Node) -> "Outlook | None": ...


class Outlook(NamedTuple):
    """By when a node that takes no jobs will do so again, or be reported."""

    until: float  # 0 has it reported now, and NEVER not at all.
    says: str = ""


OutlookSource = Callable[[str, Node], Outlook | None]  # None if the node is not out for its sake.


def drain_for(wish: DrainWish, node: Node | None) -> Verdict:
    """Slurm clears drains when it powers a node down, so this is asked in every pass."""
    if node is None or not wish.reason or node.is_rebooting:
        return leave(wish.why)
    # Somebody else's drain or DOWN keeps jobs away too, and ours would replace their reason.
    is_theirs = node.is_down_by_person or (node.is_drained and not node.is_drained_by_us)
    is_set = node.is_drained_by_us and node.reason.text.startswith(wish.reason)
    if is_theirs or is_set:
        return leave(wish.why)
    return ask_for(Action.DRAIN, wish.topic, wish.why, risk=None, reason=wish.reason)


def is_drained_as(node: Node, why: Why) -> bool:
    return node.is_drained_by_us and node.reason.why is why
