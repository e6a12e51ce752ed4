"""What a pass sees: Slurm's nodes and the cloud's machines."""

from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple

OUR_REASON = "slurmsync: "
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


class Node(NamedTuple):
    name: str  # As Slurm spells it, which may be fully qualified.
    base: str
    flags: frozenset[str] = frozenset()
    reason: str = ""
    slurmd_started: float | None = None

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

    @property
    def is_tpu(self) -> bool:
        return bool(self.workers)

    @property
    def noun(self) -> str:
        return "TPU" if self.workers else "VM"


class Snapshot(NamedTuple):
    """Both sides at one moment, by short name, with the gaps in what could be read."""

    nodes: Mapping[str, Node]
    machines: Mapping[str, Machine]
    zones: frozenset[str] = frozenset()  # Every zone that the listing spoke of.
    unreachable: frozenset[str] = frozenset()  # Zones, or EVERYWHERE.
    tpus_unreachable: frozenset[str] = frozenset()
    unclear: Mapping[str, str] = {}  # Names that one side showed twice or garbled, and how.


def region_of(zone: str) -> str:
    return zone.rpartition("-")[0]
