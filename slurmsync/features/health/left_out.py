"""No node is lost silently: one that takes no jobs past its deadline gets a cause and a cure."""

from collections.abc import Callable
from typing import NamedTuple

from slurmsync.features.health.troubles import Health
from slurmsync.features.nodes.restarts import Restarts
from slurmsync.model.drain import is_drained_as
from slurmsync.model.error import ErrorKind
from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.fleet import Fleet
from slurmsync.model.node import HALTED, Flag, Node, NodeStatus
from slurmsync.model.reason import OURS, Why
from slurmsync.model.settings import Cure
from slurmsync.model.verdict import Verdict


class LeftOutRule(NamedTuple):
    fleet: Fleet
    health: Health
    restarts: Restarts
    lacks_capacity: Callable[[str], bool]  # Of a nodeset.

    def candidates(self) -> list[str]:
        return self.health.overdue() + self.fleet.drained()

    def judge(self, name: str, verdict: Verdict) -> Verdict:
        node = self.fleet.nodes.get(name)
        if node is None or verdict.status is NodeStatus.unknown:
            return verdict
        if node.reason.is_ours and self.fleet.drained_by_person(node):
            return verdict.telling(Finding(FindingKind.DRAINED, _under_our_reason(node)))
        outlook = self.health.outlook_of(name)
        if outlook is None or self.fleet.now < outlook.until or self._is_told(name, node, verdict):
            return verdict
        return verdict.telling(self._notice(name, node, verdict))

    def _is_told(self, name: str, node: Node, verdict: Verdict) -> bool:
        """Whether an earlier rule has said more than this one could."""
        if verdict.notice is None:
            return False
        is_outgrown = name in self.fleet.claims.old_vms and node.was_rejected
        return is_outgrown or verdict.notice.about in (FindingKind.SHARED, FindingKind.LEFT_ALONE)

    def _notice(self, name: str, node: Node, verdict: Verdict) -> Finding | None:
        if text := self._taken_out_by_people(name, node):
            return Finding(FindingKind.DRAINED, text)
        retry = self.restarts.requests.retries.get(name)
        is_refused = retry and retry.fault is ErrorKind.NEEDS_PERSON  # That is a finding already.
        if verdict.notice or is_refused:
            return verdict.notice
        if self._waits_for_capacity(name, node):
            nodeset = self.fleet.nodeset_name_of(name)
            text = f"nodes of nodeset {nodeset} wait for capacity"
            return Finding(FindingKind.CAPACITY, text, subject=nodeset)
        if text := self._known_cause(name, node, verdict):
            return Finding(FindingKind.OUT, text)
        text = (
            f"out as {node.state}: {verdict.why}; see `slurmsync history`, then resume it by hand"
        )
        return Finding(FindingKind.OUT, text, subject="out")  # Our steps change its state.

    def _taken_out_by_people(self, name: str, node: Node) -> str:
        fleet, reason = self.fleet, f"{node.reason.head:.200}"
        rule = None if fleet.is_being_replaced(name) else fleet.rule_for(node)
        if rule and rule.action is not Cure.REPORT:
            return f"drained, and its drain rule has yet to act: {reason}; see `slurmsync status`"
        if fleet.drained_by_person(node) or (node.is_down_by_person and name in fleet.machines):
            how = "drained" if node.is_drained else "set DOWN"
            return f"{how} by a person or a script: {reason}; resume it once that is mended"
        return ""

    def _waits_for_capacity(self, name: str, node: Node) -> bool:
        """Recovery goes round and round for it, which is the nodeset's finding."""
        if node.is_drained and not node.is_drained_by_us:
            return False
        requests = self.restarts.requests
        is_being_tried = name in requests.retries or name in requests.operations
        if name in self.fleet.machines and not is_being_tried:
            return False
        return self.lacks_capacity(self.fleet.nodeset_name_of(name))

    def _known_cause(self, name: str, node: Node, verdict: Verdict) -> str:
        if verdict.status in HALTED and not self.restarts.how_to_recover(name):
            return f"out: {verdict.why}, and is not restarted; start its machine, or delete it"
        if self.fleet.asks_for_repair(node):
            return f"out for host repair: {verdict.why}; to give that up, power it down"
        if node.has(Flag.REBOOT_ISSUED):
            cure = "read its console, or delete its machine"
            return f"out: it has not come back from a reboot; {cure}"
        if node.has(Flag.COMPLETING) and node.is_up:
            cure = "end it, or set it DOWN"
            return f"stuck completing: an epilog hangs, or a job cannot be killed; {cure}"
        if is_drained_as(node, Why.UNRESERVED):
            return f"out: {verdict.why}; give the nodeset another, or remove it"
        if node.is_drained and not node.is_drained_by_us:
            return f"drained: {node.reason.head:.200}; mend that, then resume it"
        return ""


def _under_our_reason(node: Node) -> str:
    """For a drain that has our reason on it, and that only a person may end."""
    if node.reason.why is Why.RETIRED:
        return "drained, because its host's repair failed"
    if node.reason.why is Why.FAILED_CHECK:
        return f"drained, because {node.reason.text.removeprefix(OURS).partition(';')[0]}"
    return "drained by somebody else, under a reason of ours; resume it if the drain is not wanted"
