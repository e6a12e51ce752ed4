"""What a pass does: steps are plain data, so a batch is a group-by and a dry run stops early."""

from collections.abc import Callable, Hashable, Iterable
from enum import Enum, auto
from typing import NamedTuple, TypeVar

from slurmsync.model.error import Error
from slurmsync.model.machine import Machine
from slurmsync.model.node import Node

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


class Action(Enum):
    """In the order of sending: what jobs wait for, then recovery, then tidying."""

    COMMENT = "comment"  # Before a DOWN only for a few jobs, which it ends for good.
    DOWN = "down"
    DRAIN = "drain"
    PROTECT = "protect"
    SPARE = "spare"
    CANCEL = "cancel"
    UNRESERVE = "unreserve"
    RESERVE = "reserve"
    START = "start"
    POWER_DOWN = "power_down"
    POWER_DOWN_FORCE = "power_down_force"
    UNDRAIN = "undrain"
    RESUME = "resume"
    POWER_UP = "power_up"
    REBOOT = "reboot"
    SUBMIT = "submit"
    REPORT_HOST = "report_host"
    STOP = "stop"
    DELETE = "delete"
    REMOVE = "remove"
    UNSPARE = "unspare"
    UNPROTECT = "unprotect"
    DELETE_POLICY = "delete_policy"
    DELETE_GROUP = "delete_group"
    VERIFY_DELETE = "verify_delete"
    WRITE = "write"
    RESTART = "restart"
    RELOAD = "reload"
    PLACE = "place"


POWER_DOWNS = (Action.POWER_DOWN, Action.POWER_DOWN_FORCE)
PROTECTIONS = (Action.PROTECT, Action.UNPROTECT)
MACHINE_ACTIONS = (Action.REPORT_HOST, Action.START, Action.STOP, Action.DELETE)


class Topic(str, Enum):
    """The node's status, or else the rule or duty that asks for a step."""

    ORPHAN = "orphan"
    PREEMPTED = "preempted"
    TERMINATED = "terminated"
    UNBACKED = "unbacked"
    POWER_DOWN = "power_down"
    RESTORE = "restore"
    RESUME = "resume"
    LEAK = "leak"
    REPLACE = "replace"
    DYN = "dyn"
    REPAIR = "repair"
    FLEX = "flex"
    HOLD = "hold"
    FUTURE = "future"
    REST = "rest"
    BLOCKED = "blocked"
    PENDING_STOP = "pending_stop"
    REOPEN = "reopen"
    CHECKS = "checks"
    MAINTENANCE = "maintenance"
    PLACEMENT = "placement"
    DELETES = "deletes"
    TOPOLOGY = "topology"
    RECONFIGURE = "reconfigure"
    SCRIPTS = "scripts"
    BRAKE = "brake"
    PAUSE = "pause"
    HAND_BACK = "hand_back"
    JOBS = "jobs"
    FINDING = "finding"
    RETRY = "retry"


# A node that these bring back again and again is left alone.
COMEBACKS = (Topic.TERMINATED, Topic.LEAK)


class Risk(Enum):
    """The kinds of step that the brake counts."""

    DELETE = "deletes"
    ABSENCE = "DOWNs of nodes with no VM"
    REPAIR = "reports of faulty hosts"


class Wait(Enum):
    """Why a step is put off."""

    GRACE = auto()
    NOT_READY = auto()
    BACK_OFF = auto()
    LEFT_ALONE = auto()
    EXCLUSIONS_UNREAD = auto()
    HELD = auto()
    PAUSED = auto()
    BRAKED = auto()
    THROTTLED = auto()


class Step(NamedTuple):
    action: Action
    name: str
    topic: Topic
    why: str
    node: Node | None = None
    machine: Machine | None = None
    reason: str = ""  # For Slurm's Reason field.
    risk: Risk | None = None
    judged: bool = False  # It comes from the rules, so a second look can judge it again.
    order: object = None  # Whatever else its sender needs.
    waiting: Wait | None = None
    detail: str = ""  # The wait, in words.
    until: float | None = None

    def wait(self, kind: Wait, detail: str, until: float | None = None) -> "Step":
        """The first cause to put a step off is the one that is told."""
        return self if self.waiting else self._replace(waiting=kind, detail=detail, until=until)


class Outcome(Enum):
    PLANNED = "planned"
    WAITING = "waiting"
    SENDING = "sending"
    SKIPPED = "skipped"
    REQUESTED = "requested"
    DONE = "done"
    FAILED = "failed"
    REFUSED_AGAIN = "refused_again"


class Result(NamedTuple):
    step: Step
    outcome: Outcome
    detail: str = ""
    error: Error | None = None
    operation: tuple[str, str] = ("", "")  # The id and location of what the cloud accepted.


def results(steps: Iterable[Step], outcome: Outcome, detail: str = "") -> list[Result]:
    return [Result(step, outcome, detail or step.detail) for step in steps]


def failed(step: Step, error: Error) -> Result:
    return Result(step, Outcome.FAILED, error.text, error)


def group(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups
