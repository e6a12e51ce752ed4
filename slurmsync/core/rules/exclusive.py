"""Slurm powers down a node that is marked for it as its job ends, whatever a drain says.

In a partition with PowerDownOnIdle every job marks its nodes. Nothing can stop that, so it is told.
"""

from slurmsync.core.model.finding import About, Finding
from slurmsync.core.model.node import Flag
from slurmsync.core.model.situation import Situation
from slurmsync.core.model.verdict import Verdict

_ENDS = "Slurm deletes its VM once it has no job, and erases the drain"


def candidates(situation: Situation) -> list[str]:
    return situation.where(lambda node, _: node.has(Flag.POWER_DOWN) and not node.is_off)


def judge(name: str, verdict: Verdict, situation: Situation) -> Verdict:
    if not situation.is_managed(name):
        return verdict
    if (hold := situation.hold_on(name)) and hold.owner:
        return verdict._replace(notice=Finding(About.EXPOSED, f"the hold cannot keep it: {_ENDS}"))
    if situation.asks_for_repair(node := situation.nodes[name]) and node.has_jobs:
        cure = "report the host yourself before then, which ends the job"
        text = f"its host will not be reported: {_ENDS}; {cure}"
        return verdict._replace(notice=Finding(About.EXPOSED, text))
    return verdict
