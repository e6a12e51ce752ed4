"""A small model of slurmctld with power saving, as clusters configure it.

It has `idle_on_node_suspend`. A test holds its transitions to those of the real 24.11 and 26.05.
"""

from collections.abc import Callable
from itertools import count
from typing import Any

from slurmsync.clock import Clock
from slurmsync.emulator.slurm_records import Job, Node, Reservation, Size

ACTIVE = ("RUNNING", "CONFIGURING")
_SATISFIES = {
    "afterok": ("COMPLETED",),
    "afternotok": ("FAILED", "CANCELLED", "NODE_FAIL", "TIMEOUT"),
}
_RESERVED = {"MAINTENANCE", "RESERVED"}


class InvalidState(Exception):
    pass


class Controller:
    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.nodes: dict[str, Node] = {}
        self.jobs: dict[int, Job] = {}
        self.reservations: dict[str, Reservation] = {}
        self.version = (24, 11)
        self.return_to_service = 2
        self.partition_is_up = True
        self.overlooked_reboots: set[str] = set()  # As Slurm does under most jobs.
        self.epilog_fails: Callable[[str], bool] = lambda name: False
        self.suspend_time = self.slurmd_timeout = float("inf")
        self.suspend_timeout = self.resume_timeout = 300.0
        self.never_suspended: set[str] = set()
        self.resume_program: Callable[[str], None] = lambda name: None
        self.suspend_program: Callable[[str], None] = lambda name: None
        self.reboot_program: Callable[[str], None] = lambda name: None
        self._job_ids = count(1)
        self._marked: set[str] = set()  # The nodes that have a reservation's flags.

    def update(self, name: str, state: str, reason: str = "") -> None:
        node = self.nodes[name]
        match state:
            case "down":
                self._set_down(node)
            case "drain" | "fail":
                self._drain(node, state.upper())
            case "undrain" | "idle":
                self._undrain(node, to_idle=state == "idle")
            case "resume":
                self._resume(node)
            case "power_up":
                self._request_power_up(node)
            case "power_down" | "power_down_force":
                self._request_power_down(node, force=state == "power_down_force")
            case _:
                raise InvalidState
        if reason:
            node.reason, node.reason_time = reason, self.clock.now()

    def _set_down(self, node: Node) -> None:
        self._evict(node)
        node.base = "DOWN"
        if "REBOOT_REQUESTED" in node.flags:
            node.flags ^= {"REBOOT_REQUESTED", "REBOOT_ISSUED"}
            node.changed = self.clock.now()

    def _drain(self, node: Node, flag: str) -> None:
        if not node.is_powered:
            self._evict(node)
        node.flags -= {"DRAIN", "FAIL"}
        node.flags.add(flag)

    def _undrain(self, node: Node, to_idle: bool) -> None:
        if "INVALID_REG" in node.flags:
            self._forget_reason(node)
            raise InvalidState
        node.flags -= {"DRAIN", "FAIL"}
        if not to_idle:
            self._return_to_service(node)
            return
        if node.base == "DOWN":
            node.base = "IDLE"
        node.written_off = False
        self._forget_reason(node)

    def _request_power_up(self, node: Node) -> None:
        if "POWERED_DOWN" in node.flags:
            node.flags.add("POWER_UP")
            self._forget_reason(node)

    def _request_power_down(self, node: Node, force: bool) -> None:
        if "POWERING_DOWN" in node.flags:
            return
        if force:
            self._evict(node)
        if force or node.base == "DOWN":
            node.flags.discard("POWERING_UP")
        node.flags -= {"POWERED_DOWN", "REBOOT_REQUESTED", "REBOOT_ISSUED"}
        node.flags.add("POWER_DOWN")

    def reboot(self, name: str) -> None:
        """With no nextstate. The model reboots only nodes that have no job."""
        node = self.nodes[name]
        if node.base == "ALLOCATED":
            node.flags.add("REBOOT_REQUESTED")
        elif node.is_powered:
            node.base, node.reason = "DOWN", f"{node.reason} : reboot issued".removeprefix(" : ")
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
        node.flags -= cleared
        if node.base == "DOWN":
            node.base, node.changed, node.heard = "IDLE", self.clock.now(), self.clock.now()
        if out_of_service:
            self._return_to_service(node)
        self._forget_reason(node)

    def _return_to_service(self, node: Node) -> None:
        """The node is NOT_RESPONDING until it answers a ping, which an off node never gets."""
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
        if "REBOOT_ISSUED" in node.flags:
            node.base = "IDLE"
        if flaw or (node.is_powered and name not in self.overlooked_reboots):
            self._evict(node)
        self.overlooked_reboots.discard(name)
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
        job = Job(next(self._job_ids), nodes, requeue=requeue, submitted=self.clock.now(), **more)
        self.jobs[job.id] = job
        self._schedule(job)
        return job

    def end(self, job: Job, state: str = "COMPLETED") -> None:
        if job.state in ACTIVE:
            for node in (self.nodes[name] for name in job.nodes):
                if node.base == "ALLOCATED":
                    node.base, node.changed = "IDLE", self.clock.now()
                if (
                    state == "COMPLETED"
                    and "DRAIN" not in node.flags
                    and self.epilog_fails(node.name)
                ):
                    self.update(node.name, "drain", "Epilog error")
        job.state = state

    def _evict(self, node: Node) -> None:
        node.flags.discard("COMPLETING")
        if node.base != "ALLOCATED":
            return
        for job in self.jobs.values():
            if job.state in ACTIVE and node.name in job.nodes:
                self.interrupt(job)

    def interrupt(self, job: Job) -> None:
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
        now = self.clock.now()
        for key, each in list(self.reservations.items()):
            each.nodes = [name for name in each.nodes if name in self.nodes]
            if now >= each.end or not each.nodes:
                self._expire(key)
        for name in self._marked & self.nodes.keys():
            self.nodes[name].flags -= _RESERVED
        active = [each for each in self.reservations.values() if each.start <= now]
        for each in active:
            for name in each.nodes:
                self.nodes[name].flags |= _RESERVED if "MAINT" in each.flags else {"RESERVED"}
        self._marked = {name for each in active for name in each.nodes}

    def _expire(self, key: str) -> None:
        flags = self.reservations.pop(key).flags
        for job in (job for job in self.jobs.values() if job.options.get("reservation") == key):
            del job.options["reservation"]
            if job.state in ACTIVE and "FLEX" not in flags:
                self.end(job, "TIMEOUT")
            elif job.state == "PENDING" and "NO_HOLD_JOBS_AFTER" not in flags:
                job.hold = "ReservationDeleted"

    def _fits_reservations(self, job: Job, name: str) -> bool:
        """A job without a time limit never fits in before a reservation."""
        own = self.reservations.get(job.options.get("reservation", ""))
        if own and ("MAINT" in own.flags or (name not in own.nodes and "FLEX" not in own.flags)):
            return name in own.nodes
        minutes = float(job.options.get("time-min", job.options.get("time", "inf")))
        end = self.clock.now() + minutes * 60
        others = (each for each in self.reservations.values() if each is not own)
        return all(end < each.start for each in others if name in each.nodes)

    def _dependency_is_met(self, job: Job) -> bool:
        terms = [term.split(":") for term in job.options.get("dependency", "").split("?") if term]
        for kind, job_id in terms:
            other = self.jobs.get(int(job_id))
            if other and other.state in _SATISFIES[kind]:
                return True
        return not terms

    def _schedule(self, job: Job) -> None:
        if job.state not in ("PENDING", "CONFIGURING") or self.clock.now() < job.not_before:
            return
        if job.state == "PENDING":
            free = self._free_for(job)[: len(job.nodes)]
            if len(free) < len(job.nodes) or job.hold or not self._dependency_is_met(job):
                return
            job.nodes = free
            self._allocate(job, [self.nodes[name] for name in free])
        is_powered = all(self.nodes[name].is_powered for name in job.nodes)
        job.state = "RUNNING" if is_powered else "CONFIGURING"
        if is_powered:  # Slurm does not count the time for which its nodes booted.
            job.started = self.clock.now()

    def _free_for(self, job: Job) -> list[str]:
        """Of a pool, the nodes that are up come first."""
        names = sorted(job.pool, key=lambda name: not self.nodes[name].is_powered) or job.nodes
        free = (name for name in names if self.partition_is_up and self.nodes[name].takes_a_job)
        return [name for name in free if self._fits_reservations(job, name)]

    def _allocate(self, job: Job, nodes: list[Node]) -> None:
        for node in nodes:
            node.base, node.reason = "ALLOCATED", ""
            if node.exclusive:
                node.flags.add("POWER_DOWN")
        job.started = self.clock.now()

    def _save_power(self, node: Node, now: float) -> None:
        flags = node.flags
        if flags >= {"POWERED_DOWN", "POWER_DOWN"} and not node.is_wanted_up:
            flags.remove("POWERED_DOWN")  # The node's job ended before its boot began.
        if "POWERED_DOWN" in flags:
            if node.is_wanted_up:
                self._begin_power_up(node, now)
        elif flags & {"POWERING_DOWN", "POWERING_UP", "REBOOT_ISSUED"}:
            self._apply_timeouts(node, now - node.changed)
        elif self._is_due_to_power_down(node, now):
            self._begin_power_down(node, now)
        elif now - node.heard > self.slurmd_timeout:
            flags.add("NOT_RESPONDING")
            if node.base != "DOWN":
                self._give_up_on(node, "Not responding")

    def _begin_power_up(self, node: Node, now: float) -> None:
        node.flags -= {"POWERED_DOWN", "POWER_UP"}
        node.flags |= {"POWERING_UP", "NOT_RESPONDING"}
        node.changed, node.written_off = now, False

    def _begin_power_down(self, node: Node, now: float) -> None:
        node.flags -= {"POWER_DOWN", "POWERING_UP", "DRAIN", "FAIL", "NOT_RESPONDING"}
        node.flags.add("POWERING_DOWN")
        node.base, node.changed = "IDLE", now
        node.written_off = False
        node.topology = ""
        self.suspend_program(node.name)

    def _apply_timeouts(self, node: Node, waited: float) -> None:
        """SuspendTimeout ends a power-down, and ResumeTimeout a power-up or a reboot."""
        timeout = self.suspend_timeout if "POWERING_DOWN" in node.flags else self.resume_timeout
        if waited < (node.timeouts or timeout):
            return
        if "POWERING_DOWN" in node.flags:
            node.flags -= {"POWERING_DOWN", "INVALID_REG"}
            node.flags.add("POWERED_DOWN")
        elif "POWERING_UP" in node.flags:
            self._give_up_on(node, "ResumeTimeout reached")
            node.flags -= {"POWERING_UP", "POWER_DOWN", "DRAIN", "NOT_RESPONDING"}
            node.flags.add("POWERED_DOWN")
            self.suspend_program(node.name)
        else:
            node.flags.remove("REBOOT_ISSUED")
            self._give_up_on(node, "reboot timed out")

    def _is_due_to_power_down(self, node: Node, now: float) -> bool:
        if node.is_busy:
            return False
        has_idled = now - node.changed >= self.suspend_time
        return "POWER_DOWN" in node.flags or (has_idled and node.name not in self.never_suspended)
