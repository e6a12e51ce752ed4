"""Follows earlier requests to their end, and remembers failures so that retries back off."""

from collections.abc import Sequence
from typing import NamedTuple

from slurmsync.core.faults import Fault
from slurmsync.core.memory import Operation
from slurmsync.core.model import Phase
from slurmsync.core.recovery import after_failure
from slurmsync.core.situation import Situation
from slurmsync.core.steps import Action, Outcome, Step
from slurmsync.core.words import duration
from slurmsync.duties.context import Context
from slurmsync.errors import Failure
from slurmsync.gcp.errors import ApiError
from slurmsync.gcp.operations import check_operations


class Setback(NamedTuple):
    step: Step
    machine: str
    target_id: str
    failure: Failure


def fault_of(failure: Failure) -> Fault:
    return failure.fault if isinstance(failure, ApiError) else Fault.PASSING


def record_setbacks(context: Context, setbacks: Sequence[Setback]) -> None:
    retries = context.memory.retries
    for step, machine, target_id, failure in setbacks:
        retries[machine] = after_failure(
            retries.get(machine),
            step.action,
            target_id,
            fault_of(failure),
            str(failure),
            context.now(),
        )
    context.report.add_failures([(setback.step, setback.failure) for setback in setbacks])


def follow_operations(context: Context, situation: Situation) -> None:
    memory, limit = context.memory, context.settings.operation_deadline
    done, setbacks = [], []
    with context.deadline.share(0.2):  # Old requests must not starve new ones.
        checked = check_operations(context.google, memory.operations)
    for name, progress in checked.items():
        operation = memory.operations[name]
        step = Step(operation.action, name, operation.topic, operation.why)
        if progress.unreadable:
            context.report.error(f"cannot check on earlier requests: {progress.unreadable}")
        if progress.error and not _is_gone(name, operation.target_id, situation):
            setbacks.append(Setback(step, name, operation.target_id, progress.error))
        elif progress.done and _has_worked(name, operation, situation):
            done.append(step)
            memory.retries.pop(name, None)
        elif situation.now > operation.sent + limit:
            late = Failure(f"it has not taken effect in {duration(limit)}")
            setbacks.append(Setback(step, name, operation.target_id, late))
        else:
            continue
        del memory.operations[name]
    context.report.add(done, Outcome.DONE)
    record_setbacks(context, setbacks)
    for name, retry in list(memory.retries.items()):
        if _is_gone(name, retry.target_id, situation):
            del memory.retries[name]


def _is_gone(name: str, target_id: str, situation: Situation) -> bool:
    if machine := situation.snapshot.machines.get(name):
        return machine.id != target_id
    return situation.sees_all_of(situation.cluster.locate(name).nodeset)


def _has_worked(name: str, operation: Operation, situation: Situation) -> bool:
    machine = situation.snapshot.machines.get(name)
    if machine is None or machine.id != operation.target_id:
        return _is_gone(name, operation.target_id, situation)
    if operation.action is Action.START:
        return machine.phase is Phase.RUNNING or (machine.stopped or 0) > operation.sent
    return operation.action is Action.STOP and machine.phase is not Phase.RUNNING
