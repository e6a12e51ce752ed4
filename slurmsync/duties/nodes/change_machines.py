"""Starts, stops and deletes machines, in batches where the API has them."""

from collections.abc import Sequence

from slurmsync.core.faults import Fault
from slurmsync.core.memory import Operation
from slurmsync.core.model import Machine
from slurmsync.core.steps import MACHINE_ACTIONS, Action, Outcome, Step
from slurmsync.duties.context import Context
from slurmsync.duties.nodes.follow import Setback, record_setbacks
from slurmsync.duties.nodes.second_look import SecondLook
from slurmsync.errors import Failure
from slurmsync.gcp import instances, tpus
from slurmsync.gcp.client import Json


def change_machines(context: Context, look: SecondLook, steps: Sequence[Step]) -> list[Step]:
    """Return the steps that took effect, or may have."""
    machines = {s: s.machine for s in steps if s.action in MACHINE_ACTIONS and s.machine}
    for step, machine in machines.items():
        if (again := look.machine(step.name)) and again.id == machine.id:
            machines[step] = again  # Only the second look has read which group it is in.
    results = _send(context, look, machines)
    requested, gone, setbacks = [], [], []
    for step, result in results.items():
        machine = machines[step]
        if not isinstance(result, Failure):
            requested.append(step)
            memory = context.memory
            table = memory.repairs if step.action is Action.REPORT_HOST else memory.operations
            table[machine.name] = Operation(
                step.action,
                result.get("name") or "unknown",
                instances.operation_location(step, machine),
                machine.id,
                context.now(),
                step.topic,
                step.why,
                last_start=machine.started,
            )
        elif result.fault is Fault.GONE and step.action is Action.DELETE:
            gone.append(step)
        else:
            setbacks.append(Setback(step, machine.name, machine.id, result))
    context.report.add(requested, Outcome.REQUESTED)
    context.report.add(gone, Outcome.SKIPPED, "the machine is gone")
    record_setbacks(context, setbacks)
    return requested + [each.step for each in setbacks if each.failure.fault is Fault.PASSING]


def _send(
    context: Context, look: SecondLook, machines: dict[Step, Machine]
) -> dict[Step, Json | Failure]:
    def still_wanted(steps: list[Step]) -> list[Step]:
        names = {step.name for step in look.confirm(steps)}
        return [step for step in steps if step.name in names]

    google = context.google
    calls = {s: instances.change(google, s, m) for s, m in machines.items() if not m.is_tpu}
    results = google.batch(calls, still_wanted)
    for step, machine in machines.items():
        if machine.is_tpu and still_wanted([step]):
            try:
                results[step] = tpus.change(google, step.action, machine)
            except Failure as failure:
                results[step] = failure
    return results
