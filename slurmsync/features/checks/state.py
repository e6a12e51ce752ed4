"""What is remembered and read about checks. Slurm's reservations and jobs hold the rest."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from slurmsync.model.action import Action, Topic
from slurmsync.model.fleet import Fleet
from slurmsync.model.job import OwnJob
from slurmsync.model.step import Outcome, Result
from slurmsync.model.timers import FirstSeen, Past


class ChecksState(NamedTuple):
    checks: Mapping[str, FirstSeen] = {}  # By node: the check whose turn it is, or "owed".
    unreserved: Mapping[str, bool] = {}  # The nodes that Slurm has refused to reserve.

    def with_timers_reset(self, now: Past) -> "ChecksState":
        rows = {name: row._replace(since=now) for name, row in self.checks.items()}
        return self._replace(checks=rows)

    def after_sending(self, outcomes: Sequence[Result], fleet: Fleet, now: Past) -> "ChecksState":
        unreserved = dict(self.unreserved)
        for step, outcome, *_ in outcomes:
            if (step.action, step.topic) != (Action.RESERVE, Topic.CHECKS):
                continue
            if outcome is Outcome.FAILED:
                unreserved[step.name] = True
            elif outcome is Outcome.DONE:
                unreserved.pop(step.name, None)
        return self._replace(unreserved=unreserved)


class ChecksReading(NamedTuple):
    check_jobs: tuple[OwnJob, ...] = ()
    missing_checks: tuple[str, ...] = ()
