"""What one pass leaves for the next. These names and fields are the state file's format."""

from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple, NewType

from slurmsync.model.error import ErrorKind
from slurmsync.model.finding import FindingKind, Severity
from slurmsync.model.machine import StopCause
from slurmsync.model.orders import Report
from slurmsync.model.settings import Cure, Settings
from slurmsync.model.step import Action, Risk, Topic

# The start of a timer, by this host's clock. If a clock jumps, these are moved along with it.
Past = NewType("Past", float)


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


class Spent(NamedTuple):
    """Steps of one pass that count against the brake."""

    risk: Risk
    at: Past
    steps: int
    cluster_size: int


class FirstSeen(NamedTuple):
    """Since when something has been seen, in every pass."""

    what: str
    since: Past


def first_seen(earlier: FirstSeen | None, what: str, now: Past) -> FirstSeen:
    return earlier if earlier and earlier.what == what else FirstSeen(what, now)


class Duty(str, Enum):
    UNFINISHED = "interrupted reconfigure"
    SCRIPTS = "scripts"
    RECONFIGURE = "reconfigure"
    NODES = "nodes"
    JOBS = "jobs"
    HOLDS = "holds"
    PLACEMENT = "placement"
    MAINTENANCE = "maintenance"
    CHECKS = "checks"
    DELETES = "deletes"
    GROUPS = "groups"
    TOPOLOGY = "topology"


class Notice(NamedTuple):
    """What 1.0 had told a person. It is read once, so that nothing is told again."""

    duty: Duty
    names: tuple[str, ...]
    since: float


class OpenFinding(NamedTuple):
    """A finding, from when it opens until a while after it has closed."""

    about: FindingKind
    severity: Severity
    texts: tuple[str, ...]
    since: Past
    names: tuple[str, ...] = ()
    duty: Duty | None = None
    is_error: bool = False
    told: tuple[str, ...] = ()  # The gist of each cause that it has had.
    gone: Past | None = None  # Since when no pass has met it.
    closed: bool = False
    flaps: bool = False
    left: Mapping[str, Past] = {}  # The names that it has had lately.

    @property
    def text(self) -> str:
        return "; ".join(self.texts)


class Loss(NamedTuple):
    """Why one run of a machine ended."""

    run: str
    noticed: Past
    cause: StopCause = StopCause.UNKNOWN
    happened: float | None = None
    user: str = ""
    after: float | None = None  # Its event is no older than this, by Google's clock.
    zone: str = ""
    unread: bool = False
    refused: Past | None = None  # Since when even the narrowest question has failed.
    group: str | None = None  # The managed group of the stopped VM, once that has been read.


class Checksums(NamedTuple):
    """Of an object in the bucket, in base64."""

    generation: str
    md5: str = ""
    crc32c: str = ""
    downloaded: str = ""  # The MD5 of what came, where Google gives neither.


class Boot(NamedTuple):
    booting: bool
    failed: float | None = None  # The time on the reason that was counted as its failure.
    ran: str = ""  # Set once its VM was seen to run, to the time of the slurmd before it.


class Tally(NamedTuple):
    """The boots of one nodeset that ended between two passes."""

    at: Past
    worked: int
    failed: int
    cause: str = ""
    words: str = ""  # Google's or Slurm's own.


class Rest(NamedTuple):
    since: Past
    rounds: int
    cause: str
    probe: str = ""  # The one node that is open again.
    probing: Past | None = None
    reopened: Past | None = None
    words: str = ""
    opened: tuple[str, ...] = ()  # The nodes that a person has resumed.

    @property
    def story(self) -> str:
        return f"{self.cause} ({self.words})" if self.words else self.cause


class Trial(Enum):
    WAITING = "waiting"
    BOOTING = "booting"
    UP = "up"  # But it has yet to finish a job.
    WORKED = "worked"
    FAILED = "failed"


class SharedFault(NamedTuple):
    node: str = ""  # The one that is to be replaced first, and the machine that it had.
    machine: str = ""
    trial: Trial = Trial.WAITING
    idle: tuple[str, ...] = ()  # The new machine, and when its node was last busy.


