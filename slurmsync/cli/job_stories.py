"""What Slurm can tell of single jobs: the nodes that they lost, and why they wait."""

from collections.abc import Iterator, Sequence
from typing import Any

from slurmsync.cli.terminal import facts, say
from slurmsync.errors import Failure
from slurmsync.features.jobs import comments
from slurmsync.model.grouping import group
from slurmsync.model.hostlists import abridge, expand
from slurmsync.model.job import JobDetails
from slurmsync.model.reason import OURS, Why, parse_reason
from slurmsync.slurm.commands import Slurm


def is_asked_for(job: JobDetails, asked: str) -> bool:
    return asked in (job.id, job.address, job.address.partition("_")[0])


def gather(slurm: Slurm, asked: str | None, user: str | None) -> list[dict[str, Any]]:
    """The story of the job that is asked for, or else of each job that has something to tell."""
    jobs = _select(slurm.job_details(), asked, user)
    any_is_pending = any(job.state == "PENDING" for job in jobs)
    resting = _resting_nodes(slurm) if any_is_pending else []
    stories = [_story(job, resting) for job in jobs]
    if asked:
        return stories
    return [story for story in stories if story["losses"] or story["rests"]]


def _select(jobs: Sequence[JobDetails], asked: str | None, user: str | None) -> list[JobDetails]:
    if user is not None:
        jobs = [job for job in jobs if job.user == user]
    if asked:
        jobs = [job for job in jobs if is_asked_for(job, asked)]
    # The pending tasks of an array share one id, and the first task stands for them all.
    return [tasks[0] for tasks in group(jobs, lambda job: job.id).values()]


def _resting_nodes(slurm: Slurm) -> list[list[str]]:
    """Rows of a partition, a hostlist and the reason of those nodes."""
    try:
        rows = slurm.reasons()
    except Failure:  # PrivateData may hide the nodes.
        return []
    return [row for row in rows if parse_reason(row[2]).why is Why.RESTING]


def _story(job: JobDetails, resting: Sequence[Sequence[str]]) -> dict[str, Any]:
    is_pending = job.state == "PENDING"
    return {
        "id": job.id,
        "job": job.address,
        "user": job.user,
        "slurm_state": job.state,
        "losses": [each.removeprefix(OURS) for each in comments.OURS.findall(job.comment)],
        "waits_for": job.reason if is_pending else "",
        "rests": list(_rests(job, resting)) if is_pending else [],
    }


def _rests(job: JobDetails, resting: Sequence[Sequence[str]]) -> Iterator[str]:
    wanted = set(expand(job.wants))
    usable = (row for row in resting if row[0] in job.partitions.split(","))
    for reason, rows in group(usable, lambda row: parse_reason(row[2]).head).items():
        names = {name for row in rows for name in expand(row[1])}
        if wanted:
            names &= wanted
        if names:
            why = reason.removeprefix(OURS)
            yield f"{abridge(names, 60)}: {why}; the nodeset reopens by itself"


def show(stories: Sequence[dict[str, Any]]) -> None:
    for story in stories:
        say(f"Job {story['job']} of {story['user']}: {story['slurm_state']}", "bold")
        facts(("Lost", loss.removeprefix("lost ")) for loss in story["losses"])
        if story["waits_for"]:
            facts([("Waits", f"Slurm says {story['waits_for']}")])
        facts(("Nodes", rest) for rest in story["rests"])
        if not story["losses"]:
            say("Its comment tells of no lost node.")
        say()


def nothing(asked: str | None, user: str | None) -> str:
    if asked:
        return f"Slurm shows you no job {asked}. If it has ended, try `sacct -o AdminComment%200`."
    return f"No job of {user} that Slurm still knows has lost a node, or waits for a rest."
