"""What is read about placement policies. Our deletes are remembered with the other requests."""

from typing import NamedTuple

from slurmsync.model.orders import Policy


class PoliciesReading(NamedTuple):
    policies: tuple[Policy, ...] = ()  # Those that were made for a job.
    live_jobs: frozenset[str] | None = None  # Of those that have a policy.
