"""Which machines are read a second time before a step, and which steps survive that look."""

from collections.abc import Iterable
from typing import NamedTuple

from slurmsync.gate.actions import NEEDS, Look
from slurmsync.gate.guards import refusal
from slurmsync.model.action import MACHINE_ACTIONS, Action, Topic
from slurmsync.model.cluster import Kind
from slurmsync.model.fleet import Fleet
from slurmsync.model.grouping import group
from slurmsync.model.machine import nodes_sharing
from slurmsync.model.step import Step

_MOST_READS = 400


class Questions(NamedTuple):
    """For each name that could come to harm, the zones in which to look for its machine."""

    vms: dict[str, list[str]]
    tpus: dict[str, list[str]]
    going: set[str]  # Of those, the ones to be removed: their metadata says whose they are.
    listed: dict[str, list[str]]  # Absent VMs beyond the most that are read one by one.


def rests_on_its_machine(step: Step) -> bool:
    look = NEEDS[step.action].look
    return look is Look.BOTH or (look is Look.KNOWN_MACHINE and step.machine is not None)


def questions_for(steps: Iterable[Step], fleet: Fleet) -> Questions:
    ask = Questions({}, {}, set(), {})
    reads = 0
    # A listing that lags lacks the newest VMs, so those are the ones to read directly.
    for step in sorted(steps, key=lambda step: -(_slurmd_start(step) or 0)):
        nodeset, machine = fleet.nodeset_of(step.name), step.machine
        if machine and machine.is_tpu:
            ask.tpus.update({worker: [machine.zone] for worker in machine.workers})
        elif machine:
            ask.vms[step.name] = [machine.zone]
        elif nodeset and nodeset.kind is Kind.TPU:
            ask.tpus[step.name] = list(nodeset.zones)
        else:
            zones = fleet.zones_of(nodeset)
            reads += len(zones)
            absent = ask.vms if reads <= _MOST_READS else ask.listed
            absent[step.name] = zones
        if machine and NEEDS[step.action].final:
            ask.going.add(step.name)
    return ask


def is_as_judged(step: Step, fresh: Fleet) -> bool:
    """Whether the rules would be given just what they gave this step for. A TPU has more nodes."""
    node, machine = fresh.pair(step.name)
    if not (node and step.node) or (machine and machine.is_tpu) or step.name in fresh.unclear:
        return False
    # Our own DOWN, once it is read back, has a time on its reason.
    return machine == step.machine and node == step.node._replace(reason_time=node.reason_time)


class Replanned:
    """The steps that the rules give on a fresh reading."""

    def __init__(self, steps: Iterable[Step], fresh: Fleet) -> None:
        self._fresh = fresh
        ready = (step for step in steps if not (step.waiting or refusal(step, fresh)))
        self._plans = group(ready, lambda step: step.name)
        self._not_down_yet = {
            name for name, plan in self._plans.items() if plan[0].action is Action.DOWN
        }

    def confirm(self, step: Step) -> list[Step]:
        """The step as it now stands, if it does."""
        sharing = nodes_sharing(step.name, step.machine) if step.action in MACHINE_ACTIONS else ()
        if not self._not_down_yet.isdisjoint(sharing):
            return []
        if step.judged:
            plan = self._plans.get(step.name, ())
            return [each for each in plan if _identity(each) == _identity(step)]
        return [self._with_fresh_node(step)] if self._still_fits(step) else []

    def _still_fits(self, step: Step) -> bool:
        """For a duty's own step, which no rule can give again. Another's drain stays as it is."""
        node = self._fresh.nodes.get(step.name)
        if node is None or refusal(step, self._fresh):
            return False
        return node.is_drained_by_us if step.action is Action.UNDRAIN else not node.is_drained

    def _with_fresh_node(self, step: Step) -> Step:
        return step._replace(node=self._fresh.nodes[step.name])


def _slurmd_start(step: Step) -> float | None:
    return step.node.slurmd_started if step.node else None


def _identity(step: Step) -> tuple[Action, Topic, str | None, float | None]:
    # A slurmd that started between the looks shows a machine that the cloud's answer predates.
    return step.action, step.topic, step.machine.id if step.machine else None, _slurmd_start(step)
