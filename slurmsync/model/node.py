"""Slurm's side: a node, and how it can disagree with its machine."""

from enum import Enum
from typing import NamedTuple

from slurmsync.model.machine import Machine, Phase
from slurmsync.model.reason import OUR_DRAINS, Reason, Why
from slurmsync.model.settings import REGISTRATION_REASONS


class NodeStatus(Enum):
    """How a node and its machine disagree."""

    orphan = "orphan"
    preempted = "preempted"
    terminated = "terminated"
    unbacked = "unbacked"
    power_down = "power_down"
    restore = "restore"
    resume = "resume"
    unknown = "unknown"
    unchanged = "unchanged"


HALTED = (NodeStatus.preempted, NodeStatus.terminated)


class Flag(str, Enum):
    """Those that a rule depends on. A node keeps any others as plain text."""

    CLOUD = "CLOUD"
    DYNAMIC = "DYNAMIC_NORM"
    DRAIN = "DRAIN"
    FAIL = "FAIL"
    COMPLETING = "COMPLETING"
    INVALID_REG = "INVALID_REG"
    NOT_RESPONDING = "NOT_RESPONDING"
    POWER_UP = "POWER_UP"
    POWERING_UP = "POWERING_UP"
    POWER_DOWN = "POWER_DOWN"
    POWERING_DOWN = "POWERING_DOWN"
    POWERED_DOWN = "POWERED_DOWN"
    REBOOT_REQUESTED = "REBOOT_REQUESTED"
    REBOOT_ISSUED = "REBOOT_ISSUED"
    MAINTENANCE = "MAINTENANCE"  # It is in an active reservation with the flag MAINT.
    RESERVED = "RESERVED"
    SUSPENDED_JOB = "SUSPENDED_JOB"  # Ours: Slurm calls such a node IDLE.


BOOT_TIME_JITTER = 30  # slurmctld works BootTime out anew from each uptime that it is told.

# Made once, since a pass may ask the same of ten thousand nodes.
_DRAINED = frozenset({Flag.DRAIN, Flag.FAIL})
_REBOOTING = frozenset({Flag.REBOOT_REQUESTED, Flag.REBOOT_ISSUED})
_OFF = frozenset({Flag.POWERED_DOWN, Flag.POWERING_DOWN})
_NOT_UP = _OFF | {Flag.POWERING_UP}
_ASKED_TO_BOOT = frozenset({Flag.POWER_UP, Flag.POWERED_DOWN})


class Node(NamedTuple):
    name: str  # As Slurm spells it, which may be fully qualified.
    base: str
    flags: frozenset[str] = frozenset()
    reason: Reason = Reason()
    slurmd_started: float | None = None
    reason_time: float = 0
    topology: str = ""  # Its place, if that was set while the controller ran.
    last_busy: float = 0  # It changes as the last job on it ends.
    booted: float = 0  # Its BootTime.

    @property
    def state(self) -> str:
        return "+".join([self.base, *sorted(self.flags)])

    def has(self, *flags: Flag) -> bool:
        return not self.flags.isdisjoint(flags)

    @property
    def has_known_state(self) -> bool:
        return self.base in ("IDLE", "ALLOCATED", "MIXED", "DOWN")

    @property
    def is_down(self) -> bool:
        return self.base == "DOWN"

    @property
    def is_drained(self) -> bool:
        return not self.flags.isdisjoint(_DRAINED)

    # A reason alone proves nothing: some versions leave it on a node that is back in service.
    @property
    def is_down_or_drained(self) -> bool:
        return self.is_down or self.is_drained

    @property
    def is_drained_by_us(self) -> bool:
        """With one of the drains that we also end."""
        return self.reason.why in OUR_DRAINS and self.has(Flag.DRAIN)

    @property
    def is_down_by_us(self) -> bool:
        return self.is_down and not self.is_drained and self.reason.is_ours

    @property
    def is_down_by_person(self) -> bool:
        return self.is_down and self.reason.is_a_persons

    @property
    def has_timed_out(self) -> bool:
        return self.is_down and (self.reason.then or self.reason.why) is Why.TIMED_OUT

    @property
    def refusal(self) -> str:
        """Why the cloud made no VM. Our own reasons may quote that, and are no new refusal."""
        reason = self.reason
        if not self.is_down or self.is_drained or reason.is_ours or reason.then:
            return ""
        # The resume program has other words too, and newer ones will have more.
        return reason.refusal or ("a refusal" if self.is_booting and reason.is_a_persons else "")

    def has_joined(self, machine: Machine) -> bool:
        """Whether a slurmd has registered since the machine last started."""
        # A TPU does not say when it last started, but that was after its node went DOWN.
        went_down = self.reason_time if machine.is_tpu and self._is_down_for_its_machine else 0
        return (self.slurmd_started or 0) >= int(max(machine.started or 1, went_down))

    @property
    def _is_down_for_its_machine(self) -> bool:
        """A drain of ours, or a silence that has ended, is no sign that the machine stopped."""
        was_silent = (self.reason.then or self.reason.why) is Why.SILENT
        answers_again = was_silent and not self.has(Flag.NOT_RESPONDING)
        return self.is_down and not (answers_again or self.reason.why in OUR_DRAINS)

    @property
    def is_rebooting(self) -> bool:
        return not self.flags.isdisjoint(_REBOOTING)

    @property
    def is_booting(self) -> bool:
        # A request that crossed with a registration can stay for good on a node that is up.
        return Flag.POWERING_UP in self.flags or self.flags >= _ASKED_TO_BOOT

    @property
    def is_off(self) -> bool:
        """Powered down or on the way there, with no request to come back."""
        return not (self.flags.isdisjoint(_OFF) or self.is_booting)

    @property
    def has_jobs(self) -> bool:
        return self.base in ("ALLOCATED", "MIXED") or self.has(Flag.COMPLETING, Flag.SUSPENDED_JOB)

    @property
    def only_completes(self) -> bool:
        return self.is_up and self.has(Flag.COMPLETING) and not self.runs_jobs

    @property
    def runs_jobs(self) -> bool:
        return (self.base in ("ALLOCATED", "MIXED") or self.has(Flag.SUSPENDED_JOB)) and self.is_up

    @property
    def is_up(self) -> bool:
        """Slurm believes that a machine is there, and would run jobs on it."""
        return self.base != "DOWN" and self.flags.isdisjoint(_NOT_UP)

    @property
    def was_rejected(self) -> bool:
        """INVALID_REG ends with the next valid registration, but its drain and reason stay."""
        has_the_reason = self.is_drained and self.reason.text.startswith(REGISTRATION_REASONS)
        return has_the_reason or self.has(Flag.INVALID_REG)

    def has_booted_since(self, moment: float) -> bool:
        return self.booted > moment + BOOT_TIME_JITTER

    def without(self, flag: Flag) -> "Node":
        return self._replace(flags=self.flags - {flag})

    def takes_jobs(self, phase: Phase | None) -> bool:
        """Whether it is in service, or off and able to boot. `phase` is its machine's, if any."""
        is_barred = self.has(
            Flag.NOT_RESPONDING, Flag.COMPLETING, Flag.INVALID_REG, Flag.REBOOT_ISSUED
        )
        if is_barred or self.is_down_or_drained or not self.has_known_state:
            return False
        if self.is_up:
            return phase is Phase.RUNNING
        is_changing = self.has(Flag.POWERING_DOWN, Flag.POWER_DOWN) or self.has_jobs
        return phase is None and self.is_off and not is_changing
