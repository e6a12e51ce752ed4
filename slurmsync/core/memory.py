"""What one pass leaves for the next. These names and fields are the state file's format."""

from typing import NamedTuple, NewType

# A moment by this host's clock. Timers are such a moment plus a length, and loading pulls a
# future one back to now, so a clock that jumped can only restart a waiting period.
Past = NewType("Past", float)


class Operation(NamedTuple):
    """A request that the cloud accepted and that is not yet known to have worked."""

    action: str
    id: str
    location: str
    target_id: str
    sent: Past
    topic: str = ""
    why: str = ""


class Spent(NamedTuple):
    """Steps of one pass that count against the brake."""

    risk: str
    at: Past
    steps: int
    cluster_size: int


class Sighting(NamedTuple):
    """Since when something has been seen, in every pass."""

    what: str
    since: Past


class Notice(NamedTuple):
    """Something that needs a person, who is told once."""

    duty: str
    names: tuple[str, ...]
    since: Past


class Memory:
    """Tables of frozen rows. Two runs that change different rows never conflict."""

    operations: dict[str, Operation]  # By machine.
    policy_operations: dict[str, Operation]  # By policy.
    spent: dict[str, Spent]
    braked: dict[str, Sighting]  # By node.
    notices: dict[str, Notice]  # By their text.

    def __init__(self) -> None:
        for table in Memory.__annotations__:
            setattr(self, table, {})
