"""Starts and deletes machines in batches, and checks on a later pass what came of it."""

from collections.abc import Sequence

from slurmsync.core.faults import Fault
from slurmsync.core.memory import Operation
from slurmsync.core.model import Phase
from slurmsync.core.situation import Situation
from slurmsync.core.steps import MACHINE_ACTIONS, Action, Outcome, Step
from slurmsync.core.words import duration
from slurmsync.duties.context import Context
from slurmsync.duties.second_look import SecondLook
from slurmsync.errors import Failure
from slurmsync.gcp import instances
from slurmsync.gcp.errors import ApiError
from slurmsync.gcp.operations import check_operations


def change_machines(context: Context, look: SecondLook, steps: Sequence[Step]) -> list[Step]:
    """Return the steps that were sent, whatever came of them."""
    wanted = {step.name: step for step in steps if step.action in MACHINE_ACTIONS}
    machines = {name: step.machine for name, step in wanted.items() if step.machine}
    calls = {
        name: instances.change(context.google, wanted[name].action, machine)
        for name, machine in machines.items()
    }

    def still_wanted(names: list[str]) -> list[str]:
        return [step.name for step in look.confirm([wanted[name] for name in names])]

    results = context.google.batch(calls, still_wanted)
    requested, gone, failures = [], [], []
    for name, result in results.items():
        step, machine = wanted[name], machines[name]
        if isinstance(result, ApiError) and result.fault is Fault.GONE:
            gone.append(step)
        elif isinstance(result, Failure):
            failures.append((step, result))
        else:
            requested.append(step)
            context.memory.operations[name] = Operation(
                step.action.value,
                result.get("name") or "unknown",
                machine.zone,
                machine.id,
                context.now(),
                step.topic,
                step.why,
            )
    context.report.add(requested, Outcome.REQUESTED)
    context.report.add(gone, Outcome.SKIPPED, "the VM is gone")
    context.report.add_failures(failures)
    return [wanted[name] for name in results]


def follow_operations(context: Context, situation: Situation) -> None:
    operations, limit = context.memory.operations, context.settings.operation_deadline
    done = []
    failures: list[tuple[Step, Failure]] = []
    for name, progress in check_operations(context.google, operations).items():
        operation = operations[name]
        step = Step(Action(operation.action), name, operation.topic, operation.why)
        if progress.unreadable:
            context.report.error(f"cannot check on earlier requests: {progress.unreadable}")
        if progress.error and progress.error.fault is not Fault.GONE:
            failures.append((step, progress.error))
        elif progress.done and _has_worked(name, operation, situation):
            done.append(step)
        elif situation.now > operation.sent + limit:
            failures.append((step, Failure(f"it has not taken effect in {duration(limit)}")))
        else:
            continue
        del operations[name]
    context.report.add(done, Outcome.DONE)
    context.report.add_failures(failures)


def _has_worked(name: str, operation: Operation, situation: Situation) -> bool:
    machine = situation.snapshot.machines.get(name)
    if machine is None:
        return situation.sees_all_of(situation.cluster.locate(name).nodeset)
    if machine.id != operation.target_id:
        return True
    stopped_again = (machine.stopped or 0) > operation.sent
    return operation.action == Action.START.value and (
        machine.phase is Phase.RUNNING or stopped_again
    )
