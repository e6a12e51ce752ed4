"""The one classifier of a node's health. Outages, remedies, `status`, waste and rolls ask it."""

from typing import NamedTuple

from slurmsync.features.health.state import HealthReading, HealthState, Test, Trouble
from slurmsync.features.nodes.stops import Stops
from slurmsync.model.drain import is_drained_as
from slurmsync.model.fleet import Fleet
from slurmsync.model.hold import ALL
from slurmsync.model.job import ReservationsReading
from slurmsync.model.machine import Machine, Mark, Phase, StopCause
from slurmsync.model.node import Flag, Node
from slurmsync.model.orders import CHECKS
from slurmsync.model.reason import Why
from slurmsync.model.settings import ASKED_OF_SLURM, Cure


class Traits(NamedTuple):
    column: str  # Of `status`, unless the node is being brought back.
    waste: str = ""  # What its VM's hours count as, if that runs and has no job.
    is_passing: bool = False  # It is an outage only if it lasts.
    is_planned: bool = False  # It is an outage only once the node's jobs have ended.
    is_offence: bool = False  # It counts against the node and its host.


TRAITS = {
    Trouble.PREEMPTED: Traits("out"),
    Trouble.RUN_LIMIT: Traits("out"),
    Trouble.VM_STOPPED: Traits("out", is_offence=True),
    Trouble.NO_VM: Traits("out", is_offence=True),
    Trouble.REPAIRING: Traits("out", is_offence=True),
    Trouble.REBOOTED: Traits("up", is_offence=True),
    Trouble.FAILED_BOOT: Traits("out"),
    Trouble.DEAD: Traits("stuck", "down", is_offence=True),
    Trouble.FAULT: Traits("out", "drained", is_offence=True),
    Trouble.LEFT_DOWN: Traits("out", "down", is_offence=True),
    Trouble.NOTICE: Traits("out", "drained", is_offence=True),
    Trouble.HOST_REPAIR: Traits("out", "drained", is_offence=True),
    Trouble.PERSON: Traits("out", "drained", is_offence=True),
    Trouble.BARRED: Traits("out", "barred"),
    Trouble.HELD: Traits("held", "held", is_planned=True),
    Trouble.RESTING: Traits("resting", is_planned=True),
    Trouble.PLANNED: Traits("out", "drained", is_planned=True),
    Trouble.RESERVED: Traits("out", "barred", is_planned=True),
    Trouble.SILENT: Traits("out", "down", is_passing=True),
    Trouble.COMPLETING: Traits("up", "hung epilog", is_passing=True),
    Trouble.POWERING_DOWN: Traits("off", is_passing=True),
    Trouble.ORPHAN: Traits("recovering", "orphan", is_passing=True),
    Trouble.RETURNING: Traits("booting", "down", is_passing=True),
    Trouble.QUEUED: Traits("booting", is_passing=True),
    Trouble.BOOTING: Traits("booting", "stuck boot", is_passing=True),
    Trouble.TESTING: Traits("recovering", is_passing=True),
    Trouble.OUT: Traits("out", is_passing=True),
    Trouble.STOPPED: Traits("out", is_passing=True),
}
USUALLY_BRIEF = (Trouble.BOOTING, Trouble.COMPLETING)  # They are stuck if they last.
_OF_STOPS = {
    StopCause.PREEMPTION: Trouble.PREEMPTED,
    StopCause.RUN_LIMIT: Trouble.RUN_LIMIT,
    StopCause.PERSON: Trouble.PERSON,
}
_OF_OUR_DRAINS = {Why.RESTING: Trouble.RESTING, Why.FAULT_NOTICE: Trouble.RETURNING}


