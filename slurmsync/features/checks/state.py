"""What is remembered and read about checks. Slurm's reservations and jobs hold the rest."""

from collections.abc import Mapping
from typing import NamedTuple

from slurmsync.model.job import OwnJob
from slurmsync.model.timers import FirstSeen, Past


class ChecksState(NamedTuple):
    checks: Mapping[str, FirstSeen] = {}  # By node: the check whose turn it is, or "owed".

    def with_timers_reset(self, now: Past) -> "ChecksState":
        return ChecksState({name: row._replace(since=now) for name, row in self.checks.items()})


class ChecksReading(NamedTuple):
    check_jobs: tuple[OwnJob, ...] = ()
    missing_checks: tuple[str, ...] = ()
