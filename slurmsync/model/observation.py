"""All that a decision may rest on, besides memory. Encoded, it is a pass's record."""

from collections.abc import Mapping
from typing import NamedTuple

from slurmsync.model.cluster import Cluster
from slurmsync.model.error import Error
from slurmsync.model.hold import Holds
from slurmsync.model.job import Job, JobDetails, OwnJob, Reservation
from slurmsync.model.machine import Machine, StopCause
from slurmsync.model.memory import Duty
from slurmsync.model.node import Node
from slurmsync.model.settings import Settings


class Snapshot(NamedTuple):
    """Both sides at one moment, by short name, with the gaps in what could be read."""

    nodes: Mapping[str, Node] = {}
    machines: Mapping[str, Machine] = {}
    zones: frozenset[str] = frozenset()  # Every zone that the listing spoke of.
    unreachable: frozenset[str] = frozenset()  # Zones, or EVERYWHERE.
    tpus_unreachable: frozenset[str] = frozenset()
    unclear: Mapping[str, str] = {}  # Names that one side showed twice or garbled, and how.


class Event(NamedTuple):
    name: str
    target_id: str
    cause: StopCause
    at: float
    user: str = ""
    zone: str = ""


class Unread(NamedTuple):
    """The events of one machine, which could not be read."""

    after: float
    refused: bool  # Rather than put off.


class Progress(NamedTuple):
    """Of an operation. Done does not mean that it worked."""

    done: bool
    error: Error | None = None
    began: float | None = None


class TheirRepair(NamedTuple):
    """One that the original has noted as under way."""

    operation: str
    began: float | None


class ExclusionsFile(NamedTuple):
    """The file of Slurm's that has SuspendExcNodes, or is to get it."""

    path: str
    root: str
    own: str
    added: str
    obstacle: str  # To editing it.


class Policy(NamedTuple):
    name: str
    id: str
    region: str
    is_placement: bool


class QueuedDelete(NamedTuple):
    """A file in the suspend program's queue. Without a node, it cannot be understood."""

    file: str
    node: str = ""
    operation: str = ""
    zone: str = ""


class Observation(NamedTuple):
    """Each duty fills in its own fields and changes no other's. None is "not read"."""

    cluster: Cluster
    settings: Settings
    now: float
    skew: float | None = None  # How far this host's clock is ahead of Google's.
    holds: Holds = Holds()
    release_brake: bool = False
    is_asked: bool = False  # A person wants to know what is outdated.
    duties: tuple[Duty, ...] = ()  # Those whose reading is here, in order.
    progress: Mapping[str, Progress] = {}  # By operation.
    # Nodes.
    snapshot: Snapshot = Snapshot()
    windows: Mapping[str, tuple[float, ...]] = {}  # Of future reservations, by nodeset.
    stops: Mapping[str, tuple[Event, ...]] = {}  # Of each node whose events were read.
    unread_stops: Mapping[str, Unread] = {}
    groups: Mapping[str, str] = {}  # The managed group of each stopped VM that was read, or "".
    templates: Mapping[str, float | None] = {}  # When each that was read was created.
    bucket: str = ""  # This deployment's.
    their_repairs: Mapping[str, TheirRepair] = {}
    unsuspendable: frozenset[str] | None = None  # SuspendExcStates, as Slurm's flags.
    turning_over: frozenset[str] = frozenset()  # Completing in every pass, but for new jobs.
    slurm_is_slow: bool = False
    reservations: Mapping[str, Reservation] | None = None
    # Jobs.
    jobs_at_risk: tuple[Job, ...] = ()  # As they were before this pass's DOWNs.
    ending_jobs: Mapping[str, JobDetails] = {}  # Those of them that will not be requeued.
    uncommented: Mapping[str, JobDetails] | None = None  # Others, whose comment may lack a loss.
    lost: Mapping[str, str] = {}  # The nodes that this pass has set DOWN, and why.
    jobs: Mapping[str, Job] | None = None  # Those with an incident that Slurm still knows.
    # Holds.
    excluded: str | None = None  # SuspendExcNodes, if this Slurm lets it be changed.
    exclusions_file: ExclusionsFile | None = None
    # Placement.
    policies: tuple[Policy, ...] = ()
    live_jobs: frozenset[str] | None = None  # Of those that have a policy.
    # Maintenance and checks.
    maintenance_jobs: tuple[OwnJob, ...] = ()
    has_maintenance_script: bool = False
    check_jobs: tuple[OwnJob, ...] = ()
    missing_checks: tuple[str, ...] = ()
    # Deletes, groups and topology.
    group_sizes: Mapping[str, int | None] = {}  # None for one that is gone.
    queue: tuple[QueuedDelete, ...] = ()
    told_hosts: Mapping[str, str] = {}
    places: Mapping[str, str] = {}  # Where nodes belong, if Slurm can move them as it runs.
    moves_live: bool = False
    needs_every_node_placed: bool = False  # In a tree that cannot be added to.
    lacks_root: bool = False  # The file has no switch under which `places` could be set.

    @property
    def follows_hosts(self) -> bool:
        """Whether the topology is kept in step with the physical hosts."""
        return self.cluster.split and self.settings.topology
