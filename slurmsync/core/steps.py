"""What a pass does: steps are plain data, so a batch is a group-by and a dry run stops early."""

from collections.abc import Callable, Hashable, Iterable
from enum import Enum
from typing import NamedTuple, TypeVar

from slurmsync.core.model import Machine, Node, NodeStatus

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


class Action(Enum):
    """In the order of application: a node goes DOWN before its machine is touched."""

    DOWN = "down"
    POWER_DOWN = "power_down"
    POWER_DOWN_FORCE = "power_down_force"
    DRAIN = "drain"
    UNDRAIN = "undrain"
    RESUME = "resume"
    POWER_UP = "power_up"
    REMOVE = "remove"
    REPORT_HOST = "report_host"
    START = "start"
    STOP = "stop"
    DELETE = "delete"
    DELETE_POLICY = "delete_policy"
    WRITE = "write"
    RESTART = "restart"
    RESERVE = "reserve"
    UNRESERVE = "unreserve"
    SUBMIT = "submit"
    CANCEL = "cancel"
    PLACE = "place"
    VERIFY_DELETE = "verify_delete"


POWER_DOWNS = (Action.POWER_DOWN, Action.POWER_DOWN_FORCE)
NODE_ACTIONS = (
    Action.DOWN,
    *POWER_DOWNS,
    Action.DRAIN,
    Action.UNDRAIN,
    Action.RESUME,
    Action.POWER_UP,
    Action.REMOVE,
)
MACHINE_ACTIONS = (Action.REPORT_HOST, Action.START, Action.STOP, Action.DELETE)


class Topic:
    """Those that a rule depends on. Plain text, since the journal and the state hold any."""

    ORPHAN = NodeStatus.orphan.value
    PREEMPTED = NodeStatus.preempted.value
    TERMINATED = NodeStatus.terminated.value
    LEAK = "leak"
    DYN = "dyn"
    REPAIR = "repair"
    CHECKS = "checks"


# A node that these bring back again and again is left alone.
COMEBACKS = (Topic.TERMINATED, Topic.LEAK)


class Risk(Enum):
    """The kinds of step that the brake counts."""

    DELETE = "deletes"
    ABSENCE = "DOWNs of nodes with no VM"
    REPAIR = "reports of faulty hosts"


class Outcome(Enum):
    PLANNED = "planned"
    WAITING = "waiting"
    SKIPPED = "skipped"
    REQUESTED = "requested"
    DONE = "done"
    FAILED = "failed"
    REFUSED_AGAIN = "refused_again"


class Step(NamedTuple):
    action: Action
    name: str
    topic: str  # The node's status, or the duty that asked for the step.
    why: str
    node: Node | None = None
    machine: Machine | None = None
    reason: str = ""  # For Slurm's Reason field.
    risk: Risk | None = None
    waiting: str = ""  # Why the step is put off, if it is.
    until: float | None = None

    def wait(self, why: str, until: float | None = None) -> "Step":
        """The first cause to put a step off is the one that is told."""
        return self if self.waiting else self._replace(waiting=why, until=until)


def group(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups
