"""What a person should know about a node, where slurmsync will not act."""

from slurmsync.core import dyn, leaks
from slurmsync.core.model import FAILED_CHECK, OUR_REASON, RETIRED, Node, NodeStatus
from slurmsync.core.situation import Situation
from slurmsync.core.verdict import Verdict


def notice_about(name: str, verdict: Verdict, situation: Situation) -> str:
    if verdict.status is NodeStatus.unknown:
        return f"unknown: {verdict.why}"
    if situation.is_dyn(name) and (mismatch := dyn.mismatch_of(name, situation)):
        return f"dyn: {mismatch}"
    node = situation.snapshot.nodes.get(name)
    if node and node.reason.startswith(OUR_REASON) and situation.drained_by_person(node):
        return _why_drained(node)
    leak = leaks.leak_of(name, situation)
    return f"leak: {leak.value}" if leak else ""


def _why_drained(node: Node) -> str:
    """For a drain that has our reason on it, and that only a person may end."""
    if node.reason.startswith(RETIRED):
        return "drained, because its host's repair failed"
    if node.reason.startswith(FAILED_CHECK):
        return f"drained, because {node.reason.removeprefix(OUR_REASON).partition(';')[0]}"
    return "drained by somebody else, under a reason of ours; resume it if the drain is not wanted"
