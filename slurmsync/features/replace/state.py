"""What is remembered of the nodes that get new VMs."""

from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple

from slurmsync.model.claims import Turn
from slurmsync.model.settings import Cure
from slurmsync.model.timers import Past


class Stage(str, Enum):
    WAITING = "waiting"  # For its turn.
    DRAINING = "draining"
    RETURNING = "returning"


class Replacement(NamedTuple):
    """A node that is to get a new VM, or whatever else a drain rule asks for."""

    machine: str  # The id of the VM that it had.
    since: Past  # At this stage.
    why: str
    marked: str = ""  # The VM that a person wants gone. The others are found anew in each pass.
    cure: Cure = Cure.REPLACE
    drain: str = ""  # The reason that a rule has matched.
    slurmd: float | None = None  # When that last started.
    leg: Stage = Stage.WAITING  # The state file has this name for it.
    first: bool = False  # Others wait to see its new VM come up.
    template: str = ""  # Its nodeset's, when it left.

    @property
    def has_begun(self) -> bool:
        return self.leg is not Stage.WAITING

    @property
    def can_be_cancelled(self) -> bool:
        """What a drain rule alone asks for cannot."""
        return bool(self.marked) or not self.drain


class Roll(NamedTuple):
    """The replacements of one nodeset, for as long as there are any."""

    template: str
    done: int = 0
    proven: bool = False  # A new VM has come up.
    stopped: str = ""  # Why, and at which node.
    node: str = ""
    shared: tuple[str, ...] = ()  # The drain rules that too many nodes match.
    insisted: bool = False  # A person has said to go on despite that.
    fresh: Mapping[str, Past] = {}  # When nodes came up, for as long as a drain would count.
    moving: bool = False  # Some node's turn has come, and no job holds it up.
    moved: Past | None = None  # When a node last began a stage.


class Template(NamedTuple):
    created: float | None
    read: Past


class ReplaceState(NamedTuple):
    replacements: Mapping[str, Replacement] = {}  # By node, like the next.
    relapses: Mapping[str, tuple[Past, ...]] = {}  # When drain rules acted on it.
    rolls: Mapping[str, Roll] = {}  # By nodeset.
    templates: Mapping[str, Template] = {}  # By link.


class TemplatesReading(NamedTuple):
    templates: Mapping[str, float | None] = {}  # When each that was read was created.


def turns_in(replacements: Mapping[str, Replacement]) -> dict[str, Turn]:
    """What other features need to know."""
    return {name: Turn(row.drain, row.first) for name, row in replacements.items() if row.has_begun}
