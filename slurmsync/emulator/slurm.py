"""A small model of slurmctld with power saving, as clusters configure it.

It has `idle_on_node_suspend`. A test holds its transitions to those of the real 24.11 and 26.05.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

from slurmsync.clock import Clock

ACTIVE = ("RUNNING", "CONFIGURING")
_NOT_OK = ("FAILED", "CANCELLED", "NODE_FAIL", "TIMEOUT")
_RESERVED = {"MAINTENANCE", "RESERVED"}


class InvalidState(Exception):
    pass


class Size(NamedTuple):
    cores: int = 1
    memory: int = 1
    gpus: int = 0

    def aborts_jobs(self, new: "Size") -> bool:
        """Whether a change to the new size does. Every job uses its node's GPUs."""
        return (self.cores, self.gpus) != (new.cores, new.gpus)

    def shortfall(self, wanted: "Size") -> str:
        """Why Slurm rejects a slurmd that has this much, if it does."""
        if self.gpus < wanted.gpus:
            return "gres/gpu count reported lower than configured"
        if self.cores < wanted.cores:
            return "Low socket*core*thread count, Low CPUs"
        return "Low RealMemory" if self.memory < wanted.memory else ""


@dataclass
class Node:
    name: str
    base: str = "IDLE"
    flags: set[str] = field(default_factory=lambda: {"CLOUD", "POWERED_DOWN"})
    reason: str = ""
    slurmd_started: float | None = None
    reason_time: float = 0
    changed: float = 0  # When it last began to power up or down, or to be idle.
    heard: float = 0  # When its slurmd last answered.
    exclusive: bool = False  # Its partition has PowerDownOnIdle.
    timeouts: float | None = None  # Its partition's own ResumeTimeout and SuspendTimeout.
    written_off: bool = False  # It was off and not responding at a reload, so it gets no job.
    topology: str = ""
    resumes: bool = False  # Once it is back from a reboot.
    size: Size = field(default_factory=Size)

    @property
    def state(self) -> str:
        return "+".join([self.base, *sorted(self.flags - {"CLOUD"})])

    @property
    def is_powered(self) -> bool:
        return not self.flags & {"POWERED_DOWN", "POWERING_DOWN", "POWERING_UP"}


@dataclass
class Job:
    id: int
    nodes: list[str]
    state: str = "PENDING"
    started: float | None = None
    restarts: int = 0
    requeue: bool = True
    not_before: float = 0
    comment: str = ""
    options: dict[str, str] = field(default_factory=dict)  # Of sbatch, like the next.
    command: list[str] = field(default_factory=list)


@dataclass
class Reservation:
    """For maintenance, on one node."""

    node: str
    start: float
    end: float = float("inf")


