"""A VM that Slurm rejects at its node's new size is replaced, or else reported at once."""

from slurmsync.features.reconfigure import old_vms
from slurmsync.features.replace.wanted import why_old_vm_stays
from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.node import Flag, NodeStatus
from slurmsync.model.situation import Situation
from slurmsync.model.step import Action, Topic
from slurmsync.model.verdict import Verdict, ask_for

_REJECTED = "Slurm rejects its VM, which is smaller than the config now says"


def candidates(situation: Situation) -> list[str]:
    return [name for name in situation.memory.old_vms if name in situation.nodes]


def judge(name: str, verdict: Verdict, situation: Situation) -> Verdict:
    node = situation.nodes[name]
    if name in situation.leaving or node.is_off or not old_vms.was_rejected(node):
        return verdict
    if node.has(Flag.INVALID_REG):
        if obstacle := why_old_vm_stays(name, situation):
            return verdict._replace(notice=Finding(FindingKind.OUT, f"{_REJECTED}; {obstacle}"))
        return verdict._replace(
            notice=Finding(FindingKind.OLD_SIZE, f"{_REJECTED}, so it is replaced")
        )
    if reason := situation.memory.old_vms[name].persons_reason:
        text = f"drained by a person or a script: {reason:.200}; resume it once that is mended"
        return verdict._replace(notice=Finding(FindingKind.DRAINED, text))
    is_free = verdict.status is NodeStatus.unchanged and not verdict.action
    if is_free and not (situation.hold_on(name) or situation.drained_by_person(node)):
        action = Action.RESUME if node.is_down else Action.UNDRAIN
        return ask_for(action, Topic.REOPEN, "Slurm accepts its VM again", risk=None)
    return verdict
