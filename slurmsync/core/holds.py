"""An operator's "hands off", on some nodes or on all."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from slurmsync.core import hostlists

ALL = "*"


class Hold(NamedTuple):
    nodes: str  # A hostlist, or ALL.
    owner: str
    why: str
    since: float
    until: float

    def names(self) -> list[str]:
        return [ALL] if self.nodes == ALL else hostlists.expand(self.nodes)

    @property
    def subject(self) -> str:
        return "all nodes" if self.nodes == ALL else self.nodes


def by_name(holds: Iterable[Hold]) -> dict[str, Hold]:
    """Of overlapping holds, the one that lasts longest."""
    return {name: hold for hold in sorted(holds, key=lambda h: h.until) for name in hold.names()}


def without(holds: Sequence[Hold], names: Iterable[str]) -> tuple[Hold, ...]:
    released = set(names)
    kept = ((hold, [name for name in hold.names() if name not in released]) for hold in holds)
    return tuple(hold._replace(nodes=hostlists.compress(rest)) for hold, rest in kept if rest)
