"""What is remembered of the nodes that get new VMs."""

from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple

from slurmsync.model.claims import Claims
from slurmsync.model.cluster import Nodeset
from slurmsync.model.job import PlacedJob
from slurmsync.model.timers import FirstSeen, Past


class Stage(str, Enum):
    WAITING = "waiting"  # For its turn.
    DRAINING = "draining"
    RETURNING = "returning"


class Replacement(NamedTuple):
    """A node that is to get a new VM."""

    machine: str  # The id of the VM that it had.
    since: Past  # At this stage.
    why: str
    marked: str = ""  # The VM that a person wants gone. The others are found anew in each pass.
    drain: str = ""  # Why it was out when a person named it. Such a node goes at once.
    leg: Stage = Stage.WAITING  # The state file has this name for it.
    first: bool = False  # Others wait to see its new VM come up.
    template: str = ""  # Its nodeset's, when it left.
    job: str = ""  # The nodes with the same job here are a group.
    over_budget: bool = False  # Its group is the one that may exceed `replace_at_once`.
    parked: bool = False  # It is only drained: for its jobs, the first node or the brake.
    back: bool = False  # Its old VM is gone, and it only waits for the rest of its group.

    @property
    def has_begun(self) -> bool:
        return self.leg is not Stage.WAITING

    @property
    def is_going(self) -> bool:
        """Whether it is to be powered down now, which the brake will count."""
        return self.leg is Stage.DRAINING and not self.parked

    def waiting_again(self) -> "Replacement":
        return Replacement(self.machine, self.since, self.why, self.marked, self.drain)


class Roll(NamedTuple):
    """The replacements of one nodeset, for as long as there are any."""

    template: str
    done: int = 0
    proven: bool = False  # A new VM has come up.
    stopped: str = ""  # Why, and at which node.
    node: str = ""
    fresh: Mapping[str, Past] = {}  # When nodes came up, for as long as a drain would count.
    stalled: FirstSeen | None = None  # Why no node's turn has come, though some wait.


class Template(NamedTuple):
    created: float | None
    read: Past


class ReplaceState(NamedTuple):
    replacements: Mapping[str, Replacement] = {}  # By node.
    rolls: Mapping[str, Roll] = {}  # By nodeset.
    templates: Mapping[str, Template] = {}  # By link.

    @property
    def begun(self) -> dict[str, Replacement]:
        """In 1.1, drain rules had rows here too, with no mark. Those are remedies now."""
        rows = self.replacements.items()
        return {name: row for name, row in rows if row.has_begun and (row.marked or not row.drain)}

    def roll_of(self, nodeset: Nodeset) -> Roll:
        """Another template begins another roll."""
        roll = self.rolls.get(nodeset.name)
        return roll if roll and roll.template == nodeset.template else Roll(nodeset.template)

    def added_to(self, claims: Claims) -> Claims:
        """What other features need to know."""
        begun = self.begun
        asked = {name: row.drain for name, row in begun.items() if row.drain}
        return claims._replace(
            handed_over={**claims.handed_over, **asked},
            replacing=frozenset(begun),
            grouped=frozenset(name for name in begun if begun[name].job),
            on_trial=claims.on_trial.union(name for name in begun if begun[name].first),
            marked_vms=frozenset(row.marked for row in self.replacements.values() if row.marked),
        )


class TemplatesReading(NamedTuple):
    templates: Mapping[str, float | None] = {}  # When each that was read was created.


class RollJobsReading(NamedTuple):
    roll_jobs: tuple[PlacedJob, ...] | None = None  # On nodes to be replaced. None if not read.
