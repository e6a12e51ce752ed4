"""Keeps an interrupted job's nodes for it, with a spare, and starts it without Slurm's wait.

The claim is a reservation for the job's owner, which expires by itself. Its name has the job's id,
so any pass can go on with it, whatever the state has lost.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from math import ceil

from slurmsync.features.jobs.state import JobLoss, JobsReading, JobsState
from slurmsync.model.action import Action, Topic
from slurmsync.model.cluster import Kind
from slurmsync.model.fleet import Fleet
from slurmsync.model.grouping import group
from slurmsync.model.hostlists import compress, expand
from slurmsync.model.job import ENDED, Job, JobDetails, Reservation, ReservationsReading
from slurmsync.model.node import Flag
from slurmsync.model.orders import CLAIM, Claim, JobChange
from slurmsync.model.step import Step
from slurmsync.model.timers import RepeatLimit

MOST_IN_A_PASS = 20  # The largest jobs. Each is a command of some 10 ms.
_SHORT_RUNS, _SHORT = 3, 3600  # A job that has lost this many runs, so soon each, keeps failing.
_LONGEST_WAIT = 900  # Of Slurm's after a requeue. A later start is its owner's wish.
_OTHER_WAITS = ("Dependency", "JobArrayTaskLimit", "Licenses", "Assoc", "QOS", "Max", "Invalid")
_WHY = "it has lost a node, and should get its other nodes back"


def size_of(job: Job) -> int:
    return len(expand(job.nodes))


def claims_in(reservations: Mapping[str, Reservation]) -> dict[str, Reservation]:
    """By job."""
    ours = {
        key.removeprefix(CLAIM): each for key, each in reservations.items() if key.startswith(CLAIM)
    }
    return {job: each for job, each in ours.items() if job.isdecimal() and "FLEX" in each.flags}


class Claimer:
    """Hands out the free nodes of one pass, each only once."""

    def __init__(
        self, fleet: Fleet, state: JobsState, reading: JobsReading, reserved: ReservationsReading
    ) -> None:
        self._partitions = reading.partition_nodes
        self._fleet = fleet
        self._state = state
        self._reservations = reserved.reservations
        self._given: set[str] = set()
        self._allowed: dict[str, set[str]] = {}

    def before_its_loss(self, run: Job, job: JobDetails, lost: Collection[str]) -> list[Step]:
        """The job still runs, so its surviving nodes are all there."""
        return self._claim(run, job, lost, self._is_sound) if self.may_help(run, job) else []

    def after_its_loss(self, run: Job, job: JobDetails, lost: Collection[str]) -> list[Step]:
        return self._claim(run, job, lost, self._is_free) if self.may_help(run, job) else []

    def may_help(self, run: Job, job: JobDetails) -> bool:
        if not job.requeues or job.reservation or "+" in job.address:  # The last is a het job.
            return False
        nodesets = {self._fleet.nodeset_of(name) for name in expand(run.nodes)}
        if not all(each and each.kind is Kind.VM and not each.exclusive for each in nodesets):
            return False
        is_sent = self._state.claimed.get(job.id) == run.started
        return self.seconds_for(run.nodes) > 0 and not (is_sent or self._keeps_failing(run))

    def seconds_for(self, nodes: str) -> float:
        return min(
            (self._fleet.settings_of(name).keep_nodes_for for name in expand(nodes)), default=0
        )

    def _keeps_failing(self, run: Job) -> bool:
        incident = self._state.incidents.get(run.id)
        if incident is None:
            return False
        times = [each.at for each in incident.all_losses if not each.ran_on]
        if incident.run_started != run.started:
            times.append(self._fleet.now)
        return RepeatLimit(_SHORT_RUNS + 1, _SHORT_RUNS * _SHORT).is_reached(times)

    def _claim(
        self, run: Job, job: JobDetails, lost: Collection[str], can_be_kept: Callable[[str], bool]
    ) -> list[Step]:
        """A lost node that has no spare is in it too, so that the job has it once it is healed."""
        names = expand(run.nodes)
        unreserved = [
            name for name in names if name in self._fleet.nodes and not self._is_reserved(name)
        ]
        kept = {name for name in unreserved if name not in lost and can_be_kept(name)}
        spares = self._spares(job, [name for name in names if name not in kept], set(names))
        waited_for = (name for name in unreserved if name in lost and name not in spares)
        healing = {name for name in waited_for if not self._fleet.hold_on(name)}
        minutes = ceil(self.seconds_for(run.nodes) / 60)
        return self._step(job, {*kept, *spares.values(), *healing}, minutes, run.started or 0)

    def with_more_spares(self, job: JobDetails, claim: Reservation, loss: JobLoss) -> list[Step]:
        """For a job that still lacks nodes, if others have become free since."""
        have = set(expand(claim.nodes))
        usable = Counter(map(self._fleet.nodeset_name_of, filter(self._is_sound, have)))
        missing = []
        for nodeset, names in group(expand(loss.nodes), self._fleet.nodeset_name_of).items():
            unusable = [name for name in names if name not in have or not self._is_sound(name)]
            missing += unusable[: max(0, len(names) - usable[nodeset])]
        spares = self._spares(job, missing, have)
        return (
            self._step(job, {*have, *spares.values()}, 0, self._state.claimed.get(job.id, 0))
            if spares
            else []
        )

    def _step(self, job: JobDetails, names: set[str], minutes: int, started: float) -> list[Step]:
        self._given |= names
        order = Claim(CLAIM + job.id, job.user, compress(names), minutes, started)
        return [Step(Action.CLAIM, job.id, Topic.JOBS, _WHY, order=order)] if names else []

    def _spares(
        self, job: JobDetails, missing: Sequence[str], not_these: set[str]
    ) -> dict[str, str]:
        """By missing node: one of the same nodeset, unless the job asks for that very node."""
        required = set(expand(job.wants))
        barred = not_these | set(expand(job.excludes)) | self._given
        allowed = self._nodes_in(job.partitions)
        replaceable = (name for name in missing if name not in required)
        spares: dict[str, str] = {}
        for nodeset, names in group(replaceable, self._fleet.nodeset_name_of).items():
            idle = (n for n in self._idle.get(nodeset, ()) if n in allowed and n not in barred)
            spares.update(zip(names, idle, strict=False))
        return spares

    def _nodes_in(self, partitions: str) -> set[str]:
        if partitions not in self._allowed:
            lists = (self._partitions.get(each, "") for each in partitions.split(","))
            self._allowed[partitions] = {name for each in lists for name in expand(each)}
        return self._allowed[partitions]

    @cached_property
    def _idle(self) -> dict[str, list[str]]:
        idle = self._fleet.where(
            lambda node, phase: node.base == "IDLE" and node.is_up and node.takes_jobs(phase)
        )
        free = (
            name for name in sorted(idle) if self._is_free(name) and not self._is_reserved(name)
        )
        return group(free, self._fleet.nodeset_name_of)

    def _is_sound(self, name: str) -> bool:
        fleet = self._fleet
        node, machine = fleet.pair(name)
        if not (node and machine and node.is_up and machine.is_running) or machine.fault:
            return False
        is_going = node.is_drained or node.has(Flag.POWER_DOWN, Flag.NOT_RESPONDING)
        return not (is_going or fleet.hold_on(name))

    def _is_free(self, name: str) -> bool:
        """The job's own epilog may still run there."""
        return self._is_sound(name) and not self._fleet.nodes[name].runs_jobs

    def _is_reserved(self, name: str) -> bool:
        if name in self._given:
            return True
        if self._reservations is None:
            return self._fleet.nodes[name].has(Flag.RESERVED, Flag.MAINTENANCE)
        return name in self._reserved_soon

    @cached_property
    def _reserved_soon(self) -> set[str]:
        soon = self._fleet.now + max(each.keep_nodes_for for each in self._fleet.settings.every)
        names: set[str] = set()
        for each in (self._reservations or {}).values():
            with suppress(ValueError):
                names.update(expand(each.nodes) if each.start < soon else ())
        return names


