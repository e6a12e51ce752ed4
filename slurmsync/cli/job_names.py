"""A job's name as Slurm shows it: 123_4 for a task of an array, whose own id few people know."""

from collections.abc import Sequence
from typing import Any

from slurmsync.engine.session import Session
from slurmsync.errors import Failure
from slurmsync.model.grouping import group


def with_addresses(session: Session, jobs: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Adds `address` to each row. Once slurmctld has forgotten the job, that is just its id."""
    may_ask_slurm = bool(jobs) and session.report.ok  # Another failure would cost another timeout.
    known = _addresses(session) if may_ask_slurm else {}
    return [job | {"address": known.get((job["job"], job["user"]), job["job"])} for job in jobs]


def _addresses(session: Session) -> dict[tuple[str, str], str]:
    """By id and user, since ids wrap round."""
    try:
        details = session.readers.slurm.job_details()
    except Failure:
        return {}
    # The tasks that have never run share one id, which then names none of them.
    by_id = group(details, lambda job: (job.id, job.user))
    return {key: tasks[0].address for key, tasks in by_id.items() if len(tasks) == 1}
