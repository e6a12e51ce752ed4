"""What a new config means for single nodes: their drains, and VMs that Slurm then rejects."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from slurmsync.features.reconfigure.old_vms import has_had_time
from slurmsync.features.reconfigure.state import OldVm
from slurmsync.model.action import Action, Topic
from slurmsync.model.drain import DrainWish, Outlook, is_drained_as
from slurmsync.model.finding import THE_NODE, Finding, FindingKind
from slurmsync.model.fleet import Fleet
from slurmsync.model.hold import NEVER
from slurmsync.model.node import Flag, Node
from slurmsync.model.reason import Why
from slurmsync.model.verdict import Verdict, ask_for

_REJECTED = "Slurm rejects its VM, which is smaller than the config now says"


class ConfigDrains(NamedTuple):
    fleet: Fleet
    old_vms: Mapping[str, OldVm]

    def candidates(self) -> Iterable[str]:
        return self.fleet.nodes.keys() & (self.fleet.claims.dropped | self.fleet.claims.resizing)

    def wish(self, name: str, node: Node) -> DrainWish | None:
        if name in self.fleet.claims.resizing:
            why = "the new config gives it another size"
            return DrainWish(Topic.RECONFIGURE, why, Why.RESIZING.value)
        old_vm = self.old_vms.get(name)
        if node.is_drained_by_us and old_vm and not has_had_time(old_vm, self.fleet.now):
            return DrainWish(Topic.RECONFIGURE, "Slurm has yet to judge its VM by the new size")
        if name in self.fleet.claims.dropped:
            return DrainWish(Topic.RECONFIGURE, "the new config drops it", Why.LEAVING.value)
        return None

    def outlook(self, name: str, node: Node) -> Outlook | None:
        """The wait of the config is a finding of its own."""
        if is_drained_as(node, Why.LEAVING) and self.fleet.is_leaving(name):
            return Outlook(NEVER, "it goes with the new config, once no job needs it")
        if is_drained_as(node, Why.RESIZING) and name in self.fleet.claims.resizing:
            return Outlook(NEVER, "it gets its new size once its nodeset has no job")
        return None


class OldSizeRule(NamedTuple):
    """A VM that Slurm rejects at its node's new size is replaced, or else reported at once."""

    fleet: Fleet
    why_it_is_not_replaced: Callable[[str], str]

    def candidates(self) -> Iterable[str]:
        return self.fleet.claims.old_vms.keys() & self.fleet.nodes.keys()

    def judge(self, name: str, verdict: Verdict) -> Verdict:
        node = self.fleet.nodes[name]
        if self.fleet.is_leaving(name) or node.is_off or not node.was_rejected:
            return verdict
        if node.has(Flag.INVALID_REG):
            return verdict.telling(self._notice(name))
        if reason := self.fleet.claims.old_vms[name]:
            why = f'A person or a script drained it, with the reason "{reason:.200}"'
            text = f"{THE_NODE} takes no new jobs. {why}. slurmsync will not resume it"
            cause = f"drained by a person or a script: {reason:.200}; resume it once that is mended"
            return verdict.telling(Finding(FindingKind.DRAINED, text, cause=cause))
        if verdict.is_idle and not self.fleet.hold_on(name):
            action = Action.RESUME if node.is_down else Action.UNDRAIN
            return ask_for(action, Topic.REOPEN, "Slurm accepts its VM again", risk=None)
        return verdict

    def _notice(self, name: str) -> Finding:
        what = (
            f"{THE_NODE} takes no jobs. Slurm rejects its VM, which is smaller than the new "
            "cluster config says"
        )
        if obstacle := self.why_it_is_not_replaced(name):
            text = f"{what}. slurmsync does not replace the VM: {obstacle}"
            return Finding(FindingKind.OUT, text, cause=f"{_REJECTED}; {obstacle}")
        text = f"{what}. slurmsync will replace the VM"
        return Finding(FindingKind.OLD_SIZE, text, cause=f"{_REJECTED}, so it is replaced")
