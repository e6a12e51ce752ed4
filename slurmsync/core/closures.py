"""Our own drains, which keep jobs off a node: while it is held, or while its nodeset rests.

A drain is used rather than DOWN because it harms no job that lands on the node meanwhile.
"""

from slurmsync.core.model import OUR_REASON, RESTING, Node, NodeStatus
from slurmsync.core.situation import Situation
from slurmsync.core.steps import Action
from slurmsync.core.verdict import Verdict, leave

_REOPENS = (NodeStatus.unchanged, NodeStatus.restore, NodeStatus.resume)


def with_closures(name: str, verdict: Verdict, situation: Situation) -> Verdict:
    node = situation.snapshot.nodes.get(name)
    if hold := situation.hold_on(name):
        if not hold.owner:
            return leave(hold.why)
        why = f"held by {hold.owner}: {hold.why}"
        # Somebody's own DOWN keeps jobs away too, and a drain would overwrite their reason.
        theirs = node and node.is_down and not node.reason.startswith(OUR_REASON)
        return _close(None if theirs else node, "hold", why, OUR_REASON + why)
    if node is None or verdict.status not in _REOPENS or verdict.action:
        return verdict
    nodeset = situation.cluster.locate(name).nodeset
    rest = situation.memory.rests.get(nodeset.name) if nodeset else None
    if rest and rest.reopened is None and name != rest.probe and node.is_off and not node.has_jobs:
        why = f"its nodeset rests after {rest.cause}"
        return _close(node, "rest", why, f"{RESTING} after {rest.cause}")
    if node.is_closed_by_us and "FAIL" not in node.flags:
        return Verdict(NodeStatus.unchanged, "our drain has ended", 0, Action.UNDRAIN, "reopen")
    return verdict


def _close(node: Node | None, topic: str, why: str, reason: str) -> Verdict:
    # Slurm clears drains when it powers a node down, so this is checked on every pass.
    if node is None or (node.is_drained and not node.is_closed_by_us) or node.is_rebooting:
        return leave(why)
    if node.is_closed_by_us and node.reason.startswith(reason):
        return leave(why)
    return Verdict(NodeStatus.unchanged, why, 0, Action.DRAIN, topic, reason)
