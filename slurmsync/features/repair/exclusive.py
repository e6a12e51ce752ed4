"""Slurm powers down a node that is marked for it as its job ends, whatever a drain says.

In a partition with PowerDownOnIdle every job marks its nodes. A hold keeps the VM even so,
but a drain for host repair is lost, and that is told.
"""

from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.node import Flag
from slurmsync.model.situation import Situation
from slurmsync.model.verdict import Verdict

_ENDS = "Slurm deletes its VM once it has no job, and erases the drain"


def candidates(situation: Situation) -> list[str]:
    return situation.where(lambda node, _: node.has(Flag.POWER_DOWN) and not node.is_off)


def judge(name: str, verdict: Verdict, situation: Situation) -> Verdict:
    if not situation.is_managed(name):
        return verdict
    if situation.asks_for_repair(node := situation.nodes[name]) and node.has_jobs:
        cure = "report the host yourself before then, which ends the job"
        text = f"its host will not be reported: {_ENDS}; {cure}"
        return verdict._replace(notice=Finding(FindingKind.EXPOSED, text))
    return verdict
