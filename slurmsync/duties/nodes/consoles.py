"""Saves the end of a VM's serial console, the only clue that a clean-up would destroy."""

from collections.abc import Sequence

from slurmsync.core.faults import Fault
from slurmsync.core.model import Phase
from slurmsync.core.steps import Outcome, Step, Topic
from slurmsync.duties.context import Context
from slurmsync.errors import Failure
from slurmsync.gcp.instances import read_console

_KEPT = 200


def save_consoles(context: Context, steps: Sequence[Step]) -> list[Step]:
    """Return the steps that may go ahead."""
    # Google keeps no console for a VM that is not running.
    machines = {
        step: step.machine
        for step in steps
        if step.topic == Topic.LEAK
        and step.machine
        and step.machine.phase is Phase.RUNNING
        and not step.machine.is_tpu
    }
    if not machines:
        return list(steps)
    folder = context.state_dir / "consoles"
    with context.deadline.share(0.3):
        calls = {step: read_console(context.google, machine) for step, machine in machines.items()}
        results = context.google.batch(calls)
    unsaved: dict[Step, Exception] = {}
    for step, result in results.items():
        try:
            if not isinstance(result, Failure):
                path = folder / f"{machines[step].name}-{machines[step].id}.log"
                context.files.write(path, result.get("contents", "").encode(errors="replace"))
            elif result.fault not in (Fault.GONE, Fault.BUSY):
                unsaved[step] = result
        except OSError as error:
            unsaved[step] = error
    for path in sorted(folder.glob("*.log"), key=lambda path: path.stat().st_mtime)[:-_KEPT]:
        path.unlink()
    if unsaved:
        context.report.error(f"cannot save a serial console: {next(iter(unsaved.values()))}")
        context.report.add(unsaved, Outcome.SKIPPED, "its serial console could not be saved first")
    return [step for step in steps if step not in unsaved]
