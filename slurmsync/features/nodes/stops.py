"""Why a machine stopped. The instance does not say, but Compute's operations do."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from slurmsync.features.nodes.state import Loss, StopsReading, Unread
from slurmsync.gate.second_look import rests_on_its_machine
from slurmsync.model.action import Action
from slurmsync.model.counters import sample
from slurmsync.model.fleet import Fleet
from slurmsync.model.machine import Event, Machine, Phase, StopCause
from slurmsync.model.node import Node
from slurmsync.model.step import Step

RUN_IS_OVER = (Phase.STOPPING, Phase.STOPPED, Phase.SUSPENDED)
MOST_QUESTIONS = 50  # About single machines, in one pass.

DELETES = {
    StopCause.PREEMPTION: "preemption deleted its Spot VM",
    StopCause.RUN_LIMIT: "its VM was deleted at its run limit",
}


_STORIES = {
    StopCause.PREEMPTION: "Spot {noun} was preempted",
    StopCause.HOST: "{noun} was stopped by a host error or maintenance",
    StopCause.GUEST: "{noun} was shut down from inside",
    StopCause.RUN_LIMIT: "{noun} was stopped at its run limit",
    StopCause.PERSON: "{noun} was {verb} by {user}",
    StopCause.UNKNOWN: "{noun} is {phase}, for an unknown cause,",
}


def ended_run(name: str, fleet: Fleet) -> str:
    """A key for this machine's last run if that has ended, or else ""."""
    node, machine = fleet.pair(name)
    if machine:
        return f"{machine.id} {machine.started}" if _has_stopped(machine, node) else ""
    if node is None or not fleet.is_managed_vm(name):
        return ""
    if node.is_up:
        return f"gone {node.slurmd_started}"
    return f"gone at boot {node.reason_time}" if node.has_timed_out else ""


def _has_stopped(vm: Machine, node: Node | None) -> bool:
    if vm.phase not in RUN_IS_OVER or vm.is_tpu or not vm.ours:
        return False
    is_being_deleted = vm.phase is Phase.STOPPING and (node is None or node.is_off)
    return not is_being_deleted


class Stops(NamedTuple):
    """What is known of why machines have stopped."""

    fleet: Fleet
    losses: Mapping[str, Loss]

    def loss_of(self, name: str) -> Loss | None:
        loss = self.losses.get(name)
        return loss if loss and loss.run == ended_run(name, self.fleet) else None

    def cause_of(self, name: str) -> StopCause:
        loss = self.loss_of(name)
        if loss and loss.cause is not StopCause.UNKNOWN:
            return loss.cause
        vm = self.fleet.machines.get(name)
        is_stopped_spot_vm = vm and vm.spot and vm.phase in (Phase.STOPPING, Phase.STOPPED)
        return StopCause.PREEMPTION if is_stopped_spot_vm else StopCause.UNKNOWN

    def is_explained(self, name: str) -> bool:
        """Whether the operations have been read, so that a person's stop would be known."""
        machine = self.fleet.machines.get(name)
        if machine and machine.is_tpu:
            return True
        loss = self.loss_of(name)
        return loss is not None and not loss.unread

    def story(self, name: str, cause: StopCause) -> str:
        """Such as "its Spot VM was preempted in us-central1-a"."""
        machine, loss = self.fleet.machines[name], self.losses.get(name)
        told = _STORIES[cause].format(
            noun=machine.noun,
            phase=machine.phase.value,
            verb="suspended" if machine.phase is Phase.SUSPENDED else "stopped",
            user=loss and loss.user,
        )
        return f"its {told} in {machine.zone}"

    def is_sure(self, step: Step) -> bool:
        """Whether this is a DOWN for a VM that stopped after its slurmd last started.

        No lag in the listing can make that untrue, so a mass preemption costs no extra reads.
        """
        node = step.node
        if step.action is not Action.DOWN or node is None or node.is_booting:
            return False
        ended = self._ended_at(step.name, step.machine)
        return bool(node.slurmd_started and ended and node.slurmd_started < ended)

    def _ended_at(self, name: str, machine: Machine | None) -> float | None:
        loss = self.loss_of(name)
        if loss and loss.cause in DELETES:
            return loss.happened
        return machine.stopped if machine and machine.is_stopped else None

    def must_be_read_again(self, step: Step, just_read: StopsReading) -> bool:
        """Whether the second look at this step includes its machine."""
        if rests_on_its_machine(step):
            return not self.is_sure(step)
        if step.action is not Action.START or step.machine is None or step.machine.is_tpu:
            return False
        # Since an earlier pass read its cause, it may have started and been stopped by a person.
        is_a_wave = len(self.losses) > MOST_QUESTIONS  # Its starts need all of the quota.
        return step.name not in just_read.stops and not is_a_wave


def learn_losses(stops: Stops, read: StopsReading, in_flight: Collection[str]) -> dict[str, Loss]:
    """The losses to remember: what the events say, less those that are over."""
    losses = {
        name: loss
        for name, loss in stops.losses.items()
        # While a start is tried the VM is STAGING, and it may fall back with the same cause.
        if stops.loss_of(name) or name in in_flight or not stops.fleet.would_see(name)
    }
    for name, unread in read.unread_stops.items():
        losses[name] = _unexplained(name, unread, stops)
    for name, events in read.stops.items():
        losses[name] = _explained(name, events, stops)
    for name in read.groups.keys() & losses.keys():
        losses[name] = losses[name]._replace(group=read.groups[name])
    return losses


def _unexplained(name: str, unread: Unread, stops: Stops) -> Loss:
    fleet = stops.fleet
    loss = stops.loss_of(name) or Loss(ended_run(name, fleet), fleet.now, unread=True)
    if unread.refused and loss.unread and not loss.refused:
        loss = loss._replace(refused=fleet.now)
    return loss._replace(after=unread.after)


def _explained(name: str, events: Sequence[Event], stops: Stops) -> Loss:
    loss = Loss(ended_run(name, stops.fleet), stops.fleet.now)
    if earlier := stops.loss_of(name):
        loss = loss._replace(noticed=earlier.noticed, group=earlier.group)
    event = max(_of_the_last_run(events, *stops.fleet.pair(name)), key=_weight, default=None)
    if event is None:
        return loss
    return loss._replace(cause=event.cause, happened=event.at, user=event.user, zone=event.zone)


def _of_the_last_run(events: Sequence[Event], node: Node | None, vm: Machine | None) -> list[Event]:
    if vm:
        return [e for e in events if e.target_id == vm.id and e.at >= (vm.started or 0)]
    # The VM's id went with it, so its name must do.
    began = (node.slurmd_started or 0) if node else 0
    return [e for e in events if e.cause in DELETES and e.at >= began]


def _weight(event: Event) -> tuple[bool, bool, float]:
    """Any stop also shuts the guest down, so that is the weakest. A person's is the strongest."""
    return event.cause is StopCause.PERSON, event.cause is not StopCause.GUEST, event.at


def count_preemptions(before: Stops, losses: Mapping[str, Loss]) -> list[tuple[str, float]]:
    new = Counter[str]()
    for name, loss in losses.items():
        is_new = name not in before.losses or before.losses[name].happened != loss.happened
        if loss.cause is StopCause.PREEMPTION and is_new and before.fleet.nodeset_of(name):
            nodeset = before.fleet.nodeset_name_of(name)
            new[sample("preemptions_total", nodeset=nodeset, zone=loss.zone)] += 1
    return list(new.items())
