"""What is wrong with a node or its machine, since when, and when a person is told."""

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import NamedTuple

from slurmsync.model.drain import Outlook, OutlookSource
from slurmsync.model.fleet import Fleet
from slurmsync.model.hold import NEVER
from slurmsync.model.machine import Machine, Mark, Phase
from slurmsync.model.node import Flag, Node
from slurmsync.model.settings import Cure
from slurmsync.model.timers import FirstSeen, first_seen


class Trouble(Enum):
    STOPPED = "its VM is stopped behind a node that is powered down or gone"
    DEAD = "it is stuck: its machine runs, but its slurmd is dead"
    BOOTING = "it is stuck booting"
    UNSCHEDULABLE = "it is stuck: its machine runs, but it can take no jobs"
    REPAIRING = "its machine is under repair"
    OUT = "it takes no jobs"  # For any other cause, so that none is missed.


class Health(NamedTuple):
    fleet: Fleet
    troubles: Mapping[str, FirstSeen]  # As passes have watched them.
    turning_over: frozenset[str]
    outlooks: Sequence[OutlookSource]  # Of the features that take nodes out on purpose.

    def trouble_with(self, name: str) -> Trouble | None:
        """None for a node that takes jobs, or is not ours."""
        if not self.fleet.is_managed(name):
            return None
        node, machine = self.fleet.pair(name)
        if trouble := self._known_trouble(name, node, machine):
            return trouble
        if node is None:
            return None
        if name in self.turning_over:
            node = node.without(Flag.COMPLETING)
        phase = machine.phase if machine and not self.fleet.is_parked(machine) else None
        return None if node.takes_jobs(phase) else Trouble.OUT

    def _known_trouble(
        self, name: str, node: Node | None, machine: Machine | None
    ) -> Trouble | None:
        if node and node.has(Flag.POWERING_UP):
            return None if self._is_queued(name, machine) else Trouble.BOOTING
        if machine is None or not machine.ours or (node and self.fleet.asks_for_repair(node)):
            return None
        if node is None or node.is_off:
            return self._behind_no_node(name, node, machine)
        return self._behind_a_node(node, machine)

    def _is_queued(self, name: str, machine: Machine | None) -> bool:
        nodeset = self.fleet.nodeset_of(name)
        return machine.mark is Mark.QUEUED if machine else bool(nodeset and nodeset.flex)

    def _behind_no_node(self, name: str, node: Node | None, machine: Machine) -> Trouble | None:
        is_given_up = node.has(Flag.POWERED_DOWN) if node else not self.fleet.place(name).defined
        is_halted = machine.phase in (Phase.STOPPED, Phase.SUSPENDED)
        is_leak = is_given_up and is_halted and not self.fleet.is_preserved(machine)
        return Trouble.STOPPED if is_leak else None

    def _behind_a_node(self, node: Node, machine: Machine) -> Trouble | None:
        if machine.phase is Phase.REPAIRING:
            return Trouble.REPAIRING
        if not machine.is_running or node.is_rebooting or node.is_drained_by_us:
            return None
        if _slurmd_is_dead(node, machine):
            return Trouble.DEAD
        is_out_and_idle = (node.is_down or node.is_drained) and not node.has_jobs
        return Trouble.UNSCHEDULABLE if is_out_and_idle and not self.fleet.rule_for(node) else None

    # Since when.

    def watch(self) -> dict[str, FirstSeen]:
        """The troubles to remember."""
        fleet = self.fleet
        out = fleet.where(lambda node, phase: not node.takes_jobs(phase))
        return {
            name: first_seen(self.troubles.get(name), self._key(name, trouble), fleet.now)
            for name in (*out, *fleet.without_node)
            if (trouble := self.trouble_with(name))
        }

    def since(self, name: str, trouble: Trouble) -> float:
        return first_seen(self.troubles.get(name), self._key(name, trouble), self.fleet.now).since

    def _key(self, name: str, trouble: Trouble) -> str:
        """When this changes, the trouble starts anew."""
        node, machine = self.fleet.pair(name)
        if trouble is Trouble.OUT and node:  # It outlasts our steps, until a slurmd has joined.
            return "CLOSED" if self._on_purpose(name, node) else f"OUT {node.slurmd_started}"
        if machine is None:
            return trouble.name
        # Trouble starts anew with each run of a VM, and a stuck boot with each step towards one.
        key = f"{trouble.name} {machine.id} {machine.started}"
        return f"{key} {machine.status}" if trouble is Trouble.BOOTING else key

    def overdue(self) -> list[str]:
        """Trouble that passes have watched for long enough, or whose age a timestamp may show."""
        fleet, patience = self.fleet, self.fleet.settings.soonest_stuck

        def changed_long_ago(vm: Machine) -> bool:
            changed = vm.started if vm.is_running else vm.stopped
            return bool(changed and changed <= fleet.cloud_now - patience)

        names = [name for name, row in self.troubles.items() if row.since <= fleet.now - patience]
        not_up = fleet.where(lambda node, phase: phase and not node.is_up)
        for name in (*not_up, *fleet.without_node):
            if name in self.troubles and changed_long_ago(fleet.machines[name]):
                names.append(name)
        return [name for name in names if name in fleet.nodes or name in fleet.machines]

    def leak_of(self, name: str) -> Trouble | None:
        """Trouble that costs money, and has lasted long enough to tell a person."""
        trouble = self.trouble_with(name)
        if (
            trouble is None
            or trouble in (Trouble.REPAIRING, Trouble.OUT)
            or self.fleet.hold_on(name)
        ):
            return None
        watched = self.fleet.now - self.since(name, trouble)
        lasted = max(watched, self._age_by_timestamps(name, trouble))
        return trouble if lasted >= self.fleet.settings_of(name).stuck_after else None

    def _age_by_timestamps(self, name: str, trouble: Trouble) -> float:
        """Where those show that it is old news, there is no need to watch it first."""
        node, machine = self.fleet.pair(name)
        if machine and machine.stopped and trouble is Trouble.STOPPED:
            return self.fleet.cloud_now - machine.stopped
        if machine and machine.started and node and node.is_down and trouble is Trouble.DEAD:
            return self.fleet.cloud_now - machine.started
        return 0

    # Until when.

    def outlook_of(self, name: str) -> Outlook | None:
        """None for a node that takes jobs, or is not ours."""
        node, trouble = self.fleet.nodes.get(name), self.trouble_with(name)
        if node is None or trouble is None:
            return None
        rule = self.fleet.rule_for(node)
        if rule and rule.action is Cure.REPORT:
            return Outlook(0)
        if outlook := self._on_purpose(name, node):
            return outlook
        if trouble is Trouble.OUT and node.has(Flag.POWERING_UP):
            return Outlook(NEVER, "it waits for capacity, until its partition's ResumeTimeout")
        since = min(self.since(name, trouble), self._out_since_by_timestamps(name, node))
        deadline = since + self.fleet.settings_of(name).stuck_after
        return Outlook(deadline, "if it is still out, it is reported")

    def _on_purpose(self, name: str, node: Node) -> Outlook | None:
        return next(filter(None, (source(name, node) for source in self.outlooks)), None)

    def _out_since_by_timestamps(self, name: str, node: Node) -> float:
        fleet, machine = self.fleet, self.fleet.machines.get(name)
        if fleet.drained_by_person(node) and node.reason_time:
            return node.reason_time
        if machine and machine.stopped and machine.is_stopped and node.is_down:
            return max(machine.stopped + fleet.now - fleet.cloud_now, node.reason_time)
        return NEVER


def _slurmd_is_dead(node: Node, machine: Machine) -> bool:
    return node.has(Flag.NOT_RESPONDING) or (node.is_down and not node.has_joined(machine))


def outlook_behind_jobs(fleet: Fleet, name: str, node: Node) -> Outlook | None:
    """For a drain that asks for a step, on a node that is well and still runs jobs."""
    machine = fleet.machines.get(name)
    is_well = machine and machine.is_running and not node.has(Flag.NOT_RESPONDING, Flag.COMPLETING)
    if not (node.is_drained and node.runs_jobs and is_well):
        return None
    asks_slurm = node.is_rebooting or node.has(Flag.POWER_DOWN)
    asks_us = fleet.asks_for_repair(node) or fleet.is_being_replaced(name) or fleet.rule_for(node)
    says = "what its drain asks for is done once its jobs have ended"
    return Outlook(NEVER, says) if asks_slurm or asks_us else None
