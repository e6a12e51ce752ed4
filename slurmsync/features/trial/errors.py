"""The original's own errors, and the periods in which they kept it from syncing nodes."""

from collections.abc import Iterable
from typing import NamedTuple

from slurmsync.features.trial.cases import LONGEST_GAP

_SYNCS_NO_NODE = "failed to sync instances"
_ONE_RUN = 60  # From one run of the original to the next, at most.


class LoggedError(NamedTuple):
    at: float
    text: str


class FailingPeriod(NamedTuple):
    """From the first to the last of the runs that failed one after another."""

    first: float
    last: float

    def covers(self, since: float, until: float) -> bool:
        return self.first - _ONE_RUN <= since and until <= self.last + _ONE_RUN

    def still_lasts(self, now: float) -> bool:
        return now <= self.last + LONGEST_GAP


def spells_without_sync(errors: Iterable[LoggedError]) -> list[FailingPeriod]:
    periods: list[FailingPeriod] = []
    for at in sorted(error.at for error in errors if error.text.startswith(_SYNCS_NO_NODE)):
        if periods and periods[-1].still_lasts(at):
            periods[-1] = periods[-1]._replace(last=at)
        else:
            periods.append(FailingPeriod(at, at))
    return periods
