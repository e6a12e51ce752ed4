"""Times that the state keeps, from which waits are counted."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, NewType

# The start of a timer, by this host's clock. If a clock jumps, these are moved along with it.
Past = NewType("Past", float)


class FirstSeen(NamedTuple):
    """Since when something has been seen, in every pass."""

    what: str
    since: Past


def first_seen(earlier: FirstSeen | None, what: str, now: Past) -> FirstSeen:
    """The timer goes on if the same thing was seen before, and otherwise starts now."""
    return earlier if earlier and earlier.what == what else FirstSeen(what, now)


class RepeatLimit(NamedTuple):
    """A remedy that one node has needed this often, within this many seconds, does not help."""

    times: int
    within: float

    def is_reached(self, moments: Sequence[float]) -> bool:
        if len(moments) < self.times:
            return False
        return moments[-1] - moments[-self.times] <= self.within

    def recent(
        self, known: Mapping[str, tuple[Past, ...]], now: float
    ) -> dict[str, tuple[Past, ...]]:
        """Without the moments that no longer count."""
        start = now - self.within
        recent = {key: tuple(at for at in moments if at > start) for key, moments in known.items()}
        return {key: moments for key, moments in recent.items() if moments}
