"""From verdicts to steps, including the steps that have to wait."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from slurmsync.core import recovery
from slurmsync.core.classify import Verdict, classify
from slurmsync.core.model import OUR_REASON, Node, NodeStatus
from slurmsync.core.situation import Situation
from slurmsync.core.steps import MACHINE_ACTIONS, Action, Risk, Step
from slurmsync.core.words import duration

_NODE_ACTIONS = {
    NodeStatus.preempted: Action.DOWN,
    NodeStatus.terminated: Action.DOWN,
    NodeStatus.unbacked: Action.DOWN,
    NodeStatus.power_down: Action.POWER_DOWN,
    NodeStatus.restore: Action.RESUME,
    NodeStatus.resume: Action.POWER_UP,
}
_RISKS = {NodeStatus.orphan: Risk.DELETE, NodeStatus.unbacked: Risk.ABSENCE}


def classify_all(names: Iterable[str], situation: Situation) -> dict[str, Verdict]:
    return {name: classify(name, situation) for name in names}


def plan(verdicts: Mapping[str, Verdict], situation: Situation) -> list[Step]:
    steps, machines_taken = [], set()
    for name in sorted(
        name for name in verdicts if verdicts[name].status is not NodeStatus.unchanged
    ):
        for step in _steps(name, verdicts[name], situation):
            if step.action in MACHINE_ACTIONS and step.machine:
                if step.machine.name in machines_taken:  # One TPU may back many nodes.
                    continue
                machines_taken.add(step.machine.name)
            steps.append(_put_off(step, situation))
    return steps


def _steps(name: str, verdict: Verdict, situation: Situation) -> Iterator[Step]:
    node, machine = situation.snapshot.nodes.get(name), situation.snapshot.machines.get(name)
    status, why = verdict
    step = partial(
        Step,
        name=name,
        topic=status.value,
        why=why,
        node=node,
        machine=machine,
        risk=_RISKS.get(status),
    )
    if node and (action := _NODE_ACTIONS.get(status)):
        if action is not Action.DOWN:
            yield step(action)
        elif not node.is_down:
            yield step(action, reason=_down_reason(node, why))
    if machine and status is NodeStatus.orphan:
        yield step(recovery.how_to_remove(machine, situation))
    # DOWN sets off a pending power-down or reboot, and then the machine is Slurm's to handle.
    if (
        machine
        and node
        and status is NodeStatus.preempted
        and not node.has("POWER_DOWN", "REBOOT_REQUESTED", "REBOOT_ISSUED")
    ):
        yield step(recovery.how_to_recover(machine, situation))


def _down_reason(node: Node, why: str) -> str:
    # `down` overwrites the reason, and a drain that then looked like ours would be cleared.
    if node.is_drained or node.is_rebooting:
        return node.reason or "no reason given"
    return OUR_REASON + why


def _put_off(step: Step, situation: Situation) -> Step:
    machine = step.machine
    if step.action is Action.POWER_DOWN and situation.unsuspendable is None:
        return step.wait("SuspendExcStates could not be read")
    if step.action not in MACHINE_ACTIONS or machine is None:
        return step
    earlier = situation.memory.operations.get(machine.name)
    if earlier and earlier.target_id == machine.id:
        return step.wait(f"an earlier {earlier.action.value} is still in progress")
    retry = recovery.retry_of(machine, situation)
    if retry and retry.action is step.action and situation.now < recovery.retry_at(retry):
        return step.wait(f"the last try met {retry.fault.value}", recovery.retry_at(retry))
    if not machine.id:
        return step.wait(f"the {machine.noun} was listed without an id")
    if step.topic == NodeStatus.orphan.value:
        grace = situation.settings.orphan_grace
        if machine.started is None:
            return step.wait(f"the {machine.noun}'s age is unknown")
        if situation.now < machine.started + grace:
            return step.wait(
                f"the {machine.noun} is under {duration(grace)} old", machine.started + grace
            )
    return step
