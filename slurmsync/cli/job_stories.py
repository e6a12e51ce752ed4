"""What Slurm can tell of single jobs: the nodes that they lost, and why they wait."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from slurmsync.cli.terminal import facts, say
from slurmsync.errors import Failure
from slurmsync.features.jobs import comments
from slurmsync.model.hostlists import abridge, expand
from slurmsync.model.job import JobDetails
from slurmsync.model.reason import OURS, Why, parse_reason
from slurmsync.model.step import group
from slurmsync.slurm.commands import Slurm


def is_asked_for(job: JobDetails, asked: str) -> bool:
    return asked in (job.id, job.address, job.address.partition("_")[0])


def gather(slurm: Slurm, asked: str | None, user: str | None) -> list[dict[str, Any]]:
    """Of the job that is asked for, or else of those that have something to tell."""
    jobs = [job for job in slurm.job_details() if user in (None, job.user)]
    jobs = [job for job in jobs if not asked or is_asked_for(job, asked)]
    jobs = [alike[0] for alike in group(jobs, lambda job: job.id).values()]  # Tasks yet to run.
    resting = []
    with suppress(Failure):  # PrivateData may hide the nodes.
        reasons = slurm.reasons() if any(job.state == "PENDING" for job in jobs) else ()
        resting = [row for row in reasons if parse_reason(row[2]).why is Why.RESTING]
    stories = (
        {
            "id": job.id,
            "job": job.address,
            "user": job.user,
            "slurm_state": job.state,
            "losses": [each.removeprefix(OURS) for each in comments.OURS.findall(job.comment)],
            "waits_for": job.reason if job.state == "PENDING" else "",
            "rests": list(_rests(job, resting)) if job.state == "PENDING" else [],
        }
        for job in jobs
    )
    return [story for story in stories if asked or story["losses"] or story["rests"]]


def _rests(job: JobDetails, resting: Sequence[Sequence[str]]) -> Iterator[str]:
    wanted = set(expand(job.wants))
    usable = (row for row in resting if row[0] in job.partitions.split(","))
    for reason, rows in group(usable, lambda row: parse_reason(row[2]).head).items():
        names = {name for row in rows for name in expand(row[1])}
        if names := names & wanted if wanted else names:
            why = reason.removeprefix(OURS)
            yield f"{abridge(names, 60)}: {why}; the nodeset reopens by itself"


def show(stories: Sequence[dict[str, Any]]) -> None:
    for story in stories:
        say(f"Job {story['job']} of {story['user']}: {story['slurm_state']}", "bold")
        facts(("Lost", loss.removeprefix("lost ")) for loss in story["losses"])
        facts([("Waits", f"Slurm says {story['waits_for']}")] if story["waits_for"] else [])
        facts(("Nodes", rest) for rest in story["rests"])
        if not story["losses"]:
            say("Its comment tells of no lost node.")
        say()


def nothing(asked: str | None, user: str | None) -> str:
    if asked:
        return f"Slurm shows you no job {asked}. If it has ended, try `sacct -o AdminComment%200`."
    return f"No job of {user} that Slurm still knows has lost a node, or waits for a rest."