class Controller:
    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.nodes: dict[str, Node] = {}
        self.jobs: dict[int, Job] = {}
        self.reservations: dict[str, Reservation] = {}
        self.version = (24, 11)
        self.return_to_service = 2
        self.suspend_time = self.slurmd_timeout = float("inf")
        self.suspend_timeout = self.resume_timeout = 300.0
        self.never_suspended: set[str] = set()
        self.resume_program: Callable[[str], None] = lambda name: None
        self.suspend_program: Callable[[str], None] = lambda name: None
        self.reboot_program: Callable[[str], None] = lambda name: None
        self._job_ids, self._marked = count(1), set[str]()

    def update(self, name: str, state: str, reason: str = "") -> None:
        node = self.nodes[name]
        flags = node.flags
        if state in ("undrain", "idle") and "INVALID_REG" in flags:
            self._forget_reason(node)
            raise InvalidState
        if state == "down":
            self._evict(node)
            node.base = "DOWN"
            if "REBOOT_REQUESTED" in flags:
                flags ^= {"REBOOT_REQUESTED", "REBOOT_ISSUED"}
                node.changed = self.clock.now()
        elif state in ("drain", "fail"):
            if not node.is_powered:
                self._evict(node)
            flags -= {"DRAIN", "FAIL"}
            flags.add(state.upper())
        elif state == "undrain":
            flags -= {"DRAIN", "FAIL"}
            self._returns(node)
        elif state == "idle":
            flags -= {"DRAIN", "FAIL"}
            node.base, node.written_off = "IDLE" if node.base == "DOWN" else node.base, False
            self._forget_reason(node)
        elif state == "resume":
            self._resume(node)
        elif state == "power_up":
            if "POWERED_DOWN" in flags:
                flags.add("POWER_UP")
                self._forget_reason(node)
        elif state not in ("power_down", "power_down_force"):
            raise InvalidState
        elif "POWERING_DOWN" not in flags:
            if state == "power_down_force":
                self._evict(node)
            if state == "power_down_force" or node.base == "DOWN":
                flags.discard("POWERING_UP")
            flags -= {"POWERED_DOWN", "REBOOT_REQUESTED", "REBOOT_ISSUED"}
            flags.add("POWER_DOWN")
        if reason:
            node.reason, node.reason_time = reason, self.clock.now()

    def reboot(self, name: str) -> None:
        """With nextstate=resume. The model reboots only nodes that have no job."""
        node = self.nodes[name]
        if node.base == "ALLOCATED":
            node.flags.add("REBOOT_REQUESTED")
        elif node.is_powered:
            node.base, node.resumes, node.reason = "DOWN", True, f"{node.reason} : reboot issued"
            node.flags.add("REBOOT_ISSUED")
            node.changed = self.clock.now()
            self.reboot_program(name)

    def _resume(self, node: Node) -> None:
        cleared = {"DRAIN", "FAIL", "REBOOT_REQUESTED", "REBOOT_ISSUED"}
        out_of_service = node.base == "DOWN" or node.flags & cleared
        if "POWERING_DOWN" in node.flags:
            node.flags ^= {"POWERING_DOWN", "POWERED_DOWN"}
            node.flags.discard("INVALID_REG")
        elif "INVALID_REG" in node.flags or not out_of_service:
            self._forget_reason(node)
            raise InvalidState
        node.flags, node.resumes = node.flags - cleared, False
        if node.base == "DOWN":
            node.base, node.changed, node.heard = "IDLE", self.clock.now(), self.clock.now()
        if out_of_service:
            self._returns(node)
        self._forget_reason(node)

    def _returns(self, node: Node) -> None:
        """It counts as not responding until a ping is answered, which an off node never gets."""
        if node.is_powered or self.version < (26, 5):
            node.flags.add("NOT_RESPONDING")
        node.written_off = False
        self._forget_reason(node)

    def _forget_reason(self, node: Node) -> None:
        keeps = (23, 11) <= self.version < (26, 5)  # With no accounting database.
        if not (keeps or node.base == "DOWN" or node.flags & {"DRAIN", "FAIL"}):
            node.reason = ""

    def _give_up_on(self, node: Node, why: str) -> None:
        appends = self.version >= (23, 2) and node.reason and f" : {why}" not in node.reason
        self.update(node.name, "down", f"{node.reason} : {why}" if appends else node.reason or why)

    def reload(self, excluded: set[str]) -> None:
        """`excluded` is SuspendExcNodes as the files have it."""
        self.never_suspended = excluded
        for node in self.nodes.values():
            node.written_off = node.flags >= {"POWERED_DOWN", "NOT_RESPONDING"}

    def resize(self, name: str, size: Size) -> None:
        """As slurmctld starts on files that give the node this size."""
        node = self.nodes[name]
        if node.size.aborts_jobs(size):
            self._evict(node)
        node.size = size

    def validate(self, name: str, flaw: str) -> None:
        """A slurmd that was already running registers with a new controller. Its jobs run on."""
        node = self.nodes[name]
        node.flags.discard("INVALID_REG")
        if flaw:
            node.flags |= {"INVALID_REG", "DRAIN"}
            node.reason, node.reason_time = flaw, self.clock.now()

    def register(self, name: str, flaw: str = "") -> None:
        """The node's slurmd has started after a boot, perhaps with less than the config says."""
        node = self.nodes[name]
        if "POWERING_DOWN" in node.flags:
            return
        if node.resumes and node.base == "DOWN":
            node.base, node.flags = "IDLE", node.flags - {"DRAIN"}
            if "FAIL" not in node.flags:
                node.reason = ""
        node.resumes = False
        if node.is_powered or flaw:
            self._evict(node)
        node.flags -= {"POWER_UP", "POWERING_UP", "POWERED_DOWN", "NOT_RESPONDING", "REBOOT_ISSUED"}
        node.written_off = False
        node.slurmd_started = node.changed = node.heard = self.clock.now()
        node.flags.discard("INVALID_REG")
        if flaw:
            node.flags |= {"INVALID_REG", "DRAIN"}
            node.reason, node.reason_time = flaw, self.clock.now()
        elif node.base == "DOWN" and self.return_to_service == 2:
            node.base = "IDLE"
            self._forget_reason(node)

    def hear_from(self, name: str) -> None:
        self.nodes[name].heard = self.clock.now()
        self.nodes[name].flags.discard("NOT_RESPONDING")

    def submit(self, nodes: list[str], requeue: bool = True, **more: Any) -> Job:
        job = Job(next(self._job_ids), nodes, requeue=requeue, **more)
        self.jobs[job.id] = job
        self._schedule(job)
        return job

    def end(self, job: Job, state: str = "COMPLETED") -> None:
        for node in (self.nodes[name] for name in job.nodes if job.state in ACTIVE):
            if node.base == "ALLOCATED":
                node.base, node.changed = "IDLE", self.clock.now()
        job.state = state

    def _evict(self, node: Node) -> None:
        node.flags.discard("COMPLETING")
        for job in self.jobs.values() if node.base == "ALLOCATED" else ():
            if job.state in ACTIVE and node.name in job.nodes:
                self.end(job, "PENDING" if job.requeue else "NODE_FAIL")
                if job.requeue:
                    job.restarts, job.started = job.restarts + 1, None
                    job.not_before = self.clock.now() + 120

    def tick(self) -> None:
        """One round of the scheduler and of power saving."""
        self.mark_reservations()
        for job in self.jobs.values():
            self._schedule(job)
        off = [node for node in self.nodes.values() if "POWERED_DOWN" in node.flags]
        for node in self.nodes.values():
            self._save_power(node, self.clock.now())
        for node in [node for node in off if "POWERING_UP" in node.flags]:
            self.resume_program(node.name)

    def mark_reservations(self) -> None:
        now, reservations = self.clock.now(), self.reservations.items()
        self.reservations = {k: r for k, r in reservations if now < r.end and r.node in self.nodes}
        reserved = {each.node for each in self.reservations.values() if each.start <= now}
        for name in self._marked - reserved & self.nodes.keys():
            self.nodes[name].flags -= _RESERVED
        for name in reserved:
            self.nodes[name].flags |= _RESERVED
        self._marked = reserved

    def _may_start(self, job: Job) -> bool:
        """A job without a time limit never fits in before a reservation."""
        needs = float(job.options.get("time-min", job.options.get("time", "inf"))) * 60
        others = (r for r in self.reservations.values() if r.node in job.nodes)
        if own := job.options.get("reservation"):
            free = own in self.reservations
        else:
            free = all(self.clock.now() + needs < each.start for each in others)
        kinds = {"afterok": ("COMPLETED",), "afternotok": _NOT_OK}
        terms = [term.split(":") for term in job.options.get("dependency", "").split("?") if term]
        met = (int(n) in self.jobs and self.jobs[int(n)].state in kinds[kind] for kind, n in terms)
        return free and (not terms or any(met))

    def _schedule(self, job: Job) -> None:
        if job.state not in ("PENDING", "CONFIGURING") or self.clock.now() < job.not_before:
            return
        nodes = [self.nodes[name] for name in job.nodes]
        barred = {"DRAIN", "FAIL", "POWERING_DOWN", "COMPLETING"}
        if job.state == "PENDING":
            if any(node.base != "IDLE" or node.flags & barred for node in nodes):
                return
            if not self._may_start(job):
                return
            if any(
                n.written_off or n.flags & {"POWER_DOWN", "POWERING_UP"} == {"POWER_DOWN"}
                for n in nodes
            ):
                return
            for node in nodes:
                node.base, node.reason = "ALLOCATED", ""
                node.flags |= {"POWER_DOWN"} if node.exclusive else set()
            job.started = self.clock.now()
        job.state = "RUNNING" if all(node.is_powered for node in nodes) else "CONFIGURING"

    def _save_power(self, node: Node, now: float) -> None:
        flags, waited = node.flags, now - node.changed
        busy = node.base == "ALLOCATED" or "COMPLETING" in flags
        if not busy and flags >= {"POWERED_DOWN", "POWER_DOWN"} and "POWER_UP" not in flags:
            flags.remove("POWERED_DOWN")  # Its job went before its boot began.
        if "POWERED_DOWN" in flags:
            if busy or "POWER_UP" in flags:
                flags -= {"POWERED_DOWN", "POWER_UP"}
                flags |= {"POWERING_UP", "NOT_RESPONDING"}
                node.changed, node.written_off = now, False
        elif "POWERING_DOWN" in flags:
            if waited >= (node.timeouts or self.suspend_timeout):
                flags ^= {"POWERING_DOWN", "POWERED_DOWN"}
                flags.discard("INVALID_REG")
        elif "POWERING_UP" in flags:
            if waited >= (node.timeouts or self.resume_timeout):
                self._give_up_on(node, "ResumeTimeout reached")
                flags -= {"POWERING_UP", "POWER_DOWN", "DRAIN", "NOT_RESPONDING"}
                flags.add("POWERED_DOWN")
                self.suspend_program(node.name)
        elif "REBOOT_ISSUED" in flags:
            if waited >= (node.timeouts or self.resume_timeout):
                flags.remove("REBOOT_ISSUED")
                self._give_up_on(node, "reboot timed out")
        elif not busy and ("POWER_DOWN" in flags or self._has_idled(node, waited)):
            flags -= {"POWER_DOWN", "POWERING_UP", "DRAIN", "FAIL", "NOT_RESPONDING"}
            flags.add("POWERING_DOWN")
            node.base, node.changed, node.written_off, node.topology = "IDLE", now, False, ""
            self.suspend_program(node.name)
        elif now - node.heard > self.slurmd_timeout:
            flags.add("NOT_RESPONDING")
            if node.base != "DOWN":
                self._give_up_on(node, "Not responding")

    def _has_idled(self, node: Node, waited: float) -> bool:
        return waited >= self.suspend_time and node.name not in self.never_suspended
