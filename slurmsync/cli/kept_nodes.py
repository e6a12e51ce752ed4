"""The nodes that are reserved for interrupted jobs, as `status` and `jobs` show them."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from slurmsync.cli.terminal import heading, hosts, say, say_item, say_the_rest, time_of_day
from slurmsync.errors import Failure
from slurmsync.features.jobs.first_claim import claims_in
from slurmsync.model.hostlists import expand
from slurmsync.model.words import relative
from slurmsync.slurm.commands import Slurm

_REQUEUED = ("PENDING", "COMPLETING")


def read(slurm: Slurm, job_ids: Collection[str]) -> list[dict[str, Any]] | None:
    """For those of these jobs that still wait, or None if Slurm does not answer.

    A reservation outlasts its job's wait by up to a pass.
    """
    try:
        claims = claims_in(slurm.reservations()) if job_ids else {}
        wanted = claims.keys() & set(job_ids)
        jobs = {job.id: job for job in slurm.job_details() if job.id in wanted} if wanted else {}
    except Failure:
        return None
    return [
        {
            "job": job.id,
            "address": job.address,
            "user": job.user,
            "names": expand(claims[job.id].nodes),
            "until": claims[job.id].end,
        }
        for job in jobs.values()
        if job.state in _REQUEUED
    ]


def show(kept: Sequence[Mapping[str, Any]] | None, now: float, most: int | None = None) -> None:
    if kept is None:
        say("Slurm did not say whether nodes are reserved for requeued jobs.", "yellow")
    if not kept:
        return
    heading("Nodes reserved for requeued jobs")
    shown = kept[:most]
    for row in shown:
        job = f"job {row['address']} ({row['user']})"
        say_item(f"{hosts(row['names'])}: until {job} runs again{_limit(row['until'], now)}")
    say_the_rest(len(kept) - len(shown), "slurmsync jobs")


def _limit(until: float | None, now: float) -> str:
    return f", or {time_of_day(until)} ({relative(until, now)})" if until else ""
