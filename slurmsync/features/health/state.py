"""What is remembered and read about nodes that take no jobs."""

from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

from slurmsync.model.breaker import Breaker
from slurmsync.model.claims import Claims
from slurmsync.model.finding import FindingKind
from slurmsync.model.timers import FirstSeen, Past

MOST_JOBS = 6  # That are noted as waiting for one node.


class Trouble(Enum):
    """Why a node takes no jobs. The state and the JSON have the names."""

    PREEMPTED = "its VM was preempted"
    RUN_LIMIT = "its VM reached its run limit"
    VM_STOPPED = "its VM stopped"
    NO_VM = "its VM is gone"
    REPAIRING = "its VM is under repair"
    REBOOTED = "its VM rebooted by itself"
    FAILED_BOOT = "its boot failed"
    DEAD = "its VM runs, but its slurmd does not answer"
    FAULT = "it was drained for a fault"
    LEFT_DOWN = "its slurmd answers again, but Slurm keeps it out"
    NOTICE = "Google has announced a hardware fault"
    HOST_REPAIR = "its drain asks for host repair"
    PERSON = "a person or a script took it out"
    BARRED = "Slurm may start no job on it"
    # On purpose.
    HELD = "it is held"
    RESTING = "its nodeset is drained after failed boots"
    PLANNED = "it was taken out for planned work"
    RESERVED = "it is reserved for its host's maintenance"
    # These pass by themselves, as a rule.
    SILENT = "its slurmd has missed a ping"
    COMPLETING = "a job is completing on it"
    POWERING_DOWN = "it is powering down"
    ORPHAN = "its VM runs, but it is powered down"
    RETURNING = "it is on its way back"
    QUEUED = "its VM is queued for capacity"
    BOOTING = "it is booting"
    TESTING = "it is being tested"
    OUT = "it takes no jobs"  # For any other cause, so that none is missed.
    STOPPED = "its VM is stopped, and the node is powered down or gone from Slurm"


class Remedy(Enum):
    START = "a start of its VM"
    RECREATE = "a new VM"  # By recovery, a roll or host repair.
    RESUME = "a resume"
    REBOOT = "a reboot"
    RESET = "a VM reset"
    MAINTENANCE = "early host maintenance"
    REPAIR = "a report of its host as faulty"
    REPLACE = "a replacement of its VM"


class Effect(Enum):
    UNDER_WAY = "is under way"
    WORKED = "worked"
    FAILED = "did not help"


class Obstacle(Enum):
    """Why a node with a fault gets no remedy now."""

    JOBS = "jobs still run on it"
    SHARED = "slurmsync first tries another node with the same fault"
    FAILED_TRIAL = "slurmsync could not fix another node with the same fault"
    BUDGET = "as many nodes are being replaced as `replace_at_once` allows"
    NO_NEW_VMS = "new VMs in its nodeset have been failing"
    CUT_OFF = "no node answers Slurm, so the fault may be the controller's"
    WORKED_ON = "somebody has it reserved for maintenance"
    FIXED_DATE = "Google does not let its maintenance start early"
    UNREAD = "Slurm's RebootProgram could not be read"
    REPEATED = "it has had a new VM or host too often in the last day"


class Test(Enum):
    NONE = auto()
    OWED = auto()
    RESERVED = auto()


class Attempt(NamedTuple):
    remedy: Remedy
    at: Past
    machine: str = ""  # The VM's id, and when its slurmd had last started.
    slurmd: float | None = None
    effect: Effect = Effect.UNDER_WAY
    is_resumed: bool = False  # The node's drain or DOWN has ended since.


