"""What one pass leaves for the next. These names and fields are the state file's format."""

from typing import NamedTuple, NewType

from slurmsync.core.faults import Fault
from slurmsync.core.steps import Action, Risk

# A moment by this host's clock. Timers are such a moment plus a length, and loading pulls a
# future one back to now, so a clock that jumped can only restart a waiting period.
Past = NewType("Past", float)
_LONGEST_GAP = 900


class Operation(NamedTuple):
    """A request that the cloud accepted and that is not yet known to have worked."""

    action: Action
    id: str
    location: str
    target_id: str
    sent: Past
    topic: str = ""
    why: str = ""


class Retry(NamedTuple):
    """The failures of one action on one thing."""

    action: Action
    target_id: str
    at: Past
    failures: int = 0
    refusals: int = 0  # Those that a new machine might not meet.
    fault: Fault = Fault.PASSING
    error: str = ""


class Spent(NamedTuple):
    """Steps of one pass that count against the brake."""

    risk: Risk
    at: Past
    steps: int
    cluster_size: int


class Sighting(NamedTuple):
    """Since when something has been seen, in every pass."""

    what: str
    since: Past
    last: Past


def sighted(earlier: Sighting | None, what: str, now: float) -> Sighting:
    # Nothing has "stood" while no pass was looking.
    if earlier and earlier.what == what and now - earlier.last < _LONGEST_GAP:
        return earlier._replace(last=Past(now))
    return Sighting(what, Past(now), Past(now))


class Notice(NamedTuple):
    """Something that needs a person, who is told once."""

    duty: str
    names: tuple[str, ...]
    since: Past


class Memory:
    """Tables of frozen rows. Two runs that change different rows never conflict."""

    operations: dict[str, Operation]  # By machine.
    policy_operations: dict[str, Operation]  # By policy.
    retries: dict[str, Retry]  # By machine.
    config_failures: dict[str, Retry]  # By the config's hash.
    spent: dict[str, Spent]
    braked: dict[str, Sighting]  # By node.
    notices: dict[str, Notice]  # By their text.

    def __init__(self) -> None:
        for table in Memory.__annotations__:
            setattr(self, table, {})
