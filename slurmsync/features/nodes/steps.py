"""From verdicts to steps, including the steps that have to wait."""

from collections.abc import Iterator, Mapping

from slurmsync.features.nodes.restarts import Restarts
from slurmsync.features.nodes.stops import Stops
from slurmsync.model.action import MACHINE_ACTIONS, Action, Topic, Wait
from slurmsync.model.machine import StopCause
from slurmsync.model.node import HALTED, Node, NodeStatus
from slurmsync.model.reason import OUR_DRAINS, OURS
from slurmsync.model.step import Step
from slurmsync.model.verdict import Verdict

# `sinfo -R` shows only nine characters after our name.
_LABELS = {
    StopCause.PREEMPTION: "preempted",
    StopCause.HOST: "host down",
    StopCause.GUEST: "shut down",
    StopCause.RUN_LIMIT: "run limit",
}


def steps_for(
    verdicts: Mapping[str, Verdict], restarts: Restarts, knows_exc_states: bool
) -> list[Step]:
    """`knows_exc_states` says whether SuspendExcStates has been read."""
    steps, machines_taken = [], set()
    for name, verdict in verdicts.items():
        for action in _actions(name, verdict, restarts):
            step = _step(action, name, verdict, restarts.stops)
            if verdict.suspends and not knows_exc_states:
                step = step.wait(Wait.EXCLUSIONS_UNREAD, "SuspendExcStates could not be read")
            if action in MACHINE_ACTIONS and step.machine:
                if step.machine.name in machines_taken:  # One TPU may back many nodes.
                    continue
                machines_taken.add(step.machine.name)
                step = restarts.when_due(step, step.machine)
            steps.append(step)
    return steps


def _actions(name: str, verdict: Verdict, restarts: Restarts) -> Iterator[Action]:
    node, machine = restarts.fleet.pair(name)
    is_done = verdict.action is Action.DOWN and node and _is_down_with_its_cause(node)
    if verdict.action and not is_done:
        yield verdict.action
    if machine and verdict.status is NodeStatus.orphan:
        yield restarts.how_to_remove(machine)
    if verdict.status in HALTED and (cure := restarts.how_to_recover(name)):
        yield cure


def _is_down_with_its_cause(node: Node) -> bool:
    """A drain that has ended leaves its reason behind, where the cause should stand."""
    return node.is_down and not (node.is_down_by_us and node.reason.why in OUR_DRAINS)


def _step(action: Action, name: str, verdict: Verdict, stops: Stops) -> Step:
    node, machine = stops.fleet.pair(name)
    reason = "" if action in MACHINE_ACTIONS else verdict.reason
    if action is Action.DOWN and node:
        reason = _down_reason(name, node, verdict, stops)
    topic = verdict.topic or Topic(verdict.status.value)
    risk = None if action is Action.DRAIN else verdict.risk
    step = Step(action, name, topic, verdict.why, node, machine, reason, risk, True, verdict.order)
    if stops.fleet.now < verdict.not_before:
        return step.wait(Wait.GRACE, "its grace period is not over", verdict.not_before)
    return step


def _down_reason(name: str, node: Node, verdict: Verdict, stops: Stops) -> str:
    # `down` overwrites the reason, and a drain that then looked like ours would be cleared.
    if node.is_drained or node.is_rebooting:
        return node.reason.text or "no reason given"
    machine = stops.fleet.machines.get(name)
    label = _LABELS.get(stops.cause_of(name)) or (machine.phase.value if machine else "no VM")
    return f"{OURS}{label}: {verdict.why}"
