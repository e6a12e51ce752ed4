"""What has been decided about one name, and why."""

from typing import NamedTuple

from slurmsync.core.model import NodeStatus
from slurmsync.core.steps import Action


class Verdict(NamedTuple):
    status: NodeStatus
    why: str
    not_before: float = 0  # The end of a grace.
    # A step that the status does not imply, such as the drain of a hold, and who asks for it.
    action: Action | None = None
    topic: str = ""
    reason: str = ""


def leave(why: str) -> Verdict:
    return Verdict(NodeStatus.unchanged, why)


def ask_for(
    action: Action, topic: str, why: str, reason: str = "", not_before: float = 0
) -> Verdict:
    return Verdict(NodeStatus.unchanged, why, not_before, action, topic, reason)
