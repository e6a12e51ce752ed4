"""Slurm's jobs and reservations."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from slurmsync.model.hostlists import expand
from slurmsync.model.orders import CHECKS, MAINTENANCE

# Listing the ends, rather than the rest, counts a job in a state that we do not know as alive.
ENDED = frozenset(
    {"BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED"}
    | {"NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"}
)


class Job(NamedTuple):
    id: str
    state: str
    started: float | None
    user: str
    nodes: str  # A hostlist.


class QueueSummary(NamedTuple):
    """The little that every pass reads of all jobs."""

    running: str  # A line for each run, as `features/jobs/runs.py` reads it.
    held: tuple[str, ...]  # The jobs that Slurm holds after a failed launch.


class OwnJob(NamedTuple):
    """A job of root or slurm that asks for one node."""

    id: str
    state: str
    node: str
    reason: str  # Why it is pending, or why it failed.
    name: str
    submitted: float = 0
    started: float | None = None  # For a pending job, when Slurm expects it to.


class JobDetails(NamedTuple):
    id: str
    address: str  # As scontrol takes it. The last task of an array has the id of the whole.
    state: str
    user: str
    partitions: str
    wants: str  # A hostlist.
    requeues: bool
    reason: str
    comment: str  # Its AdminComment.
    reservation: str = ""
    excludes: str = ""  # A hostlist.
    batch_host: str = ""  # Where its script runs, if it has one.


class LiveJob(NamedTuple):
    """What a job that has not ended needs of Slurm's config."""

    id: str
    partitions: tuple[str, ...]
    nodes: str  # A hostlist, like the next. It is empty while the job is pending.
    wants: str


class PlacedJob(NamedTuple):
    """A job that has nodes now."""

    id: str
    state: str
    ends: float | None  # At the latest. None if it has no time limit, or is suspended.
    user: str
    names: tuple[str, ...]


class Reservation(NamedTuple):
    start: float
    nodes: str
    flags: frozenset[str]
    end: float | None = None

    def is_like_ours_on(self, name: str) -> bool:
        return self.nodes == name and {"MAINT", "IGNORE_JOBS"} <= self.flags


class ReservationsReading(NamedTuple):
    reservations: Mapping[str, Reservation] | None = None  # None if they were not read.

    @property
    def has_ours_for_checks(self) -> bool:
        return any(key == each.nodes + CHECKS for key, each in (self.reservations or {}).items())

    def worked_on(self, now: float) -> dict[str, str] | None:
        """The nodes in an active maintenance reservation of somebody else's, with its name."""
        if self.reservations is None:
            return None
        names: dict[str, str] = {}
        for key, each in self.reservations.items():
            is_ours = key in (each.nodes + CHECKS, each.nodes + MAINTENANCE)
            if "MAINT" in each.flags and each.start <= now and not is_ours:
                with suppress(ValueError):
                    names |= dict.fromkeys(expand(each.nodes), key)
        return names


class PartitionState(NamedTuple):
    name: str
    state: str
    nodes: str  # A hostlist.
    has_time_limit: bool  # For a job that asks for none.
