"""A small model of slurmctld with power saving, as clusters configure it.

It has `idle_on_node_suspend`. A test holds its transitions to those of the real controller.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count

from slurmsync.clock import Clock

ACTIVE = ("RUNNING", "CONFIGURING")


class InvalidState(Exception):
    pass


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


class Controller:
    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.nodes: dict[str, Node] = {}
        self.jobs: dict[int, Job] = {}
        self.return_to_service = 2
        self.suspend_time = self.slurmd_timeout = float("inf")
        self.suspend_timeout = self.resume_timeout = 300.0
        self.never_suspended: set[str] = set()
        self.resume_program: Callable[[str], None] = lambda name: None
        self.suspend_program: Callable[[str], None] = lambda name: None
        self._job_ids = count(1)

    def update(self, name: str, state: str, reason: str = "") -> None:
        node = self.nodes[name]
        flags = node.flags
        if state == "down":
            self._evict(node)
            node.base = "DOWN"
            if "REBOOT_REQUESTED" in flags:
                flags ^= {"REBOOT_REQUESTED", "REBOOT_ISSUED"}
        elif state in ("drain", "fail"):
            flags -= {"DRAIN", "FAIL"}
            flags.add(state.upper())
        elif state == "undrain":
            flags -= {"DRAIN", "FAIL"}
            flags.add("NOT_RESPONDING")
            if node.base != "DOWN":
                node.reason = ""
        elif state == "resume":
            self._resume(node)
        elif state == "power_up":
            if "POWERED_DOWN" in flags:
                flags.add("POWER_UP")
        elif state not in ("power_down", "power_down_force"):
            raise InvalidState
        elif "POWERING_DOWN" not in flags:
            if state == "power_down_force":
                self._evict(node)
                flags.discard("POWERING_UP")
            flags -= {"POWERED_DOWN", "REBOOT_REQUESTED", "REBOOT_ISSUED"}
            flags.add("POWER_DOWN")
        if reason:
            node.reason, node.reason_time = reason, self.clock.now()

    def _resume(self, node: Node) -> None:
        cleared = {"DRAIN", "FAIL", "REBOOT_REQUESTED", "REBOOT_ISSUED"}
        out_of_service = node.base == "DOWN" or node.flags & cleared
        if "POWERING_DOWN" in node.flags:
            node.flags ^= {"POWERING_DOWN", "POWERED_DOWN"}
        elif "INVALID_REG" in node.flags or not out_of_service:
            raise InvalidState
        node.flags -= cleared
        node.reason = ""
        if out_of_service:
            node.flags.add("NOT_RESPONDING")
        if node.base == "DOWN":
            node.base, node.changed, node.heard = "IDLE", self.clock.now(), self.clock.now()

    def register(self, name: str) -> None:
        """The node's slurmd has started after a boot."""
        node = self.nodes[name]
        if "POWERING_DOWN" in node.flags:
            return
        if node.is_powered:
            self._evict(node)
        node.flags -= {"POWER_UP", "POWERING_UP", "POWERED_DOWN", "NOT_RESPONDING", "REBOOT_ISSUED"}
        node.slurmd_started = node.changed = node.heard = self.clock.now()
        if node.base == "DOWN" and self.return_to_service == 2:
            node.base = "IDLE"
            if not node.flags & {"DRAIN", "FAIL"}:
                node.reason = ""

    def hear_from(self, name: str) -> None:
        self.nodes[name].heard = self.clock.now()
        self.nodes[name].flags.discard("NOT_RESPONDING")

    def submit(self, nodes: list[str], requeue: bool = True) -> Job:
        job = Job(next(self._job_ids), nodes, requeue=requeue)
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
        for job in self.jobs.values():
            self._schedule(job)
        off = [node for node in self.nodes.values() if "POWERED_DOWN" in node.flags]
        for node in self.nodes.values():
            self._save_power(node, self.clock.now())
        for node in [node for node in off if "POWERING_UP" in node.flags]:
            self.resume_program(node.name)

    def _schedule(self, job: Job) -> None:
        if job.state not in ("PENDING", "CONFIGURING") or self.clock.now() < job.not_before:
            return
        nodes = [self.nodes[name] for name in job.nodes]
        barred = {"DRAIN", "FAIL", "POWER_DOWN", "POWERING_DOWN", "COMPLETING"}
        if job.state == "PENDING":
            if any(node.base != "IDLE" or node.flags & barred for node in nodes):
                return
            for node in nodes:
                node.base = "ALLOCATED"
            job.started = self.clock.now()
        job.state = "RUNNING" if all(node.is_powered for node in nodes) else "CONFIGURING"

    def _save_power(self, node: Node, now: float) -> None:
        flags, waited = node.flags, now - node.changed
        busy = node.base == "ALLOCATED" or "COMPLETING" in flags
        if "POWERED_DOWN" in flags:
            if busy or "POWER_UP" in flags:
                flags -= {"POWERED_DOWN", "POWER_UP"}
                flags |= {"POWERING_UP", "NOT_RESPONDING"}
                node.changed = now
        elif "POWERING_DOWN" in flags:
            if waited >= self.suspend_timeout:
                flags ^= {"POWERING_DOWN", "POWERED_DOWN"}
        elif "POWERING_UP" in flags and not (node.base == "DOWN" and "POWER_DOWN" in flags):
            if waited >= self.resume_timeout:
                self.update(node.name, "down", "ResumeTimeout reached")
                flags -= {"POWERING_UP", "POWER_DOWN", "DRAIN"}
                flags.add("POWERED_DOWN")
                self.suspend_program(node.name)
        elif not busy and ("POWER_DOWN" in flags or self._has_idled(node, waited)):
            flags -= {"POWER_DOWN", "POWERING_UP", "DRAIN", "FAIL", "NOT_RESPONDING", "INVALID_REG"}
            flags.add("POWERING_DOWN")
            node.base, node.changed = "IDLE", now
            self.suspend_program(node.name)
        elif now - node.heard > self.slurmd_timeout:
            flags.add("NOT_RESPONDING")
            if node.base != "DOWN":
                self.update(node.name, "down", node.reason or "Not responding")

    def _has_idled(self, node: Node, waited: float) -> bool:
        return waited >= self.suspend_time and node.name not in self.never_suspended
