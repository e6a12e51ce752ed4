"""The cloud's side: a VM or a TPU."""

from enum import Enum
from typing import NamedTuple

EVERYWHERE = "*"
ONGOING = 1.0  # As the start of a maintenance, long ago.


class Phase(str, Enum):
    """What a machine's status means, whatever its API calls it."""

    STARTING = "starting"
    RUNNING = "running"
    STOPPING = "stopping"
    STOPPED = "stopped"
    SUSPENDED = "suspended"
    REPAIRING = "under repair"
    UNKNOWN = "in an unknown state"


class Mark(str, Enum):
    """What a status says beyond its phase."""

    QUEUED = "queued"  # It waits for capacity.
    PENDING_STOP = "pending stop"  # In a graceful shutdown, which may last hours. Its jobs run on.
    PARKED = "parked"  # A stopped TPU that can start again.
    PREEMPTED = "preempted"  # A TPU that cannot.


class StopCause(Enum):
    """Why a machine stopped."""

    PREEMPTION = "preemption"
    HOST = "host error"
    GUEST = "shutdown from inside"
    RUN_LIMIT = "run limit"
    PERSON = "a person"
    UNKNOWN = "unknown"


class Machine(NamedTuple):
    name: str
    id: str  # Names are reused; this tells one incarnation from the next.
    zone: str
    status: str  # Google's word, which is only ever shown.
    phase: Phase
    mark: Mark | None = None
    ours: bool = True
    spot: bool = False
    started: float | None = None  # The later of its creation and its last start.
    stopped: float | None = None
    workers: tuple[str, ...] = ()  # The nodes that a TPU backs.
    restarts_itself: bool = False  # After a host error or maintenance.
    created: float | None = None
    host: str = ""
    maintenance: float | None = None  # When its announced window starts; long ago if ongoing.
    group: str = ""  # These three are read only where a duty needs them.
    bucket: str = ""
    type: str = ""
    protected: bool = False  # From deletion. This is read only while there are holds.
    maintenance_ends: float | None = None
    can_reschedule: bool = False  # Its maintenance is pending, and may be started early.
    fault: str = ""  # Google's reasons for its maintenance, if those are hardware faults.
    terminates: float | None = None  # Its terminationTime.

    @property
    def is_tpu(self) -> bool:
        return bool(self.workers)

    @property
    def is_running(self) -> bool:
        return self.phase is Phase.RUNNING

    @property
    def is_stopped(self) -> bool:
        return self.phase is Phase.STOPPED

    @property
    def is_in_maintenance(self) -> bool:
        return self.maintenance == ONGOING

    @property
    def noun(self) -> str:
        return "TPU" if self.workers else "VM"


def nodes_sharing(name: str, machine: Machine | None) -> tuple[str, ...]:
    """This node, and any others that its TPU backs."""
    return machine.workers if machine and machine.is_tpu else (name,)


def region_of(zone: str) -> str:
    return zone.rpartition("-")[0]


class Event(NamedTuple):
    """An operation of Compute's that stopped or deleted a VM."""

    name: str
    target_id: str
    cause: StopCause
    at: float
    user: str = ""
    zone: str = ""
