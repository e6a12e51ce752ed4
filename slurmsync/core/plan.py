"""From verdicts to steps, including the steps that have to wait."""

from collections.abc import Iterable, Iterator, Mapping

from slurmsync.core.classify import Verdict, classify
from slurmsync.core.model import OUR_REASON, Node, NodeStatus
from slurmsync.core.situation import Situation
from slurmsync.core.steps import MACHINE_ACTIONS, Action, Risk, Step
from slurmsync.core.words import duration

_ACTIONS = {
    NodeStatus.orphan: (Action.DELETE,),
    NodeStatus.preempted: (Action.DOWN, Action.START),
    NodeStatus.terminated: (Action.DOWN,),
    NodeStatus.unbacked: (Action.DOWN,),
    NodeStatus.power_down: (Action.POWER_DOWN,),
    NodeStatus.restore: (Action.RESUME,),
    NodeStatus.resume: (Action.POWER_UP,),
}
_RISKS = {NodeStatus.orphan: Risk.DELETE, NodeStatus.unbacked: Risk.ABSENCE}


def classify_all(names: Iterable[str], situation: Situation) -> dict[str, Verdict]:
    return {name: classify(name, situation) for name in names}


def plan(verdicts: Mapping[str, Verdict], situation: Situation) -> list[Step]:
    return [
        _put_off(step, situation)
        for name, verdict in verdicts.items()
        if verdict.status is not NodeStatus.unchanged
        for step in _steps(name, verdict, situation)
    ]


def _steps(name: str, verdict: Verdict, situation: Situation) -> Iterator[Step]:
    node, machine = situation.snapshot.nodes.get(name), situation.snapshot.machines.get(name)
    status, why = verdict
    for action in _ACTIONS.get(status, ()):
        step = Step(action, name, status.value, why, node, machine, risk=_RISKS.get(status))
        if action is not Action.DOWN:
            yield step
        elif node and not node.is_down:
            yield step._replace(reason=_down_reason(node, why))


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
        return step.wait(f"an earlier {earlier.action} is still in progress")
    if not machine.id:
        return step.wait("the VM was listed without an id")
    if step.topic == NodeStatus.orphan.value:
        grace = situation.settings.orphan_grace
        if machine.started is None:
            return step.wait("the VM's age is unknown")
        if situation.now < machine.started + grace:
            return step.wait(f"the VM is under {duration(grace)} old", machine.started + grace)
    return step
