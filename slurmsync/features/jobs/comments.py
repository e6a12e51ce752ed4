"""Tells a job's owner why it lost a node, in its AdminComment."""

import re
from collections.abc import Iterable
from datetime import datetime, timezone

from slurmsync.features.jobs.state import Incident, JobsReading, JobsState
from slurmsync.model.action import Action, Topic
from slurmsync.model.hostlists import abridge, compress, expand
from slurmsync.model.job import ENDED, JobDetails
from slurmsync.model.orders import Comment
from slurmsync.model.step import Step

OURS = re.compile(r"slurmsync: lost [^;\n]*")
MOST_BEFORE, MOST_IN_A_PASS = 20, 200  # Each is a command of some 10 ms.
_KEPT = 5


def entry(nodes: str, cause: str, at: float) -> str:
    when = f"{datetime.fromtimestamp(at, timezone.utc):%Y-%m-%d %H:%M:%S} UTC"
    return f"{_opening(nodes)}{when}: {cause.replace(';', ',')}"


def _opening(nodes: str) -> str:
    return f"slurmsync: lost {abridge(expand(nodes), 60)} at "


def step_for(job: JobDetails, text: str) -> Step:
    """What others wrote stays, and so do our latest entries."""
    before = job.comment
    for old in OURS.findall(before)[: 1 - _KEPT]:
        before = before.replace(f"{old}; ", "", 1)
    order = Comment(job.address, f"{before}; {text}" if before else text)
    return Step(Action.COMMENT, job.id, Topic.JOBS, "it has lost a node", order=order)


def before_downs(downs: Iterable[Step], reading: JobsReading, now: float) -> list[Step]:
    """Slurm takes no comment on a job that has ended. The others get theirs after recovery."""
    lost = {step.node.name: step.why for step in downs if step.node}
    steps = []
    for job in reading.jobs_at_risk:
        hit = [name for name in expand(job.nodes) if name in lost]
        details = reading.ending_jobs.get(job.id)
        if hit and details and _opening(",".join(hit)) not in details.comment:
            steps.append(step_for(details, entry(",".join(hit), lost[hit[0]], now)))
    return steps[:MOST_BEFORE]


def after_recovery(state: JobsState, reading: JobsReading) -> tuple[JobsState, list[Step]]:
    """A loss counts as told once its entry has been read back."""
    commented = {job: state.commented[job] for job in state.incidents if job in state.commented}
    steps = []
    for name, incident in state.incidents.items():
        if reading.uncommented is None or commented.get(name) == incident.lost:
            continue
        job = reading.uncommented.get(name)
        text = entry(_lost_lately(incident), incident.cause, incident.lost)
        if job and _lacks(job, text):
            steps.append(step_for(job, text))
        else:
            commented[name] = incident.lost
    return state._replace(commented=commented), steps[:MOST_IN_A_PASS]


def _lacks(job: JobDetails, text: str) -> bool:
    can_take_one = job.requeues and job.state not in ENDED
    return can_take_one and text not in job.comment


def _lost_lately(incident: Incident) -> str:
    lost = set(expand(incident.lost_nodes)).intersection(expand(incident.nodes))
    return compress(lost) or incident.lost_nodes
