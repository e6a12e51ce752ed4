"""Follows earlier requests to their end, and remembers failures so that retries back off."""

from collections.abc import Sequence
from typing import NamedTuple

from slurmsync.core import recovery
from slurmsync.core.boots import Ending
from slurmsync.core.faults import Fault
from slurmsync.core.memory import Operation
from slurmsync.core.situation import Situation
from slurmsync.core.steps import COMEBACKS, Action, Outcome, Step
from slurmsync.core.words import duration
from slurmsync.duties.context import Context
from slurmsync.errors import Failure
from slurmsync.gcp.operations import check_operations


class Setback(NamedTuple):
    step: Step
    machine: str
    target_id: str
    failure: Failure


class BootFailed(Failure):
    code = "BOOT_FAILED"
    fault = Fault.BOOT


def record_setbacks(context: Context, setbacks: Sequence[Setback]) -> None:
    retries, news, repeats = context.memory.retries, [], []
    for step, machine, target_id, failure in setbacks:
        earlier, fault = retries.get(machine), failure.fault
        retry = retries[machine] = recovery.after_failure(
            earlier, step.action, target_id, fault, str(failure), context.now()
        )
        # A person has been told, and `status` goes on showing it.
        if earlier and retry.failures > 1 and earlier.fault is fault is Fault.NEEDS_PERSON:
            repeats.append((step, failure))
        else:
            news.append((step, failure))
    context.report.add_failures(news)
    context.report.add_failures(repeats, Outcome.REFUSED_AGAIN)


def follow_operations(context: Context, situation: Situation) -> list[Ending]:
    """Return how the restarts among them ended."""
    memory = context.memory
    with context.deadline.share(0.2):  # Old requests must not starve new ones.
        running = {name: op for name, op in memory.operations.items() if not op.finished}
        checked = check_operations(context.google, running)
    done, overtaken, setbacks = [], [], []
    for name, operation in list(memory.operations.items()):
        failure: Failure | None = None
        if progress := checked.get(name):
            if progress.unreadable:
                context.report.error(f"cannot check on earlier requests: {progress.unreadable}")
            operation = memory.operations[name] = operation._replace(finished=progress.done)
            failure = progress.error
        step = _step(name, operation, situation)
        result = recovery.result_of(name, operation, situation)
        if failure and not recovery.is_gone(name, operation.target_id, situation):
            setbacks.append(Setback(step, name, operation.target_id, failure))
        elif result is recovery.Result.WORKED:
            done.append(step)
            _record_success(context, name, operation)
        elif result is recovery.Result.OVERTAKEN:
            overtaken.append(step)
        elif failure := _failure(context, operation, result):
            setbacks.append(Setback(step, name, operation.target_id, failure))
        else:
            continue
        del memory.operations[name]
    context.report.add(done, Outcome.DONE)
    context.report.add(overtaken, Outcome.SKIPPED, "the node or its machine has moved on since")
    record_setbacks(context, setbacks)
    retries, comebacks = memory.retries.items(), memory.comebacks.items()
    memory.retries = {n: row for n, row in retries if not recovery.is_obsolete(n, row, situation)}
    memory.comebacks = {
        n: times for n, times in comebacks if situation.now < max(times, default=0) + 3600
    }
    failed = [(each.step, each.failure.fault) for each in setbacks]
    return [Ending(step.name) for step in done if step.action is Action.START] + [
        Ending(step.name, fault.value)
        for step, fault in failed
        if step.action is Action.START and fault in recovery.REFUSALS
    ]


def _step(name: str, operation: Operation, situation: Situation) -> Step:
    node, machine = situation.snapshot.nodes.get(name), situation.snapshot.machines.get(name)
    return Step(operation.action, name, operation.topic, operation.why, node, machine)


def _failure(context: Context, operation: Operation, result: recovery.Result) -> Failure | None:
    limit = context.settings.operation_deadline
    if result is recovery.Result.STOPPED_AGAIN:
        return BootFailed("the machine stopped again before its slurmd registered")
    if context.now() <= operation.sent + limit:
        return None
    if result is recovery.Result.BOOTING:
        return BootFailed(f"the machine runs, but no slurmd registered in {duration(limit)}")
    return Failure(f"it has not taken effect in {duration(limit)}")


def _record_success(context: Context, name: str, operation: Operation) -> None:
    memory, now = context.memory, context.now()
    memory.retries.pop(name, None)
    if operation.action is Action.START:
        loss = memory.losses.get(name)
        context.report.node_recoveries.append(now - (loss.noticed if loss else operation.sent))
    if operation.topic in COMEBACKS:
        memory.comebacks[name] = (*memory.comebacks.get(name, ())[-2:], now)
