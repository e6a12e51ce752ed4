"""Time, and how much of it a pass has left."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf

from slurmsync.errors import Failure
from slurmsync.model.finding import FindingKind

OVERTIME = 4  # Seconds past the deadline in which a change that was confirmed may still be made.


class Clock:
    def now(self) -> float:
        return time.time()

    def monotonic(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


class OutOfTime(Failure):
    code, about = "DEADLINE", FindingKind.DEADLINE


class Deadline:
    """Every command and request takes its timeout from here."""

    def __init__(self, clock: Clock, seconds: float) -> None:
        self._clock = clock
        self._end = clock.monotonic() + seconds
        self._part_end = inf  # Sooner than the end while a part runs under `share`.

    def remaining(self) -> float:
        return min(self._end, self._part_end) - self._clock.monotonic()

    def overdue(self) -> float:
        """Seconds past the end of the whole pass; negative before it."""
        return self._clock.monotonic() - self._end

    def timeout(self, at_most: float) -> float:
        remaining = self.remaining()
        if remaining <= 0:
            raise OutOfTime(
                "the pass ran out of time (setting pass_deadline), and leaves the rest to the "
                "next pass"
            )
        return min(at_most, remaining)

    @contextmanager
    def share(self, fraction: float) -> Iterator[None]:
        """Give one part only some of what is left, so that a hang there starves nothing else."""
        before = self._part_end
        self._part_end = self._clock.monotonic() + self.remaining() * fraction
        try:
            yield
        finally:
            self._part_end = before

    @contextmanager
    def whole(self, overtime: float = 0) -> Iterator[None]:
        """Lift any share, for a call that is of no use unless it ends."""
        before = self._end, self._part_end
        self._end += overtime
        self._part_end = inf
        try:
            yield
        finally:
            self._end, self._part_end = before

    @contextmanager
    def suspended(self) -> Iterator[None]:
        """Stop the count, for work that has limits of its own and must not be cut off."""
        left = -self.overdue()
        self._end = self._part_end = inf
        try:
            yield
        finally:
            self._end = self._clock.monotonic() + left
