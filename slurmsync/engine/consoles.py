"""Saves the end of a VM's serial console, the only clue that a clean-up would destroy."""

from slurmsync.errors import Failure
from slurmsync.gcp.instances import read_console
from slurmsync.model.error import ErrorKind
from slurmsync.model.finding import FindingKind
from slurmsync.model.machine import Phase
from slurmsync.model.step import Outcome, Result, Step, Topic, results
from slurmsync.reading.readers import Readers
from slurmsync.state.folder import StateFolder

_KEPT = 200


def save_consoles(
    readers: Readers, state: StateFolder, steps: list[Step]
) -> tuple[list[Step], list[Result]]:
    """Return the steps that may go ahead, and the results of the rest."""
    # Google keeps no console for a VM that is not running.
    machines = {
        step: step.machine
        for step in steps
        if step.topic is Topic.LEAK
        and step.machine
        and step.machine.phase is Phase.RUNNING
        and not step.machine.is_tpu
    }
    if not machines:
        return steps, []
    folder = state.path / "consoles"
    with readers.deadline.share(0.3):
        calls = {step: read_console(readers.google, machine) for step, machine in machines.items()}
        replies = readers.google.batch(calls)
    unsaved: dict[Step, Exception] = {}
    for step, result in replies.items():
        try:
            if not isinstance(result, Failure):
                path = folder / f"{machines[step].name}-{machines[step].id}.log"
                state.files.write(path, result.get("contents", "").encode(errors="replace"))
            elif result.fault not in (ErrorKind.GONE, ErrorKind.BUSY):
                unsaved[step] = result
        except OSError as error:
            unsaved[step] = error
    for path in sorted(folder.glob("*.log"), key=lambda path: path.stat().st_mtime)[:-_KEPT]:
        path.unlink()
    if unsaved:
        readers.error(
            FindingKind.DUTY, f"cannot save a serial console: {next(iter(unsaved.values()))}"
        )
    skipped = results(unsaved, Outcome.SKIPPED, "its serial console could not be saved first")
    return [step for step in steps if step not in unsaved], skipped
