"""Drains that have our reason on them, and that only a person may end."""

from slurmsync.core.model.reason import OURS, Why
from slurmsync.core.model.situation import Situation
from slurmsync.core.model.verdict import Verdict


def candidates(situation: Situation) -> list[str]:
    return situation.where(lambda node, _: node.is_drained)


def judge(name: str, verdict: Verdict, situation: Situation) -> Verdict:
    node = situation.nodes[name]
    if not (node.reason.is_ours and situation.drained_by_person(node)):
        return verdict
    notice = (
        "drained by somebody else, under a reason of ours; resume it if the drain is not wanted"
    )
    if node.reason.why is Why.RETIRED:
        notice = "drained, because its host's repair failed"
    elif node.reason.why is Why.FAILED_CHECK:
        notice = f"drained, because {node.reason.text.removeprefix(OURS).partition(';')[0]}"
    return verdict._replace(notice=notice)
