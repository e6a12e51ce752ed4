"""What is remembered of boots, and of the nodesets that rest."""

from collections.abc import Mapping
from typing import NamedTuple

from slurmsync.model.boot import BootEnd, BootFailure
from slurmsync.model.breaker import Breaker, Trial
from slurmsync.model.node import Flag, Node
from slurmsync.model.timers import Past

WINDOW = 1800  # For so long, a boot counts as recent.


class Boot(NamedTuple):
    booting: bool
    failed: float | None = None  # The time on the reason that was counted as its failure.
    ran: str = ""  # Set once its VM was seen to run, to the time of the slurmd before it.
    slurmd: str = ""  # The time of the slurmd before it.
    began: Past | None = None  # When a pass first saw it.

    @property
    def is_open(self) -> bool:
        return self.booting and self.failed is None


class Tally(NamedTuple):
    """The boots of one nodeset that ended between two passes."""

    at: Past
    worked: int
    failed: int
    cause: BootFailure = BootFailure.NONE
    words: str = ""  # Google's or Slurm's own.


class Streak(NamedTuple):
    """The boots of one nodeset that have failed in a row."""

    first: Past
    last: Past
    failed: int
    cause: BootFailure  # Of the last, like the next.
    words: str = ""


class Rest(NamedTuple):
    since: Past
    rounds: int
    cause: BootFailure
    probe: str = ""  # The one node that is open again.
    probing: Past | None = None
    reopened: Past | None = None
    words: str = ""
    opened: tuple[str, ...] = ()  # The nodes that a person has resumed.
    unproven: bool = False  # It has reopened, but no VM has worked yet.
    last_failure: Past | None = None  # After the one that began it.

    @property
    def story(self) -> str:
        return BootEnd("", self.cause, self.words).story

    @property
    def breaker(self) -> Breaker:
        """While the nodeset rests, it has no node to try yet."""
        return Breaker(self.probe, Trial.WAITING if self.is_resting else Trial.WORKED)

    @property
    def is_resting(self) -> bool:
        """A rest that has ended is kept for a while, so that the next is longer."""
        return self.reopened is None


class CapacityState(NamedTuple):
    boots: Mapping[str, Boot] = {}  # By node.
    tallies: Mapping[str, tuple[Tally, ...]] = {}  # By nodeset, like the next two.
    rests: Mapping[str, Rest] = {}
    streaks: Mapping[str, Streak] = {}
    with_vms: Mapping[str, str] = {}  # Under "last": a hostlist of the VMs that the last pass saw.

    @property
    def resting(self) -> dict[str, Rest]:
        return {nodeset: rest for nodeset, rest in self.rests.items() if rest.is_resting}

    def since_its_rest(self, nodeset: str) -> list[Tally]:
        """The recent boots, without those that an earlier rest has answered."""
        rest = self.rests.get(nodeset)
        reopened = rest.reopened if rest else None
        return [row for row in self.tallies.get(nodeset, ()) if row.at > (reopened or 0)]

    def lacks_capacity(self, nodeset: str) -> bool:
        """Whether it has lately met stockouts or quotas, which is a finding of its own."""
        lately = [*self.tallies.get(nodeset, ()), self.rests.get(nodeset)]
        return any(row and row.cause.is_shortage for row in lately)

    def vm_ran_in_this_boot(self, name: str, node: Node) -> bool:
        boot = self.boots.get(name)
        return bool(boot and boot.ran == str(node.slurmd_started) and node.has(Flag.POWERING_UP))
