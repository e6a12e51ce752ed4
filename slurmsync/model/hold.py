"""An operator's "hands off": a hold on some nodes or on all, or the pause of everything."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from slurmsync.model import hostlists

ALL = "*"
NEVER = 2**33
_NOISE = 5  # Google gives its time in whole seconds, and replies lag.


class Hold(NamedTuple):
    nodes: str  # A hostlist, or ALL.
    owner: str
    why: str
    since: float
    until: float
    skew: float = 0  # How far this host's clock was ahead of Google's at the time.

    def names(self) -> list[str]:
        return [ALL] if self.nodes == ALL else hostlists.expand(self.nodes)

    @property
    def subject(self) -> str:
        return "all nodes" if self.nodes == ALL else self.nodes

    def has_ended(self, now: float, skew: float | None) -> bool:
        """Only if it has lasted its time by this host's clock and by Google's."""
        if skew is None:
            return False
        gained = jump(self.skew, skew)
        return self.until <= (now - gained - _NOISE if gained > 0 else now)


class Holds(NamedTuple):
    """The holds file."""

    holds: tuple[Hold, ...] = ()
    spared: str = ""  # The nodes that we, not the site, added to SuspendExcNodes.
    pause: Hold | None = None
    version: int = 1
    protected: Mapping[str, str] = {}  # By node: the VM whose deletion protection we set.

    def joined(self, other: "Holds") -> "Holds":
        """All that either of the two forbids."""
        pauses = filter(None, [self.pause, other.pause])
        spared = [*hostlists.expand(self.spared), *hostlists.expand(other.spared)]
        return self._replace(
            holds=tuple(dict.fromkeys([*self.holds, *other.holds])),
            spared=hostlists.compress(spared),
            pause=max(pauses, key=lambda pause: pause.until, default=None),
            protected={**self.protected, **other.protected},
        )

    def in_force(self, now: float, skew: float | None) -> "Holds":
        return self._replace(
            holds=tuple(hold for hold in self.holds if not hold.has_ended(now, skew)),
            pause=None if self.pause and self.pause.has_ended(now, skew) else self.pause,
        )


def jump(before: float, after: float) -> float:
    """The change between two skews, if it is more than noise."""
    return after - before if abs(after - before) > _NOISE else 0


def by_name(holds: Iterable[Hold]) -> dict[str, Hold]:
    """Of overlapping holds, the one that lasts longest."""
    return {name: hold for hold in sorted(holds, key=lambda h: h.until) for name in hold.names()}


def without(holds: Sequence[Hold], names: Iterable[str]) -> tuple[Hold, ...]:
    released = set(names)
    kept = ((hold, [name for name in hold.names() if name not in released]) for hold in holds)
    return tuple(hold._replace(nodes=hostlists.compress(rest)) for hold, rest in kept if rest)