class Outage(NamedTuple):
    """One node, from the moment that it should take jobs and cannot, until it does again."""

    node: str
    began: float
    cause: Trouble
    words: str = ""  # The cause, as Slurm, Google or a person gave it.
    machine: str = ""  # The VM's id, and its physical host.
    host: str = ""
    attempts: tuple[Attempt, ...] = ()
    idle: float | None = None  # Since when it has run no job.
    ended: float | None = None

    @property
    def story(self) -> str:
        says_no_more = self.cause is Trouble.PREEMPTED and self.words == "preemption"
        if says_no_more or not self.words:
            return self.cause.value
        return f"{self.cause.value} ({self.words})"

    @property
    def under_way(self) -> Attempt | None:
        last = self.attempts[-1] if self.attempts else None
        return last if last and last.effect is Effect.UNDER_WAY else None

    def with_effect(self, effect: Effect) -> "Outage":
        """Of the attempt that is under way, if one is."""
        last = self.under_way
        return self.with_last(last._replace(effect=effect)) if last else self

    def with_last(self, attempt: Attempt) -> "Outage":
        return self._replace(attempts=(*self.attempts[:-1], attempt))


class OpenOutage(NamedTuple):
    """An outage that is open, and how it stands."""

    outage: Outage
    trouble: Trouble
    since: Past  # Its deadline counts from here.
    is_excused: bool = False  # It is out on purpose, so the deadline is not running.
    has_persons_drain: bool = False  # Whatever reason Slurm has written over theirs since.
    finding: FindingKind | None = None  # The one that names it, with the next as its subject.
    subject: str = ""


class Healing(NamedTuple):
    """What is being done about a node's fault. Its outage has the remedies so far."""

    fault: str = ""  # In the words that other nodes would share.
    due: Remedy | None = None
    obstacle: Obstacle | None = None
    breaker: str = ""  # The shared fault that it is part of.
    is_cleared: bool = False  # That fault's trial has worked, so it need not wait.
    handed_over: str | None = None  # The reason of a drain that is ours to end.
    test: Test = Test.NONE
    failed_tests: int = 0  # Those that Slurm would not reserve for, or submit.
    retried: int = 0  # How many attempts came before a person's `retry`.

    @property
    def owes_a_test(self) -> bool:
        """A node is not kept out for a test that cannot be made."""
        return self.test is not Test.NONE and self.failed_tests < 3


class HealthState(NamedTuple):
    troubles: Mapping[str, FirstSeen] = {}  # By node, like the next five.
    outages: Mapping[str, OpenOutage] = {}
    healing: Mapping[str, Healing] = {}
    rebooted: Mapping[str, FirstSeen] = {}  # Its VM, if a remedy has rebooted that in the last day.
    relapses: Mapping[str, tuple[Past, ...]] = {}  # When remedies gave up its VM or its host.
    boot_times: Mapping[str, float] = {}  # Those of the last hour's reboots.
    shared_faults: Mapping[str, Breaker] = {}  # By nodeset and fault.
    offences: Mapping[str, tuple[Past, ...]] = {}  # By node or host: its outages of the last week.
    ended_outages: Mapping[str, Outage] = {}  # Until they are filed.

    def made_whole(self) -> "HealthState":
        """Rows are saved one by one, so after damage or a race one may lack another."""
        healing = {
            name: row if row.breaker in ("", *self.shared_faults) else row._replace(breaker="")
            for name, row in self.healing.items()
            if name in self.outages
        }
        return self._replace(healing=healing)

    def added_to(self, claims: Claims) -> Claims:
        """What other features need to know."""
        rows = self.healing.items()
        return claims._replace(
            handed_over={
                name: row.handed_over for name, row in rows if row.handed_over is not None
            },
            on_test=frozenset(name for name, row in rows if row.owes_a_test),
            on_trial=frozenset(row.node for row in self.shared_faults.values() if row.node),
        )


class Waste(NamedTuple):
    nodeset: str
    cause: str
    vms: int = 0  # As of the last pass.
    hours: float = 0


class WasteState(NamedTuple):
    waste: Mapping[str, Waste] = {}  # By nodeset and cause.


class HealthReading(NamedTuple):
    turning_over: frozenset[str] = frozenset()  # COMPLETING in every pass, but for new jobs.
    closed_partitions: Mapping[str, str] = {}  # By idle static node, if all its partitions are.
    waiting_jobs: Mapping[str, tuple[str, ...]] = {}  # By node, for those that are long out.
    has_reboot_program: bool | None = None  # None if that was not read.
