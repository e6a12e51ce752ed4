"""Requests to Google, from their sending until their effect is seen."""

from collections.abc import Mapping
from typing import NamedTuple

from slurmsync.model.action import Action, Topic
from slurmsync.model.error import Error, ErrorKind
from slurmsync.model.orders import Report
from slurmsync.model.timers import Past


class Operation(NamedTuple):
    """A request to the cloud that is not yet known to have worked."""

    action: Action
    id: str  # Empty from just before it is sent until the cloud has accepted it.
    location: str
    target_id: str
    sent: Past
    topic: Topic = Topic.PLACEMENT
    why: str = ""
    finished: bool = False  # By the cloud's account; the result is still to be seen.
    last_start: float | None = None  # The machine's, when the request was sent.
    error: str = ""
    host: str = ""  # The faulty one: the machine's, as seen while its report was running.
    drain: float = 0  # The time on its node's reason, when the repair ended.


class Retry(NamedTuple):
    """The failures of one action on one thing."""

    action: Action
    target_id: str
    at: Past
    failures: int = 0
    refusals: int = 0  # Those that a new machine might not meet.
    fault: ErrorKind = ErrorKind.PASSING
    error: str = ""
    shortages: int = 0  # Those of the refusals that were stockouts or quotas.


class Progress(NamedTuple):
    """Of an operation. Done does not mean that it worked."""

    done: bool
    error: Error | None = None
    began: float | None = None


class Requests(NamedTuple):
    """What passes remember of them."""

    operations: Mapping[str, Operation] = {}  # By machine or placement policy, like the next.
    retries: Mapping[str, Retry] = {}
    repairs: Mapping[str, Operation] = {}  # By node. Once one has finished, `sent` is when it did.
    unanswered: Mapping[str, Report] = {}  # Google may or may not have these reports of hosts.
    limits: Mapping[str, int] = {}  # On operations in flight, by action and region.


class ProgressReading(NamedTuple):
    progress: Mapping[str, Progress] = {}  # By operation.