class Classifier:
    def __init__(
        self,
        stops: Stops,
        state: HealthState,
        reading: HealthReading,
        reserved: ReservationsReading,
    ) -> None:
        self.fleet = stops.fleet
        self.stops = stops
        self.state = state
        self.reading = reading
        self.reservations = reserved.reservations

    def suspects(self) -> set[str]:
        """All the names that may have a trouble."""
        fleet = self.fleet
        out = fleet.where(lambda n, phase: n.has(Flag.MAINTENANCE) or not n.takes_jobs(phase))
        announced = (name for name, machine in fleet.machines.items() if machine.fault)
        held = fleet.nodes if ALL in fleet.holds else fleet.holds.keys() & fleet.nodes.keys()
        known = (*self.state.outages, *self.reading.closed_partitions)
        return {*out, *announced, *held, *known, *fleet.without_node}

    def trouble_of(self, name: str) -> Trouble | None:
        """None for a node that takes jobs, or is off and able to. The first match wins."""
        node, machine = self.fleet.pair(name)
        if self.fleet.hold_on(name):
            return Trouble.HELD
        if node is None or node.is_off:
            return self._behind_no_node(name, node, machine) or self._while_off(node, machine)
        if node.is_booting:
            return self._while_booting(name, node, machine)
        if self.fleet.asks_for_repair(node) and not self.fleet.rule_for(node):
            return Trouble.HOST_REPAIR
        return self._of_its_machine(name, machine) or self._in_slurm(name, node, machine)

    def has_failed_our_test(self, name: str, node: Node) -> bool:
        has_failed = node.is_drained and node.reason.why is Why.FAILED_CHECK
        return has_failed and name in self.state.healing

    # A node that is off, or booting.

    def _behind_no_node(
        self, name: str, node: Node | None, machine: Machine | None
    ) -> Trouble | None:
        is_given_up = node.has(Flag.POWERED_DOWN) if node else not self.fleet.place(name).defined
        if not (is_given_up and machine and machine.ours):
            return None
        if machine.is_running:
            return Trouble.ORPHAN
        is_halted = machine.phase in (Phase.STOPPED, Phase.SUSPENDED)
        return Trouble.STOPPED if is_halted and not self.fleet.is_preserved(machine) else None

    def _while_off(self, node: Node | None, machine: Machine | None) -> Trouble | None:
        if node is None:
            return None
        if node.has_timed_out or node.refusal:
            return Trouble.FAILED_BOOT
        if node.is_drained:
            return Trouble.PERSON if self._is_a_persons(node) else self._of_its_drain(node)
        if node.has(Flag.POWERING_DOWN):
            return Trouble.FAULT if self._was_drained_by_slurm(node) else Trouble.POWERING_DOWN
        if node.has_jobs:
            return Trouble.RETURNING
        phase = machine.phase if machine and not self.fleet.is_parked(machine) else None
        return None if node.takes_jobs(phase) else Trouble.OUT

    def _was_drained_by_slurm(self, node: Node) -> bool:
        """In an exclusive partition the power-down clears the drain, and leaves only its reason."""
        is_about_this_vm = node.reason_time >= (node.slurmd_started or 0)
        return is_about_this_vm and self._is_slurms_fault(node)

    def _is_slurms_fault(self, node: Node) -> bool:
        return self.fleet.drained_by_slurm(node) and not node.reason.text.startswith(ASKED_OF_SLURM)

    def _while_booting(self, name: str, node: Node, machine: Machine | None) -> Trouble:
        if machine is None and (node.refusal or node.is_down_by_us):
            return Trouble.FAILED_BOOT
        if not node.has(Flag.POWERING_UP):
            return Trouble.RETURNING
        return Trouble.QUEUED if is_queued(name, self.fleet) else Trouble.BOOTING

    # A node that Slurm believes to have a machine.

    def _of_its_machine(self, name: str, machine: Machine | None) -> Trouble | None:
        if machine is None:
            is_gone = self.fleet.is_managed(name) and self.fleet.would_see(name)
            return _OF_STOPS.get(self.stops.cause_of(name), Trouble.NO_VM) if is_gone else None
        if machine.is_running or machine.mark is Mark.PENDING_STOP:
            return None
        if machine.phase is Phase.REPAIRING:
            return Trouble.REPAIRING
        if machine.phase is Phase.STARTING:
            return Trouble.RETURNING
        return _OF_STOPS.get(self.stops.cause_of(name), Trouble.VM_STOPPED)

    def _in_slurm(self, name: str, node: Node, machine: Machine | None) -> Trouble | None:
        if self._is_a_persons(node) and not self.has_failed_our_test(name, node):
            return Trouble.PERSON
        if node.has(Flag.REBOOT_ISSUED):
            return Trouble.PLANNED
        rule = self.fleet.rule_for(node)
        if rule and rule.action is not Cure.REBOOT:
            return Trouble.FAULT
        if machine and machine.fault:
            return Trouble.NOTICE
        if node.is_down and machine and (trouble := self._of_its_slurmd(name, node, machine)):
            return trouble
        return self._of_its_drain(node) if node.is_drained else self._if_open(name, node, machine)

    def has_persons_drain(self, node: Node) -> bool:
        return node.is_drained and not node.reason.is_ours and self._is_a_persons(node)

    def _is_a_persons(self, node: Node) -> bool:
        """A drain that a rule acts on is none."""
        watch = self.state.outages.get(node.name.partition(".")[0])
        if watch and watch.has_persons_drain and node.was_rejected:
            return True  # Slurm writes why it rejects a slurmd over anybody's reason.
        rule = self.fleet.rule_for(node)
        return self.fleet.taken_out_by_person(node) and (rule is None or rule.action is Cure.REPORT)

    def _of_its_slurmd(self, name: str, node: Node, machine: Machine) -> Trouble | None:
        """Of a node that is DOWN."""
        if not node.has_joined(machine):
            boot_ends = (machine.started or 0) + self.fleet.settings_of(name).stuck_after
            return Trouble.RETURNING if self.fleet.cloud_now < boot_ends else Trouble.DEAD
        return Trouble.DEAD if is_silent(node) else None

    def _of_its_drain(self, node: Node) -> Trouble:
        if is_drained_as(node, Why.REPLACING) and node.only_completes:
            return Trouble.COMPLETING
        if node.is_drained_by_us:
            return _OF_OUR_DRAINS.get(node.reason.why, Trouble.PLANNED)
        if not node.reason.text.startswith(ASKED_OF_SLURM):
            return Trouble.FAULT
        is_pending = node.is_rebooting or node.has(Flag.POWER_DOWN) or node.is_off
        return Trouble.PLANNED if is_pending else Trouble.LEFT_DOWN

    def _if_open(self, name: str, node: Node, machine: Machine | None) -> Trouble | None:
        if node.is_down:
            return Trouble.RETURNING if node.is_down_by_us else Trouble.LEFT_DOWN
        if node.has(Flag.NOT_RESPONDING):
            return Trouble.SILENT
        if node.has(Flag.INVALID_REG) or not node.has_known_state:
            return Trouble.OUT
        if node.has(Flag.COMPLETING) and name not in self.reading.turning_over:
            return Trouble.COMPLETING
        if machine and machine.mark is Mark.PENDING_STOP:
            return Trouble.PLANNED
        return self._if_barred(name, node)

    def _if_barred(self, name: str, node: Node) -> Trouble | None:
        if self.is_under_test(name):
            return Trouble.TESTING
        if node.has_jobs:
            return None
        if self.fleet.is_worked_on(name) or name in self.reading.closed_partitions:
            return Trouble.BARRED
        return Trouble.RESERVED if node.has(Flag.MAINTENANCE) else None

    def is_under_test(self, name: str) -> bool:
        if self.reservations is not None:
            return name + CHECKS in self.reservations
        return name in self.state.healing and self.state.healing[name].test is Test.RESERVED


def is_silent(node: Node) -> bool:
    """Before 26.05, a node whose reboot has timed out is not marked as NOT_RESPONDING."""
    reason = node.reason
    has_timed_out = node.is_down and (reason.then or reason.why) is Why.NO_RETURN
    is_not_back = (node.slurmd_started or 0) < node.reason_time
    return node.has(Flag.NOT_RESPONDING) or (has_timed_out and is_not_back)


def is_queued(name: str, fleet: Fleet) -> bool:
    """Of a node that boots: whether it waits for Flex-start capacity."""
    machine, nodeset = fleet.machines.get(name), fleet.nodeset_of(name)
    return machine.mark is Mark.QUEUED if machine else bool(nodeset and nodeset.flex)
