"""What the model of slurmctld keeps: nodes with their sizes, jobs and reservations."""

from dataclasses import dataclass, field
from typing import NamedTuple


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
    size: Size = field(default_factory=Size)

    @property
    def state(self) -> str:
        return "+".join([self.base, *sorted(self.flags - {"CLOUD"})])

    @property
    def is_powered(self) -> bool:
        return not self.flags & {"POWERED_DOWN", "POWERING_DOWN", "POWERING_UP"}

    @property
    def is_busy(self) -> bool:
        return self.base == "ALLOCATED" or "COMPLETING" in self.flags

    @property
    def is_wanted_up(self) -> bool:
        return self.is_busy or "POWER_UP" in self.flags

    @property
    def takes_a_job(self) -> bool:
        is_barred = self.flags & {"DRAIN", "FAIL", "POWERING_DOWN", "COMPLETING"}
        will_power_down = "POWER_DOWN" in self.flags and "POWERING_UP" not in self.flags
        return self.base == "IDLE" and not (is_barred or will_power_down or self.written_off)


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
    pool: list[str] = field(default_factory=list)  # If set, any of these will do for `nodes`.
    submitted: float = 0
    hold: str = ""  # Why it is held.
    user: str = "user"


@dataclass
class Reservation:
    nodes: list[str]
    start: float
    end: float = float("inf")
    flags: tuple[str, ...] = ("MAINT", "IGNORE_JOBS")
