"""What a step's sender needs, where a name and an action are not enough."""

from typing import Literal, NamedTuple

from slurmsync.model.error import Error

CONTROLLER = "slurmctld"
IN_PART = "-in-part"  # After a config's hash: all of it that ends no job.
CLAIM = "slurmsync_job_"  # Before a job's id, it names the reservation that keeps its nodes.
CHECKS, MAINTENANCE = "_check", "_maintenance"  # After a node's name, they name our reservations.


class Reserve(NamedTuple):
    name: str
    start: float | None = None
    minutes: str = "infinite"


class Report(NamedTuple):
    """Of a faulty host. Google answers one with the same machine and drain as it did the first."""

    fault: str
    machine: str
    drained: str  # When.


class Once(NamedTuple):
    """Google carries out only the first of the requests that have this key."""

    key: str


class Cancel(NamedTuple):
    jobs: tuple[str, ...]
    only_pending: bool = False


class Comment(NamedTuple):
    job: str
    text: str


class Claim(NamedTuple):
    """A reservation that keeps nodes for one interrupted job."""

    reservation: str
    user: str
    nodes: str  # A hostlist.
    minutes: int  # With 0 the reservation exists, and only its nodes change.
    run_started: float  # Of the run that was interrupted.


class JobChange(NamedTuple):
    job: str  # As scontrol takes it, or "" if only the reservation is left.
    reservation: str = ""
    run_started: float = 0  # For a requeue: no other run is meant.


class NewJob(NamedTuple):
    """One of a chain, in which each starts once the one before it has succeeded."""

    name: str
    script: str = ""  # Without one it is the follower, which drains the node if any has failed.
    output: str = ""
    failure: str = ""  # The reason for that drain.
    id: str = ""  # If it is in Slurm already.
    is_empty: bool = False  # It does nothing, so that only the prolog and the epilog run.


class Submit(NamedTuple):
    jobs: tuple[NewJob, ...]
    options: tuple[str, ...]


class RepairsOver(NamedTuple):
    worked: tuple[tuple[str, bool], ...]  # By node.


class Policy(NamedTuple):
    name: str
    id: str
    region: str
    is_placement: bool


class ManagedGroup(NamedTuple):
    link: str


class SentEarlier(NamedTuple):
    """The step stands for a request of an earlier pass, whose result is now known."""

    target_id: str


class Dequeue(NamedTuple):
    file: str
    error: Error | None  # Of the delete that the file is about.


class Unspare(NamedTuple):
    is_in_slurm: bool  # Or else only our own note of it is left.


class Exclude(NamedTuple):
    root: str  # The slurm.conf that includes the file.


class File(NamedTuple):
    content: bytes
    mode: int


class Swap(NamedTuple):
    path: str
    new: str
    mode: int
    old: str | None = None
    old_mode: int = 0o600
    link: str = ""  # A link to it that does not exist yet.
    diff: str = ""  # Without secrets.


class Change(NamedTuple):
    """Files to swap, and a daemon to restart on them. This is reconfigure.json's format."""

    hash: str  # Of the config, if that is what changes.
    swaps: tuple[Swap, ...]
    daemon: str = ""
    reload_only: bool = False
    tries: int = 0
    failure: str = ""  # Set once the change is to be undone.
    answered: bool = False  # The controller has run on the new files, so jobs may need them.
    standby: bool = False  # The other controller is in charge, and is not told to reload.
    slow_after: Literal["", "restart", "reload"] = ""  # The controller is not back from it.
    new_templates: tuple[str, ...] = ()  # The links that its config brings into use.


_InSlurm = Claim | JobChange | Reserve | Cancel | Comment | Submit | Unspare
_InGoogle = Report | Once | Policy | ManagedGroup | SentEarlier
_InFiles = RepairsOver | Exclude | File | Dequeue | Change
Order = _InSlurm | _InGoogle | _InFiles | None
