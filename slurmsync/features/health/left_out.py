"""No node is lost silently: one that takes no jobs past its deadline gets a cause and a cure."""

from slurmsync.features.capacity import rests
from slurmsync.features.health import troubles
from slurmsync.features.nodes import restarts as retries
from slurmsync.features.reconfigure.old_vms import was_rejected
from slurmsync.model.error import ErrorKind
from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.node import HALTED, Flag, Node, NodeStatus
from slurmsync.model.reason import OURS, Why
from slurmsync.model.settings import Cure
from slurmsync.model.situation import Situation
from slurmsync.model.verdict import Verdict


def candidates(situation: Situation) -> list[str]:
    return troubles.overdue(situation) + situation.where(lambda node, _: node.is_drained)


def judge(name: str, verdict: Verdict, situation: Situation) -> Verdict:
    node = situation.nodes.get(name)
    if node is None or verdict.status is NodeStatus.unknown:
        return verdict
    if node.reason.is_ours and situation.drained_by_person(node):
        return verdict._replace(notice=Finding(FindingKind.DRAINED, _under_our_reason(node)))
    way = troubles.way_of(name, situation)
    if way is None or situation.now < way.until:
        return verdict
    if verdict.notice and verdict.notice.about in (FindingKind.SHARED, FindingKind.LEFT_ALONE):
        return verdict
    if name in situation.memory.old_vms and was_rejected(node) and verdict.notice:
        return verdict
    rule = None if situation.is_being_replaced(name) else situation.rule_for(node)
    if rule and rule.action is not Cure.REPORT:
        text = f"drained, and its drain rule has yet to act: {node.reason.head:.200}"
        return verdict._replace(
            notice=Finding(FindingKind.DRAINED, f"{text}; see `slurmsync status`")
        )
    if situation.drained_by_person(node) or (node.is_down_by_person and name in situation.machines):
        how = "drained" if node.is_drained else "set DOWN"
        notice = (
            f"{how} by a person or a script: {node.reason.head:.200}; resume it once that is mended"
        )
        return verdict._replace(notice=Finding(FindingKind.DRAINED, notice))
    if (retry := situation.memory.retries.get(name)) and retry.fault is ErrorKind.NEEDS_PERSON:
        return verdict  # That is a finding already.
    nodeset = situation.nodeset_of(name)
    if nodeset and not verdict.notice and _waits_for_capacity(name, situation):
        text = f"nodes of nodeset {nodeset.name} wait for capacity"
        return verdict._replace(notice=Finding(FindingKind.CAPACITY, text, subject=nodeset.name))
    text = _why_out(name, node, verdict, situation)
    subject = text.partition(" as ")[0] if node.state in text else ""  # Our steps change its state.
    return verdict._replace(
        notice=verdict.notice or Finding(FindingKind.OUT, text, subject=subject)
    )


def _waits_for_capacity(name: str, situation: Situation) -> bool:
    """Recovery goes round and round for it, which is the nodeset's finding."""
    node, machine = situation.pair(name)
    if node and node.is_drained and not node.is_drained_by_us:
        return False
    if machine and name not in situation.memory.retries and name not in situation.memory.operations:
        return False
    return rests.lacks_capacity(name, situation)


def _under_our_reason(node: Node) -> str:
    """For a drain that has our reason on it, and that only a person may end."""
    if node.reason.why is Why.RETIRED:
        return "drained, because its host's repair failed"
    if node.reason.why is Why.FAILED_CHECK:
        return f"drained, because {node.reason.text.removeprefix(OURS).partition(';')[0]}"
    return "drained by somebody else, under a reason of ours; resume it if the drain is not wanted"


def _why_out(name: str, node: Node, verdict: Verdict, situation: Situation) -> str:
    if verdict.status in HALTED and not retries.how_to_recover(name, situation):
        return f"out: {verdict.why}, and is not restarted; start its machine, or delete it"
    if situation.asks_for_repair(node):
        return f"out for host repair: {verdict.why}; to give that up, power it down"
    if node.has(Flag.REBOOT_ISSUED):
        return "out: it has not come back from a reboot; read its console, or delete its machine"
    if node.has(Flag.COMPLETING) and node.is_up:
        return (
            "stuck completing: an epilog hangs, or a job cannot be killed; end it, or set it DOWN"
        )
    if node.is_drained_by_us and node.reason.why is Why.UNRESERVED:
        return f"out: {verdict.why}; give the nodeset another, or remove it"
    if node.is_drained and not node.is_drained_by_us:
        return f"drained: {node.reason.head:.200}; mend that, then resume it"
    return f"out as {node.state}: {verdict.why}; see `slurmsync history`, then resume it by hand"
