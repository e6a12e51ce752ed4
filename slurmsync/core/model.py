"""What a pass sees: Slurm's nodes and the cloud's machines."""

from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple

OUR_REASON = "slurmsync: "
HELD = OUR_REASON + "held"
RESTING = OUR_REASON + "resting"
UNRESERVED = OUR_REASON + "outside its future reservation"
RETIRED = OUR_REASON + "host repair failed"
FAILED_CHECK = OUR_REASON + "check "
_OUR_DRAINS = (HELD, RESTING, UNRESERVED)
# Ours, the resume program's, and Slurm's own.
_AUTOMATIC_DOWNS = (OUR_REASON, "GCP Error", "Not responding", "ResumeTimeout", "Node unexpectedly")
_REPAIR_KINDS = ("PERFORMANCE", "SDC", "XID", "unspecified")
EVERYWHERE = "*"


class NodeStatus(Enum):
    """How a node and its machine disagree."""

    orphan = "orphan"
    preempted = "preempted"
    terminated = "terminated"
    unbacked = "unbacked"
    power_down = "power_down"
    restore = "restore"
    resume = "resume"
    unknown = "unknown"
    unchanged = "unchanged"


HALTED = (NodeStatus.preempted, NodeStatus.terminated)


class Node(NamedTuple):
    name: str  # As Slurm spells it, which may be fully qualified.
    base: str
    flags: frozenset[str] = frozenset()
    reason: str = ""
    slurmd_started: float | None = None
    reason_time: float = 0

    @property
    def state(self) -> str:
        return "+".join([self.base, *sorted(self.flags)])

    def has(self, *flags: str) -> bool:
        return not self.flags.isdisjoint(flags)

    @property
    def is_down(self) -> bool:
        return self.base == "DOWN"

    @property
    def is_drained(self) -> bool:
        return self.has("DRAIN", "FAIL")

    # A reason alone proves nothing: some versions leave it on a node that is back in service.
    @property
    def is_closed_by_us(self) -> bool:
        return "DRAIN" in self.flags and self.reason.startswith(_OUR_DRAINS)

    @property
    def is_down_by_us(self) -> bool:
        return self.is_down and not self.is_drained and self.reason.startswith(OUR_REASON)

    @property
    def is_down_by_person(self) -> bool:
        return self.is_down and bool(self.reason) and not self.reason.startswith(_AUTOMATIC_DOWNS)

    @property
    def has_timed_out(self) -> bool:
        return self.is_down and self.reason.startswith("ResumeTimeout")

    @property
    def repair_kind(self) -> str:
        """The fault, if this is a drain that asks for host repair."""
        kind = self.reason.partition("[")[0].strip()
        return kind if "DRAIN" in self.flags and kind in _REPAIR_KINDS else ""

    def has_joined(self, machine: "Machine") -> bool:
        """Whether a slurmd has registered since the machine last started."""
        # A TPU does not say when it last started, but that was after its node went DOWN.
        went_down = self.reason_time if machine.is_tpu and self.is_down else 0
        return (self.slurmd_started or 0) >= int(max(machine.started or 1, went_down))

    @property
    def is_rebooting(self) -> bool:
        return self.has("REBOOT_REQUESTED", "REBOOT_ISSUED")

    @property
    def is_booting(self) -> bool:
        return self.has("POWER_UP", "POWERING_UP")

    @property
    def is_off(self) -> bool:
        """Powered down or on the way there, with no request to come back."""
        return self.has("POWERED_DOWN", "POWERING_DOWN") and not self.is_booting

    @property
    def has_jobs(self) -> bool:
        return self.base in ("ALLOCATED", "MIXED") or "COMPLETING" in self.flags

    @property
    def is_up(self) -> bool:
        """Slurm believes that a machine is there, and would run jobs on it."""
        return self.base != "DOWN" and self.flags.isdisjoint(_NOT_UP)


_NOT_UP = frozenset({"POWERED_DOWN", "POWERING_DOWN", "POWERING_UP"})


class Phase(Enum):
    """What a machine's status means, whatever its API calls it."""

    STARTING = "starting"
    RUNNING = "running"
    STOPPING = "stopping"
    STOPPED = "stopped"
    SUSPENDED = "suspended"
    REPAIRING = "under repair"
    UNKNOWN = "in an unknown state"


class Cause(Enum):
    """Why a machine stopped."""

    PREEMPTION = "preemption"
    HOST = "host error"
    GUEST = "shutdown from inside"
    PERSON = "a person"
    UNKNOWN = "unknown"


class Machine(NamedTuple):
    name: str
    id: str  # Names are reused; this tells one incarnation from the next.
    zone: str
    status: str
    phase: Phase
    ours: bool = True
    spot: bool = False
    started: float | None = None  # The later of its creation and its last start.
    stopped: float | None = None
    workers: tuple[str, ...] = ()  # The nodes that a TPU backs.
    host: str = ""  # These three are read only where a duty needs them.
    maintenance: float | None = None  # When its announced window starts; long ago if ongoing.
    group: str = ""

    @property
    def is_tpu(self) -> bool:
        return bool(self.workers)

    @property
    def noun(self) -> str:
        return "TPU" if self.workers else "VM"


class Reservation(NamedTuple):
    start: float
    nodes: str
    flags: frozenset[str]

    def is_like_ours_on(self, name: str) -> bool:
        return self.nodes == name and {"MAINT", "IGNORE_JOBS"} <= self.flags


class OwnJob(NamedTuple):
    """A job of root or slurm that asks for one node."""

    id: str
    state: str
    node: str
    reason: str  # Why it is pending, or why it failed.
    name: str


class Snapshot(NamedTuple):
    """Both sides at one moment, by short name, with the gaps in what could be read."""

    nodes: Mapping[str, Node]
    machines: Mapping[str, Machine]
    zones: frozenset[str] = frozenset()  # Every zone that the listing spoke of.
    unreachable: frozenset[str] = frozenset()  # Zones, or EVERYWHERE.
    tpus_unreachable: frozenset[str] = frozenset()
    unclear: Mapping[str, str] = {}  # Names that one side showed twice or garbled, and how.
    cloud_time: float | None = None  # By Google's clock, which also stamps the machines.


def nodes_sharing(name: str, machine: Machine | None) -> tuple[str, ...]:
    """This node, and any others that its TPU backs."""
    return machine.workers if machine and machine.is_tpu else (name,)


def region_of(zone: str) -> str:
    return zone.rpartition("-")[0]