def before_downs(downs: Iterable[Step], reading: JobsReading, claimer: Claimer) -> list[Step]:
    """Once its node is DOWN, a waiting job takes a job's other nodes within two seconds."""
    lost = {step.name for step in downs}
    runs = (run for run in reading.jobs_at_risk if run.id in reading.claimable)
    return [
        step
        for run in sorted(runs, key=size_of, reverse=True)
        if not lost.isdisjoint(expand(run.nodes))
        for step in claimer.before_its_loss(run, reading.claimable[run.id], lost)
    ]


def expedite(job: JobDetails, starts: float | None, reservation: str, now: float) -> list[Step]:
    """Only once it is PENDING: the end of its epilog would bring the wait back."""
    is_waiting = job.reason in ("BeginTime", "None")
    if job.state != "PENDING" or waits_for_no_node(job, starts, now):
        return []
    if not is_waiting and job.reservation == reservation:
        return []
    return [
        Step(Action.EXPEDITE, job.id, Topic.JOBS, _WHY, order=JobChange(job.address, reservation))
    ]


def waits_for_no_node(job: JobDetails, starts: float | None, now: float) -> bool:
    """It is held, put off by its owner, or at a limit, so nodes would only stand idle for it."""
    is_deferred = job.reason == "BeginTime" and (starts or 0) > now + _LONGEST_WAIT
    is_barred = job.state == "PENDING" and job.reason.startswith(_OTHER_WAITS)
    return is_deferred or is_barred or "held" in job.reason.lower()


def why_it_ends(
    job: JobDetails | None, starts: float | None, claim: Reservation, seconds: float, now: float
) -> str:
    """Why the claim is to end now, or ""."""
    if job is None or job.state in ENDED:
        return "it has ended"
    if job.state in ("RUNNING", "CONFIGURING", "SUSPENDED"):
        return "it runs"
    if job.state == "EXPEDITING":
        return "Slurm itself runs it first"
    if job.reservation not in ("", CLAIM + job.id):
        return "it has another reservation"
    if waits_for_no_node(job, starts, now):
        return f"it does not wait for nodes, but for {job.reason}"
    return "the time set by `keep_nodes_for` is over" if now >= claim.start + seconds else ""


def unclaim(name: str, job: JobDetails | None, why: str, topic: Topic = Topic.JOBS) -> Step:
    is_inside = job is not None and job.reservation == CLAIM + name and job.state not in ENDED
    order = JobChange(job.address if job and is_inside else "", CLAIM + name)
    return Step(Action.UNCLAIM, name, topic, why, order=order)
