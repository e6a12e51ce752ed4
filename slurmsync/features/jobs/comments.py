"""Tells a job's owner why it lost a node, in its AdminComment."""

import json
import re
from collections.abc import Iterable, Sequence
from datetime import datetime, timezone

from slurmsync.features.jobs.state import Incident, IncidentState, JobsReading, JobsState
from slurmsync.model.action import Action, Topic
from slurmsync.model.hostlists import abridge, expand
from slurmsync.model.job import ENDED, JobDetails
from slurmsync.model.orders import Comment
from slurmsync.model.step import Step
from slurmsync.model.words import printable

OURS = re.compile(r'slurmsync: lost [^;\n"]*')
MOST_BEFORE, MOST_IN_A_PASS = 20, 200  # Each is a command of some 10 ms.
_KEPT = 5
_PLAIN = str.maketrans({";": ",", '"': "'", "\\": "/"})  # So that an entry fits into JSON too.


def entry(nodes: str, cause: str, at: float) -> str:
    when = f"{datetime.fromtimestamp(at, timezone.utc):%Y-%m-%d %H:%M:%S} UTC"
    return f"{_opening(nodes)}{when}: {printable(cause).translate(_PLAIN)}"


def _opening(nodes: str) -> str:
    return f"slurmsync: lost {abridge(expand(nodes), 60)} at "


def step_for(job: JobDetails, entries: Sequence[str]) -> Step:
    order = Comment(job.address, _with_entries(job.comment, entries))
    return Step(Action.COMMENT, job.id, Topic.JOBS, "it has lost a node", order=order)


def _with_entries(comment: str, entries: Sequence[str]) -> str:
    """What others wrote stays, and so do our latest entries."""
    ours = [*OURS.findall(comment), *entries]
    if _is_json(comment):
        return _within_json(comment.rstrip(), "; ".join(ours[-_KEPT:]))
    text = "; ".join(filter(None, [comment, *entries]))
    for old in ours[:-_KEPT]:
        text = text.replace(f"{old}; ", "", 1)
    return text


def _is_json(comment: str) -> bool:
    try:
        return isinstance(json.loads(comment), dict | list)
    except (ValueError, RecursionError):
        return False


def _within_json(comment: str, text: str) -> str:
    """As its last member. The site's own text is not written anew."""
    member = f'"slurmsync": "{text}"' if comment.endswith("}") else f'"{text}"'
    if earlier := OURS.search(comment):
        end = comment.index('"', earlier.start())
        return comment[: earlier.start()] + text + comment[end:]
    comma = ", " if json.loads(comment) else ""
    return f"{comment[:-1]}{comma}{member}{comment[-1]}"


def before_downs(downs: Iterable[Step], reading: JobsReading, now: float) -> list[Step]:
    """Slurm takes no comment on a job that has ended. The others get theirs after recovery."""
    lost = {step.node.name: step.why for step in downs if step.node}
    steps = []
    for job in reading.jobs_at_risk:
        hit = [name for name in expand(job.nodes) if name in lost]
        details = reading.ending_jobs.get(job.id)
        if hit and details and _opening(",".join(hit)) not in details.comment:
            steps.append(step_for(details, [entry(",".join(hit), lost[hit[0]], now)]))
    return steps[:MOST_BEFORE]


def after_recovery(state: JobsState, reading: JobsReading) -> tuple[JobsState, list[Step]]:
    """The resume program may write over a comment, so ours is read back until the job runs."""
    commented = {job: state.commented[job] for job in state.incidents if job in state.commented}
    steps = []
    for name, incident in state.incidents.items():
        if reading.uncommented is None or commented.get(name) == incident.lost:
            continue
        job = reading.uncommented.get(name)
        if job and (missing := _missing(job, incident)):
            steps.append(step_for(job, missing))
        elif incident.state is not IncidentState.RECOVERING:
            commented[name] = incident.lost
    return state._replace(commented=commented), steps[:MOST_IN_A_PASS]


def _missing(job: JobDetails, incident: Incident) -> list[str]:
    is_ending = job.state == "COMPLETING" and not job.requeues
    if job.state in ENDED or is_ending:
        return []
    entries = [entry(each.lost_nodes, each.cause, each.at) for each in incident.all_losses[-_KEPT:]]
    is_told = entries and entries[-1] in job.comment
    return [] if is_told else [each for each in entries if each not in job.comment]
