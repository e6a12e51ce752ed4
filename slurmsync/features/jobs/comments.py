"""Tells a job's owner why it lost a node, in its AdminComment."""

import re
from collections.abc import Sequence
from datetime import datetime, timezone

from slurmsync.gate.second_look import is_sure
from slurmsync.model.hostlists import abridge, expand
from slurmsync.model.job import JobDetails
from slurmsync.model.orders import Comment
from slurmsync.model.situation import Situation
from slurmsync.model.step import Action, Step, Topic

OURS = re.compile(r"slurmsync: lost [^;\n]*")
MOST_BEFORE, MOST_IN_A_PASS = 20, 200  # Each is a command of some 10 ms.
_KEPT = 5


def entry(nodes: str, cause: str, at: float) -> str:
    when = f"{datetime.fromtimestamp(at, timezone.utc):%Y-%m-%d %H:%M:%S} UTC"
    return f"slurmsync: lost {abridge(expand(nodes), 60)} at {when}: {cause.replace(';', ',')}"


def step_for(job: JobDetails, text: str) -> Step:
    """What others wrote stays, and so do our latest entries."""
    before = job.comment
    for old in OURS.findall(before)[: 1 - _KEPT]:
        before = before.replace(f"{old}; ", "", 1)
    order = Comment(job.address, f"{before}; {text}" if before else text)
    return Step(Action.COMMENT, job.id, Topic.JOBS, "it has lost a node", order=order)


def before_downs(steps: Sequence[Step], situation: Situation) -> list[Step]:
    """Slurm takes no comment on a job that has ended. The others get theirs after recovery."""
    if not (ending := situation.seen.ending_jobs):
        return []
    lost = {s.node.name: s.why for s in steps if s.node and not s.waiting and is_sure(s, situation)}
    comments = []
    for job in situation.seen.jobs_at_risk:
        hit = [name for name in expand(job.nodes) if name in lost]
        if hit and job.id in ending:
            text = entry(",".join(hit), lost[hit[0]], situation.now)
            if "".join(text.partition(" at ")[:2]) not in ending[job.id].comment:
                comments.append(step_for(ending[job.id], text))
    return comments[:MOST_BEFORE]
