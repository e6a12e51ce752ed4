"""What one pass leaves for the next. These names and fields are the state file's format."""

from typing import NamedTuple, NewType

from slurmsync.core.faults import Fault
from slurmsync.core.model import Cause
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
    finished: bool = False  # By the cloud's account; the result is still to be seen.
    last_start: float | None = None  # The machine's, when the request was sent.
    error: str = ""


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
    last: Past | None = None


def sighted(earlier: Sighting | None, what: str, now: float) -> Sighting:
    # Nothing has "stood" while no pass was looking.
    if earlier and earlier.what == what and now - (earlier.last or earlier.since) < _LONGEST_GAP:
        return earlier._replace(last=Past(now))
    return Sighting(what, Past(now), Past(now))


class Notice(NamedTuple):
    """Something that needs a person, who is told once."""

    duty: str
    names: tuple[str, ...]
    since: Past


class Loss(NamedTuple):
    """Why one run of a machine ended."""

    run: str
    noticed: Past
    cause: Cause = Cause.UNKNOWN
    happened: float | None = None
    user: str = ""


class Boot(NamedTuple):
    booting: bool
    failed: float | None = None  # The time on the reason that was counted as its failure.


class Tally(NamedTuple):
    """The boots of one nodeset that ended between two passes."""

    at: Past
    worked: int
    failed: int
    cause: str = ""


class Rest(NamedTuple):
    since: Past
    rounds: int
    cause: str
    probe: str = ""  # The one node that is open again.
    probing: Past | None = None
    reopened: Past | None = None


class Incident(NamedTuple):
    job: str
    user: str
    began: Past
    lost: Past  # The last time.
    state: str = ""
    cause: str = ""
    nodes: str = ""
    lost_nodes: str = ""
    run_started: float = 0
    recoveries: int = 0
    seconds_to_run_again: float = 0  # Over all its recoveries.
    node_hours_lost: float = 0
    slurm_state: str = ""
    ended: float | None = None
    ended_without_running: bool = False


class Maintenance(NamedTuple):
    """A notice that stands."""

    target_id: str
    last_start: float | None
    submitted: bool = False


class Heartbeat(NamedTuple):
    attempted: Past
    succeeded: Past | None
    problems: tuple[str, ...] = ()


class Memory:
    """Tables of frozen rows. Two runs that change different rows never conflict."""

    operations: dict[str, Operation]  # By machine.
    policy_operations: dict[str, Operation]  # By policy.
    retries: dict[str, Retry]  # By machine.
    config_failures: dict[str, Retry]  # By the config's hash.
    spent: dict[str, Spent]
    braked: dict[str, Sighting]  # By node.
    notices: dict[str, Notice]  # By their text.
    losses: dict[str, Loss]  # By node, like the next four.
    drained: dict[str, str]  # The reason of each drain of ours.
    troubles: dict[str, Sighting]
    boots: dict[str, Boot]
    comebacks: dict[str, tuple[Past, ...]]
    tallies: dict[str, tuple[Tally, ...]]  # By nodeset, like the next.
    rests: dict[str, Rest]
    incidents: dict[str, Incident]  # By job, until it ends.
    # By node, like the next two. Once a repair has finished, `sent` is when it did.
    repairs: dict[str, Operation]
    maintenance: dict[str, Maintenance]
    checks: dict[str, Sighting]
    in_use: dict[str, bool]  # The maintenance duties that may have left something in Slurm.
    topology: dict[str, Past]  # One row, "tried".
    zone_sizes: dict[str, int]  # How many VMs the last listing found in each.
    heartbeat: dict[str, Heartbeat]  # One row, "last".
    totals: dict[str, float]  # The metrics' counters.

    def __init__(self) -> None:
        for table in Memory.__annotations__:
            setattr(self, table, {})