class Stage(str, Enum):
    WAITING = "waiting"  # For its turn.
    DRAINING = "draining"
    RETURNING = "returning"


class Replacement(NamedTuple):
    """A node that is to get a new VM, or whatever else a drain rule asks for."""

    machine: str  # The id of the VM that it had.
    since: Past  # On this leg.
    why: str
    marked: str = ""  # The VM that a person wants gone. The others are found anew in each pass.
    cure: Cure = Cure.REPLACE
    drain: str = ""  # The reason that a rule has matched.
    slurmd: float | None = None  # When that last started.
    leg: Stage = Stage.WAITING
    first: bool = False  # Others wait to see its new VM come up.
    template: str = ""  # Its nodeset's, when it left.


class Roll(NamedTuple):
    """The replacements of one nodeset, for as long as there are any."""

    template: str
    done: int = 0
    proven: bool = False  # A new VM has come up.
    stopped: str = ""  # Why, and at which node.
    node: str = ""
    shared: tuple[str, ...] = ()  # The drain rules that too many nodes match.
    insisted: bool = False  # A person has said to go on despite that.
    fresh: Mapping[str, Past] = {}  # When nodes came up, for as long as a drain would count.
    moving: bool = False  # Some node's turn has come, and no job holds it up.
    moved: Past | None = None  # When a node last began a leg.


class Template(NamedTuple):
    created: float | None
    read: Past


class Waste(NamedTuple):
    nodeset: str
    cause: str
    vms: int = 0  # As of the last pass.
    hours: float = 0


class IncidentState(str, Enum):
    RECOVERING = "recovering"
    RECOVERED = "recovered"
    FINISHED = "finished"
    CANCELLED = "cancelled"
    FAILED = "failed"


class Incident(NamedTuple):
    job: str
    user: str
    began: float
    lost: float  # The last time.
    state: IncidentState = IncidentState.RECOVERING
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


class Leaving(NamedTuple):
    """What a new config takes away, or gives another size, once no job needs it."""

    since: Past
    nodes: str  # A hostlist.
    partitions: tuple[str, ...] = ()
    resized: str = ""  # A hostlist.
    obstacle: str = ""  # What it waits for.
    has_new_templates: bool = False  # A VM that is made now may not fit its node's old size.


class OldVm(NamedTuple):
    """A VM that was there when its node got another size. Slurm may reject it."""

    machine: str = ""  # Its id, once a pass has seen it.
    since: Past | None = None  # When the node had its new size.
    persons_reason: str = ""  # Slurm replaces it as it rejects the VM, but the node stays theirs.


class Seen(str, Enum):
    WATCH = "watch"  # Passes that followed each other without a gap.
    WANTED = "wanted"  # A step of ours.
    DECLINED = "declined"  # One that the original's table has, and ours has not.
    THEIRS = "theirs"  # One that the original has left its trace of.
    FINDING = "finding"


class Case(NamedTuple):
    """What a shadow has met in every pass from `since` to `last`. This is trial.jsonl's format."""

    seen: Seen
    since: float
    last: float
    names: str = ""
    action: Action | None = None
    why: str = ""
    difference: str = ""
    ready: float | None = None  # When it would have been sent.
    came_about: bool = False


class Heartbeat(NamedTuple):
    attempted: float
    succeeded: float | None
    problems: tuple[str, ...] = ()


class Clocks(NamedTuple):
    """As of the last pass."""

    at: float
    skew: float = 0
    looked: Past | None = None  # At the nodes.
    gap: float = 0  # Between the last two looks.


