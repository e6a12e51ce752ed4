"""What the gate remembers, and what it reads."""

from collections.abc import Mapping
from typing import NamedTuple

from slurmsync.model.action import Risk
from slurmsync.model.timers import FirstSeen, Past


class Spent(NamedTuple):
    """Steps of one pass that count against the brake."""

    risk: Risk
    at: Past
    steps: int
    cluster_size: int


class BrakeState(NamedTuple):
    spent: Mapping[str, Spent] = {}
    braked: Mapping[str, FirstSeen] = {}  # By node. A duty other than nodes puts its name first.


class Ownership(NamedTuple):
    drained: Mapping[str, str] = {}  # By node: the reason of each drain of ours.
    strangers: Mapping[str, str] = {}  # By instance id: why a VM is another deployment's.


class Heartbeat(NamedTuple):
    attempted: float
    succeeded: float | None
    problems: tuple[str, ...] = ()


class Clocks(NamedTuple):
    """As of the last pass."""

    at: float
    skew: float = 0
    looked: Past | None = None  # At the nodes.
    gap: float = 0  # Between the last two looks.


class Timing(NamedTuple):
    clocks: Mapping[str, Clocks] = {}  # One row, "last", like the next.
    heartbeat: Mapping[str, Heartbeat] = {}

    @property
    def last_pass(self) -> Heartbeat | None:
        return self.heartbeat.get("last")

    @property
    def last_look(self) -> Past | None:
        return self.clocks["last"].looked if self.clocks else None

    @property
    def gap(self) -> float:
        """The seconds between the last two looks at the nodes."""
        return self.clocks["last"].gap if self.clocks else 0


class KnownExcStates(NamedTuple):
    unsuspendable: Mapping[str, Past] = {}  # One row: SuspendExcStates, and when it was read.


class ExcStatesReading(NamedTuple):
    unsuspendable: frozenset[str] | None = None  # As Slurm's flags. None if it was not read.
