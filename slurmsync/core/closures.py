"""Our own drains, which keep jobs off a node: while it is held, rests, or has no capacity.

A drain is used rather than DOWN because it harms no job that lands on the node meanwhile.
"""

from collections.abc import Mapping

from slurmsync.core.model import (
    FAILED_CHECK,
    OUR_REASON,
    RESTING,
    RETIRED,
    UNRESERVED,
    Node,
    NodeStatus,
)
from slurmsync.core.situation import Situation
from slurmsync.core.steps import Action
from slurmsync.core.verdict import Verdict, ask_for, leave

_REOPENS = (NodeStatus.unchanged, NodeStatus.restore, NodeStatus.resume)


def with_closures(name: str, verdict: Verdict, situation: Situation) -> Verdict:
    node = situation.snapshot.nodes.get(name)
    if hold := situation.hold_on(name):
        if not hold.owner:
            return leave(hold.why)
        why = f"held by {hold.owner}: {hold.why}"
        return _close(node, "hold", why, OUR_REASON + why)
    if node is None or verdict.status not in _REOPENS or verdict.action:
        return verdict
    nodeset = situation.cluster.locate(name).nodeset
    if nodeset and nodeset.future_reservation:
        if (window := situation.windows.get(nodeset.name)) is None:
            return leave("its future reservation could not be read")
        if not window[0] <= situation.now < window[1]:
            when = "has not begun" if situation.now < window[0] else "has ended"
            why, reason = f"its future reservation {when}", f"{UNRESERVED}, which {when}"
            return _close(node, "future", why, reason)
    rest = situation.memory.rests.get(nodeset.name) if nodeset else None
    if rest and rest.reopened is None and name != rest.probe and node.is_off and not node.has_jobs:
        why = f"its nodeset rests after {rest.cause}"
        return _close(node, "rest", why, f"{RESTING} after {rest.cause}")
    if node.is_closed_by_us and "FAIL" not in node.flags:
        return ask_for(Action.UNDRAIN, "reopen", "our drain has ended")
    return verdict


def _close(node: Node | None, topic: str, why: str, reason: str) -> Verdict:
    # Slurm clears drains when it powers a node down, so this is checked on every pass.
    if node is None or (node.is_drained and not node.is_closed_by_us) or node.is_rebooting:
        return leave(why)
    # Somebody's own DOWN keeps jobs away too, and a drain would overwrite their reason.
    if node.is_down_by_person or (node.is_closed_by_us and node.reason.startswith(reason)):
        return leave(why)
    return ask_for(Action.DRAIN, topic, why, reason)


def recognise_drains(nodes: Mapping[str, Node], ours: Mapping[str, str]) -> dict[str, Node]:
    """The nodes that we drained and whose reason no person replaced, with our reason on them.

    Slurm 22.05 erases a reason at power_up. The resume program overwrites it, and so does a DOWN
    of ours that was on its way as the drain was set.
    """
    return {
        name: node._replace(reason=reason)
        for name, reason in ours.items()
        if (node := nodes.get(name)) and "DRAIN" in node.flags
        if not node.reason or node.reason.startswith((OUR_REASON, "GCP Error"))
        if not node.reason.startswith((FAILED_CHECK, RETIRED))
    }
