"""What to do about a machine that has stopped or is unwanted, given what has been tried."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from slurmsync.features.nodes.state import NodesState
from slurmsync.features.nodes.stops import Stops
from slurmsync.gate.back_off import retry_of
from slurmsync.gate.guards import would_refuse
from slurmsync.gate.requests import in_turn
from slurmsync.model.action import Action, Topic, Wait
from slurmsync.model.error import SHORTAGES
from slurmsync.model.fleet import Fleet
from slurmsync.model.machine import Machine, StopCause
from slurmsync.model.node import Flag
from slurmsync.model.request import Requests
from slurmsync.model.step import Step
from slurmsync.model.timers import Past, RepeatLimit
from slurmsync.model.words import duration

# A node that these topics bring back again and again is left alone for a while.
COMEBACK_TOPICS = (Topic.TERMINATED, Topic.LEAK)
COMEBACK_LIMIT = RepeatLimit(times=3, within=3600)
_RESTARTS_IN_PLACE = 2
_PATIENCE_WITHOUT_CAUSE = 600


class Restarts(NamedTuple):
    fleet: Fleet
    stops: Stops
    requests: Requests
    comebacks: Mapping[str, tuple[Past, ...]]

    def how_to_remove(self, machine: Machine) -> Action:
        is_kept = self.fleet.is_preserved(machine) and not self._has_given_up(machine, 1)
        return Action.STOP if is_kept else Action.DELETE

    def how_to_recover(self, name: str) -> Action | None:
        machine = self.fleet.machines[name]
        if not self._is_ours_to_recover(name):
            return None
        if machine.is_tpu and not self.fleet.is_parked(machine):
            return Action.DELETE
        if self.is_past_its_time(machine):
            return None
        if not self._needs_a_new_machine(name):
            return Action.START
        is_kept = would_refuse(Action.DELETE, name, Topic.TERMINATED, self.fleet)
        return Action.START if is_kept else Action.DELETE

    def is_past_its_time(self, machine: Machine) -> bool:
        """Google refuses every start until somebody changes the VM's terminationTime."""
        return machine.terminates is not None and machine.terminates <= self.fleet.cloud_now

    def _is_ours_to_recover(self, name: str) -> bool:
        node, machine = self.fleet.nodes[name], self.fleet.machines[name]
        if not machine.is_stopped or self.fleet.settings_of(name).recovery == "leave":
            return False
        if self.stops.cause_of(name) in (StopCause.PERSON, StopCause.UNKNOWN):
            return False
        # DOWN sets off a pending power-down or reboot, and then the machine is Slurm's to handle.
        return not (node.has(Flag.POWER_DOWN) or node.is_rebooting)

    def _needs_a_new_machine(self, name: str) -> bool:
        machine = self.fleet.machines[name]
        return (
            self.fleet.settings_of(name).recovery == "recreate"
            or self._has_given_up(machine, 1 if machine.is_tpu else _RESTARTS_IN_PLACE)
            or self._is_group_member(name)
        )

    def _is_group_member(self, name: str) -> bool:
        """The config is believed only while the VM's own metadata cannot be read."""
        loss = self.stops.loss_of(name)
        if loss and loss.group is not None:
            return bool(loss.group)
        nodeset = self.fleet.nodeset_of(name)
        return nodeset is not None and nodeset.in_group

    def _has_given_up(self, machine: Machine, refusals: int) -> bool:
        retry = retry_of(machine, self.requests.retries)
        if retry is None:
            return False
        if retry.action is Action.DELETE:
            return True
        if machine.spot or machine.is_tpu or machine.id in self.fleet.claims.marked_vms:
            return retry.refusals >= refusals
        # Giving up any other VM ends no shortage, and loses its disk.
        return retry.fault not in SHORTAGES and retry.refusals - retry.shortages >= refusals

    def when_due(self, step: Step, machine: Machine) -> Step:
        """The step on this machine, put off if it is too early. The first cause is told."""
        if why := self._why_not_ready(step, machine):
            return step.wait(Wait.NOT_READY, why)
        if any(map(self.fleet.hold_on, machine.workers)):
            return step.wait(Wait.HELD, "another node of its TPU is held")
        step = in_turn(step, self.requests, self.fleet.now)
        if step.topic is Topic.ORPHAN:
            return self._after_the_orphans_grace(step, machine)
        if step.topic is Topic.PREEMPTED:
            return self._once_its_cause_is_known(step)
        if step.topic in COMEBACK_TOPICS:
            return self._after_googles_own_restart(self._unless_left_alone(step), machine)
        return step

    def _why_not_ready(self, step: Step, machine: Machine) -> str:
        if not machine.id:
            return f"the {machine.noun} was listed without an id"
        if machine.is_in_maintenance and step.topic is Topic.TERMINATED:
            return "its host's maintenance is under way"
        if step.action is Action.DELETE and machine.name in self.fleet.seen.holds.protected:
            return "slurmsync must first lift its deletion protection"
        return ""

    def _after_the_orphans_grace(self, step: Step, machine: Machine) -> Step:
        if machine.started is None:
            return step.wait(Wait.NOT_READY, f"the {machine.noun}'s age is unknown")
        grace = self.fleet.settings_of(step.name).orphan_grace
        until = machine.started + grace
        if self.fleet.cloud_now >= until:
            return step
        return step.wait(Wait.GRACE, f"the {machine.noun} is under {duration(grace)} old", until)

    def _once_its_cause_is_known(self, step: Step) -> Step:
        """A person may have stopped it. But operations that stay unreadable must not strand it."""
        if self.stops.is_explained(step.name):
            return step
        loss = self.stops.loss_of(step.name)
        until = loss.refused + _PATIENCE_WITHOUT_CAUSE if loss and loss.refused else None
        if until is not None and self.fleet.now >= until:
            return step
        return step.wait(Wait.GRACE, "slurmsync could not read why its VM stopped", until)

    def _unless_left_alone(self, step: Step) -> Step:
        times = self.comebacks.get(step.name, ())
        if not COMEBACK_LIMIT.is_reached(times):
            return step
        until = times[-1] + COMEBACK_LIMIT.within
        why = "slurmsync has brought it back three times within an hour"
        return step.wait(Wait.LEFT_ALONE, why, until) if self.fleet.now < until else step

    def _after_googles_own_restart(self, step: Step, machine: Machine) -> Step:
        """A start of ours does no harm, but a delete gives up capacity that may not come back."""
        gives_it_up = step.action is Action.DELETE and step.topic is Topic.TERMINATED
        if not (gives_it_up and machine.restarts_itself):
            return step
        until = (machine.stopped or 0) + self.fleet.settings_of(step.name).stuck_after
        if self.stops.cause_of(step.name) is StopCause.HOST and self.fleet.cloud_now < until:
            return step.wait(Wait.GRACE, "Google may yet restart it", until)
        return step


def end_being_left_alone(
    state: NodesState, is_chosen: Callable[[str], bool]
) -> tuple[NodesState, list[str]]:
    chosen = {name: times for name, times in state.comebacks.items() if is_chosen(name)}
    others = {name: times for name, times in state.comebacks.items() if name not in chosen}
    left_alone = [name for name, times in chosen.items() if len(times) >= COMEBACK_LIMIT.times]
    return state._replace(comebacks=others), left_alone
