"""What `sacct` knows of a job, long after slurmctld has forgotten it."""

import re
from typing import NamedTuple

from slurmsync.errors import SlurmFailure
from slurmsync.slurm.commands import Slurm
from slurmsync.slurm.parse import decode, unreadable

_JOB_ID = re.compile(r"[0-9]{1,10}([_+][0-9]{1,10})?")
_DELIMITER = "\x1f"  # A comment may hold bars and line breaks.
_FIELDS = ("JobIDRaw", "JobID", "User", "State", "Start", "End", "NodeList", "AdminComment")
_FAILED_NODE = "FailedNode"  # Since Slurm 23.02.


class NoAccounting(SlurmFailure):
    """The cluster has no slurmdbd."""


class Run(NamedTuple):
    """A job has one more after each requeue."""

    id: str
    address: str
    user: str
    state: str
    started: float | None
    ended: float | None
    nodes: str  # A hostlist.
    comment: str  # The job's AdminComment.
    failed_node: str


def runs_of(slurm: Slurm, job: str) -> list[Run]:
    """Oldest first. The id of an array gives those of all its tasks."""
    if not _JOB_ID.fullmatch(job):
        return []
    try:
        return _ask(slurm, job)
    except SlurmFailure as failure:
        forgotten = f"slurmctld does not know job {job}"
        if "accounting storage is disabled" in str(failure):
            raise NoAccounting(f"{forgotten}, and this cluster keeps no accounting") from None
        raise SlurmFailure(
            f"{forgotten}, and Slurm's accounting did not answer ({failure}); "
            "`sacctmgr ping` shows whether slurmdbd is up"
        ) from None


def _ask(slurm: Slurm, job: str) -> list[Run]:
    fields: tuple[str, ...] = (*_FIELDS, _FAILED_NODE)
    try:
        output = slurm.accounted_runs(job, fields, _DELIMITER)
    except SlurmFailure as failure:
        if _FAILED_NODE not in str(failure):
            raise
        fields = _FIELDS
        output = slurm.accounted_runs(job, fields, _DELIMITER)
    return _parse(output, len(fields))


def _parse(output: bytes, width: int) -> list[Run]:
    """Every field ends in the delimiter, so they are counted, and line breaks do not matter."""
    *cells, rest = decode(output).split(_DELIMITER)
    if len(cells) % width or rest.strip():
        raise unreadable("sacct", output)
    return [_run_from(*cells[first : first + width]) for first in range(0, len(cells), width)]


def _run_from(*cells: str) -> Run:
    job, address, user, state, start, end, nodes, comment, *failed_node = cells
    nodes = "" if nodes == "None assigned" else nodes
    state = state.partition(" ")[0]  # As in "CANCELLED by 1000".
    times = _time_in(start), _time_in(end)
    return Run(job.strip(), address, user, state, *times, nodes, comment, "".join(failed_node))


def _time_in(cell: str) -> float | None:
    """`Unknown` and `None` stand for a time that has not come."""
    return float(cell) if cell.isdecimal() else None