class Memory(NamedTuple):
    """Tables of rows. Two runs that change different rows never conflict."""

    operations: Mapping[str, Operation] = {}  # By machine, like the next.
    retries: Mapping[str, Retry] = {}
    policy_operations: Mapping[str, Operation] = {}  # By policy, like the next.
    policy_retries: Mapping[str, Retry] = {}
    config_failures: Mapping[str, Retry] = {}  # By the config's hash, like the next.
    leaving: Mapping[str, Leaving] = {}
    spent: Mapping[str, Spent] = {}
    notices: Mapping[str, Notice] = {}  # By their text.
    findings: Mapping[str, OpenFinding] = {}  # By their id.
    braked: Mapping[str, FirstSeen] = {}  # By node, like the next nine.
    losses: Mapping[str, Loss] = {}
    drained: Mapping[str, str] = {}  # The reason of each drain of ours.
    troubles: Mapping[str, FirstSeen] = {}
    boots: Mapping[str, Boot] = {}
    comebacks: Mapping[str, tuple[Past, ...]] = {}
    repairs: Mapping[str, Operation] = {}  # Once one has finished, `sent` is when it did.
    unanswered: Mapping[str, Report] = {}  # Google may or may not have these.
    maintenance: Mapping[str, Maintenance] = {}
    checks: Mapping[str, FirstSeen] = {}
    tallies: Mapping[str, tuple[Tally, ...]] = {}  # By nodeset, like the next.
    rests: Mapping[str, Rest] = {}
    shared_faults: Mapping[str, SharedFault] = {}  # By nodeset and reason.
    replacements: Mapping[str, Replacement] = {}  # By node, like the next.
    relapses: Mapping[str, tuple[Past, ...]] = {}  # When drain rules acted on it.
    old_vms: Mapping[str, OldVm] = {}  # By node.
    rolls: Mapping[str, Roll] = {}  # By nodeset.
    templates: Mapping[str, Template] = {}  # By link.
    waste: Mapping[str, Waste] = {}
    edited_files: Mapping[str, bool] = {}  # Those of Slurm's that may name held nodes.
    incidents: Mapping[str, Incident] = {}  # By job, until it ends.
    commented: Mapping[str, float] = {}  # By job: the last loss that its comment tells of.
    in_use: Mapping[str, bool] = {}  # The maintenance duties that may have left something behind.
    limits: Mapping[str, int] = {}  # On requests in flight, by action and region.
    refused_forms: Mapping[str, Past] = {}
    checksums: Mapping[str, Checksums] = {}  # Those that the bucket's listing lacks.
    strangers: Mapping[str, str] = {}  # Why a machine is not ours after all, by its id.
    groups: Mapping[str, FirstSeen] = {}  # Those that we have deleted members of.
    zone_sizes: Mapping[str, int] = {}  # How many VMs the last listing found in each.
    unsuspendable: Mapping[str, Past] = {}  # One row: SuspendExcStates, and when it was read.
    topology: Mapping[str, Past] = {}  # One row, "tried".
    clocks: Mapping[str, Clocks] = {}  # One row, "last", like the next.
    heartbeat: Mapping[str, Heartbeat] = {}
    cases: Mapping[str, Case] = {}  # A shadow's, while they are open.
    totals: Mapping[str, float] = {}  # The metrics' counters.


def unchecked(memory: Memory, settings: Settings) -> Memory:
    """No verdict stands while it cannot be checked, though a person's say is still needed."""
    return memory if settings.brake_release == "manual" else memory._replace(braked={})


def counted(totals: Mapping[str, float], metric: str, seconds: list[float]) -> dict[str, float]:
    """The totals, with these added to a summary."""
    more = {f"{metric}_sum": sum(seconds), f"{metric}_count": len(seconds)} if seconds else {}
    return {**totals, **{name: totals.get(name, 0) + more[name] for name in more}}


def added(
    totals: Mapping[str, float], metric: str, amount: float, **labels: str
) -> dict[str, float]:
    """The totals, with this added to a counter."""
    return {**totals, (key := sample(metric, **labels)): totals.get(key, 0) + amount}


def sample(metric: str, **labels: str) -> str:
    """As the state names it. No label is anybody's free text."""
    return metric + "{" + ",".join(f'{key}="{labels[key]}"' for key in labels) + "}"
