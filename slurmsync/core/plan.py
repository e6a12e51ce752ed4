"""From verdicts to steps, including the steps that have to wait."""

from collections.abc import Iterable, Iterator, Mapping

from slurmsync.core import causes, recovery
from slurmsync.core.classify import classify
from slurmsync.core.closures import with_closures
from slurmsync.core.dyn import judge_dyn
from slurmsync.core.flex import with_flex
from slurmsync.core.hostlists import is_safe_name
from slurmsync.core.leaks import with_leaks
from slurmsync.core.model import HALTED, HELD, OUR_REASON, Cause, Machine, Node, NodeStatus
from slurmsync.core.repair import with_repair
from slurmsync.core.situation import Situation
from slurmsync.core.steps import COMEBACKS, MACHINE_ACTIONS, POWER_DOWNS, Action, Risk, Step, Topic
from slurmsync.core.verdict import Verdict, leave
from slurmsync.core.words import duration

_NODE_ACTIONS = {
    NodeStatus.preempted: Action.DOWN,
    NodeStatus.terminated: Action.DOWN,
    NodeStatus.unbacked: Action.DOWN,
    NodeStatus.power_down: Action.POWER_DOWN,
    NodeStatus.restore: Action.RESUME,
    NodeStatus.resume: Action.POWER_UP,
}
_PATIENCE_WITHOUT_CAUSE = 600


def judge(name: str, situation: Situation) -> Verdict:
    """The decision table's verdict, as amended by the rules that may overrule it."""
    if situation.is_dyn(name) and is_safe_name(name):
        return with_closures(name, judge_dyn(name, situation), situation)
    verdict = classify(name, situation)
    if not situation.is_managed(name) or name in situation.snapshot.unclear:
        return verdict
    for amend in (with_repair, with_flex, with_leaks, with_closures):
        verdict = amend(name, verdict, situation)
    node = situation.snapshot.nodes.get(name)
    # Slurm applies SuspendExcStates to its idle timer only, not to an explicit power_down.
    if node and suspends(verdict):
        excluded = (situation.unsuspendable or frozenset()) & {node.base, *node.flags}
        if excluded:
            return leave(f"{verdict.why}, but SuspendExcStates lists {min(excluded)}")
    return verdict


def suspends(verdict: Verdict) -> bool:
    """Whether it takes a node's machine away, which SuspendExcStates may forbid."""
    action = verdict.action or _NODE_ACTIONS.get(verdict.status)
    return action in POWER_DOWNS or verdict.topic == Topic.LEAK


def judge_all(names: Iterable[str], situation: Situation) -> dict[str, Verdict]:
    return {name: judge(name, situation) for name in names}


def plan(verdicts: Mapping[str, Verdict], situation: Situation) -> list[Step]:
    steps, machines_taken = [], set()
    for name in sorted(verdicts):
        for step in _steps(name, verdicts[name], situation):
            if step.action in MACHINE_ACTIONS and step.machine:
                if step.machine.name in machines_taken:  # One TPU may back many nodes.
                    continue
                machines_taken.add(step.machine.name)
                step = _put_off(step, step.machine, situation)
            steps.append(step)
    return steps


def _steps(name: str, verdict: Verdict, situation: Situation) -> Iterator[Step]:
    node, machine = situation.snapshot.nodes.get(name), situation.snapshot.machines.get(name)
    topic = verdict.topic or verdict.status.value
    for action in _actions(name, verdict, situation):
        reason = _down_reason(node, verdict) if node and action is Action.DOWN else verdict.reason
        risk = _risk(name, verdict, action, situation)
        step = Step(action, name, topic, verdict.why, node, machine, reason, risk)
        if situation.now < verdict.not_before:
            step = step.wait("it has a grace", verdict.not_before)
        if suspends(verdict) and situation.unsuspendable is None:
            step = step.wait("SuspendExcStates could not be read")
        yield step


def _actions(name: str, verdict: Verdict, situation: Situation) -> Iterator[Action]:
    node, machine = situation.snapshot.nodes.get(name), situation.snapshot.machines.get(name)
    action = verdict.action or _NODE_ACTIONS.get(verdict.status)
    # An ended hold leaves its reason behind, where the cause should stand.
    already = node and node.is_down and not (node.is_down_by_us and node.reason.startswith(HELD))
    if action and not (action is Action.DOWN and already):
        yield action
    if machine and verdict.status is NodeStatus.orphan:
        yield recovery.how_to_remove(machine, situation)
    if verdict.status in HALTED and (cure := recovery.how_to_recover(name, situation)):
        yield cure


def _risk(name: str, verdict: Verdict, action: Action, situation: Situation) -> Risk | None:
    if verdict.status is NodeStatus.unbacked:
        seen_to_go = causes.cause_of(name, situation) is Cause.PREEMPTION
        return None if seen_to_go else Risk.ABSENCE
    if action is Action.REPORT_HOST:
        return Risk.REPAIR
    if verdict.topic == Topic.DYN:
        return Risk.ABSENCE
    return (
        Risk.DELETE if verdict.status is NodeStatus.orphan or verdict.topic == Topic.LEAK else None
    )


def _down_reason(node: Node, verdict: Verdict) -> str:
    # `down` overwrites the reason, and a drain that then looked like ours would be cleared.
    if node.is_drained or node.is_rebooting:
        return node.reason or "no reason given"
    return OUR_REASON + verdict.why


def _put_off(step: Step, machine: Machine, situation: Situation) -> Step:
    now, its = situation.now, f"the {machine.noun}"
    earlier = situation.memory.operations.get(machine.name)
    if earlier and earlier.target_id == machine.id:
        return step.wait(f"an earlier {earlier.action.value} is still in progress")
    if not machine.id:
        return step.wait(f"{its} was listed without an id")
    if any(situation.hold_on(worker) for worker in machine.workers):
        return step.wait("another node of its TPU is held")
    retry = recovery.retry_of(machine, situation)
    if retry and retry.action is step.action and now < recovery.retry_at(retry):
        return step.wait(f"the last try met {retry.fault.value}", recovery.retry_at(retry))
    if step.topic == Topic.ORPHAN:
        grace = situation.settings.orphan_grace
        if machine.started is None:
            return step.wait(f"{its}'s age is unknown")
        if situation.cloud_now < machine.started + grace:
            return step.wait(f"{its} is under {duration(grace)} old", machine.started + grace)
    elif step.topic in COMEBACKS:
        if now < (until := recovery.left_alone_until(step.name, situation)):
            return step.wait(recovery.FLAPPING, until)
    elif step.topic == Topic.PREEMPTED and not causes.is_explained(step.name, situation):
        # A person may have stopped it. But operations that stay unreadable must not strand it.
        until = (machine.stopped or 0) + _PATIENCE_WITHOUT_CAUSE
        if situation.cloud_now < until:
            return step.wait("why it stopped could not be read", until)
    return step
