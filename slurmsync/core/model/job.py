"""Slurm's jobs and reservations."""

from typing import NamedTuple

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


class OwnJob(NamedTuple):
    """A job of root or slurm that asks for one node."""

    id: str
    state: str
    node: str
    reason: str  # Why it is pending, or why it failed.
    name: str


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


class Defined(NamedTuple):
    """What Slurm's files define, or what jobs run on or wait for."""

    nodes: set[str]
    partitions: set[str]

    def less(self, other: "Defined") -> "Defined":
        return Defined(self.nodes - other.nodes, self.partitions - other.partitions)


class PendingJob(NamedTuple):
    id: str
    wants: Defined


class Reservation(NamedTuple):
    start: float
    nodes: str
    flags: frozenset[str]

    def is_like_ours_on(self, name: str) -> bool:
        return self.nodes == name and {"MAINT", "IGNORE_JOBS"} <= self.flags
