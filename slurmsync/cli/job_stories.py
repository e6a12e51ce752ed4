"""What Slurm can tell of single jobs: the nodes that they lost, and why they wait."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from slurmsync.cli.terminal import clock_time, facts, say
from slurmsync.errors import Failure
from slurmsync.features.jobs import comments
from slurmsync.model.grouping import group
from slurmsync.model.hostlists import abridge, expand
from slurmsync.model.job import JobDetails
from slurmsync.model.reason import OURS, Why, parse_reason
from slurmsync.slurm.accounting import NoAccounting, Run, runs_of
from slurmsync.slurm.commands import Slurm

_OF_A_RUN = ("state", "started", "ended", "nodes", "failed_node")


class _Resting:
    """The nodes that rest. Thousands of jobs may wait for the same ones, so each answer is kept."""

    def __init__(self, rows: Sequence[Sequence[str]]) -> None:
        self._reasons: dict[str, dict[str, str]] = {}  # By partition, and then by node.
        for partition, nodes, reason in rows:
            why = parse_reason(reason).head.removeprefix(OURS)
            self._reasons.setdefault(partition, {}).update(dict.fromkeys(expand(nodes), why))
        self._answers: dict[tuple[str, str], list[str]] = {}

    def words_for(self, job: JobDetails) -> list[str]:
        key = job.partitions, job.wants
        if key not in self._answers:
            self._answers[key] = [
                f"{abridge(names, 60)}: {why}; slurmsync will try these nodes again"
                for why, names in self._nodes_by_reason(job).items()
            ]
        return self._answers[key]

    def _nodes_by_reason(self, job: JobDetails) -> dict[str, list[str]]:
        reasons: dict[str, str] = {}
        wanted = expand(job.wants)
        for partition in job.partitions.split(","):
            resting = self._reasons.get(partition, {})
            reasons |= {name: resting[name] for name in wanted or resting if name in resting}
        return group(reasons, reasons.__getitem__)


def is_asked_for(job: JobDetails, asked: str) -> bool:
    return asked in (job.id, job.address, job.address.partition("_")[0])


def gather(
    slurm: Slurm, asked: str | None, user: str | None, is_on_record: bool = False
) -> list[dict[str, Any]]:
    """The story of the job that is asked for, or else of each job that has something to tell.

    A job that `is_on_record` has an incident to show, so it can do without accounting.
    """
    known = slurm.job_details()
    if asked and not any(is_asked_for(job, asked) for job in known):
        return _from_accounting(slurm, asked, user, is_on_record)
    jobs = _select(known, asked, user)
    any_is_pending = any(job.state == "PENDING" for job in jobs)
    resting = _Resting(_resting_nodes(slurm) if any_is_pending else [])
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


def _story(job: JobDetails, resting: _Resting) -> dict[str, Any]:
    is_pending = job.state == "PENDING"
    return {
        "id": job.id,
        "job": job.address,
        "user": job.user,
        "slurm_state": job.state,
        "losses": _losses_in(job.comment),
        "waits_for": job.reason if is_pending else "",
        "rests": resting.words_for(job) if is_pending else [],
        "runs": [],
    }


def _from_accounting(
    slurm: Slurm, asked: str, user: str | None, is_on_record: bool
) -> list[dict[str, Any]]:
    try:
        runs = [run for run in runs_of(slurm, asked) if user in (None, run.user)]
    except NoAccounting:
        if not is_on_record:
            raise
        return []
    # Once the ids have wrapped round, another user's job may have had this one.
    return [*map(_past_story, group(runs, lambda run: (run.id, run.user)).values())]


def _past_story(runs: Sequence[Run]) -> dict[str, Any]:
    last = runs[-1]
    losses = (loss for run in runs for loss in _losses_in(run.comment))
    return {
        "id": last.id,
        "job": last.address,
        "user": last.user,
        "slurm_state": last.state,
        "losses": list(dict.fromkeys(losses)),  # A later run repeats the comment.
        "waits_for": "",
        "rests": [],
        "runs": [{key: getattr(run, key) for key in _OF_A_RUN} for run in runs],
    }


def _losses_in(comment: str) -> list[str]:
    """Our entries in an AdminComment, which may be a site's JSON."""
    texts = [comment]
    with suppress(ValueError, RecursionError):
        texts = list(_texts_in(json.loads(comment)))
    return [each.removeprefix(OURS) for text in texts for each in comments.OURS.findall(text)]


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _texts_in(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from _texts_in(item)


def show(stories: Sequence[dict[str, Any]]) -> None:
    for number, story in enumerate(stories):
        if number:
            say()
        say(f"Job {story['job']} of {story['user']}: {story['slurm_state']}", "bold")
        facts((f"Run {turn}", _in_words(run)) for turn, run in enumerate(story["runs"], 1))
        facts(("Lost", loss.removeprefix("lost ")) for loss in story["losses"])
        if story["waits_for"]:
            facts([("Pending", f"Slurm's reason is {story['waits_for']}")])
        facts(("Nodes", rest) for rest in story["rests"])
        if not story["losses"]:
            say("The job's AdminComment records no lost node. A loss can take a minute to show.")


def _in_words(run: Mapping[str, Any]) -> str:
    if not (run["started"] and run["nodes"]):
        return f"{run['state']}, without having started"
    end = f" to {clock_time(run['ended'])}" if run["ended"] else ""
    failed = f"; {run['failed_node']} failed" if run["failed_node"] else ""
    return f"{clock_time(run['started'])}{end} on {run['nodes']}: {run['state']}{failed}"


def nothing(asked: str | None, user: str | None) -> str:
    if asked:
        return f"Slurm shows you no job {asked}, in its queue or in its accounting."
    return (
        f"No job of {user} in Slurm's queue has lost a node, "
        "or is waiting for nodes that cannot be started."
    )
