"""From verdicts to steps, including the steps that have to wait."""

from collections.abc import Iterator, Mapping

from slurmsync.features.nodes import restarts as retries
from slurmsync.features.nodes import stops as causes
from slurmsync.gate import requests as operations
from slurmsync.gate import suspend_exc_states as exclusions
from slurmsync.model.machine import Machine, StopCause
from slurmsync.model.node import HALTED, Node, NodeStatus
from slurmsync.model.orders import Report
from slurmsync.model.reason import OUR_DRAINS, OURS
from slurmsync.model.situation import Situation
from slurmsync.model.step import COMEBACKS, MACHINE_ACTIONS, Action, Step, Topic, Wait
from slurmsync.model.verdict import Verdict
from slurmsync.model.words import duration

_PATIENCE_WITHOUT_CAUSE = 600
_LABELS = {
    StopCause.PREEMPTION: "preempted",
    StopCause.HOST: "host down",
    StopCause.GUEST: "shut down",
    StopCause.RUN_LIMIT: "run limit",
}


def steps_for(verdicts: Mapping[str, Verdict], situation: Situation) -> list[Step]:
    steps, machines_taken = [], set()
    for name, verdict in verdicts.items():
        for step in _steps(name, verdict, situation):
            if step.action in MACHINE_ACTIONS and step.machine:
                if step.machine.name in machines_taken:  # One TPU may back many nodes.
                    continue
                machines_taken.add(step.machine.name)
                step = _put_off(step, step.machine, situation)
            steps.append(step)
    return steps


def _steps(name: str, verdict: Verdict, situation: Situation) -> Iterator[Step]:
    node, machine = situation.pair(name)
    for action in _actions(name, verdict, situation):
        topic = verdict.topic or Topic(verdict.status.value)
        is_down = action is Action.DOWN
        reason = (
            _down_reason(name, node, verdict, situation) if node and is_down else verdict.reason
        )
        step = Step(action, name, topic, verdict.why, node, machine, reason, verdict.risk, True)
        if action is Action.DRAIN and node:
            step = step._replace(risk=None)
            if node.has_jobs and not (node.is_up or node.is_down):
                step = step.wait(Wait.NOT_READY, "a drain would end the job that it is booting for")
        elif action in MACHINE_ACTIONS:
            report = _report(name, situation) if action is Action.REPORT_HOST else None
            step = step._replace(reason="", order=report)
        if situation.now < verdict.not_before:
            step = step.wait(Wait.GRACE, "it has a grace", verdict.not_before)
        if verdict.suspends and exclusions.unsuspendable(situation) is None:
            step = step.wait(Wait.EXCLUSIONS_UNREAD, "SuspendExcStates could not be read")
        yield step


def _actions(name: str, verdict: Verdict, situation: Situation) -> Iterator[Action]:
    node, machine = situation.pair(name)
    # An ended drain leaves its reason behind, where the cause should stand.
    hides_the_cause = node and node.is_down_by_us and node.reason.why in OUR_DRAINS
    already = node and node.is_down and not hides_the_cause
    if verdict.action and not (verdict.action is Action.DOWN and already):
        yield verdict.action
    if machine and verdict.status is NodeStatus.orphan:
        yield retries.how_to_remove(machine, situation)
    if verdict.status in HALTED and (cure := retries.how_to_recover(name, situation)):
        yield cure


def _report(name: str, situation: Situation) -> Report:
    """A DOWN or a silent slurmd gives a drain another time, so a repeat is taken from memory."""
    node, machine = situation.nodes[name], situation.machines[name]
    report = Report(str(situation.repair_kind(node)), machine.id, str(node.reason_time))
    earlier = situation.memory.unanswered.get(name)
    return earlier if earlier and earlier.machine == machine.id else report


def _down_reason(name: str, node: Node, verdict: Verdict, situation: Situation) -> str:
    # `down` overwrites the reason, and a drain that then looked like ours would be cleared.
    if node.is_drained or node.is_rebooting:
        return node.reason.text or "no reason given"
    # `sinfo -R` shows nine characters after our name.
    label = _LABELS.get(causes.cause_of(name, situation))
    machine = situation.machines.get(name)
    return f"{OURS}{label or (machine.phase.value if machine else 'no VM')}: {verdict.why}"


def _put_off(step: Step, machine: Machine, situation: Situation) -> Step:
    its = f"the {machine.noun}"
    if not machine.id:
        return step.wait(Wait.NOT_READY, f"{its} was listed without an id")
    if any(situation.hold_on(worker) for worker in machine.workers):
        return step.wait(Wait.HELD, "another node of its TPU is held")
    if step.action is Action.DELETE and machine.name in situation.seen.holds.protected:
        return step.wait(Wait.NOT_READY, "our deletion protection is lifted first")
    memory = situation.memory
    step = operations.in_turn(step, memory.operations, memory.retries, situation.now)
    if step.topic is Topic.ORPHAN:
        grace = situation.settings_of(step.name).orphan_grace
        if machine.started is None:
            return step.wait(Wait.NOT_READY, f"{its}'s age is unknown")
        if situation.cloud_now < (until := machine.started + grace):
            return step.wait(Wait.GRACE, f"{its} is under {duration(grace)} old", until)
    elif step.topic in COMEBACKS:
        if situation.now < (until := retries.left_alone_until(step.name, situation)):
            why = "it was brought back three times within an hour"
            return step.wait(Wait.LEFT_ALONE, why, until)
    elif step.topic is Topic.PREEMPTED and not causes.is_explained(step.name, situation):
        # A person may have stopped it. But operations that stay unreadable must not strand it.
        loss = causes.loss_of(step.name, situation)
        end = loss.refused + _PATIENCE_WITHOUT_CAUSE if loss and loss.refused else None
        if end is None or situation.now < end:
            return step.wait(Wait.GRACE, "why it stopped could not be read", end)
    if step.action is Action.DELETE and step.topic is Topic.TERMINATED and machine.restarts_itself:
        # A start of ours does no harm, but a delete gives up capacity that may not come back.
        until = (machine.stopped or 0) + situation.settings_of(step.name).stuck_after
        if causes.cause_of(step.name, situation) is StopCause.HOST and situation.cloud_now < until:
            return step.wait(Wait.GRACE, "Google may yet restart it", until)
    return step
