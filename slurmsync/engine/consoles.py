"""Saves the end of a VM's serial console, a clue that a remedy or a clean-up would destroy."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from slurmsync.errors import Failure
from slurmsync.files import Files
from slurmsync.gcp.instances import read_console
from slurmsync.model.action import Action, Topic
from slurmsync.model.error import ErrorKind
from slurmsync.model.finding import FindingKind
from slurmsync.model.machine import Machine
from slurmsync.model.step import Outcome, Result, Step, results
from slurmsync.reading.readers import Readers
from slurmsync.state.folder import StateFolder

_KEPT = 200


def save_consoles(
    readers: Readers, state: StateFolder, steps: list[Step]
) -> tuple[list[Step], list[Result]]:
    """Return the steps that may go ahead, and the results of the rest."""
    machines = {
        step: step.machine for step in steps if step.machine and _has_a_clue(step, step.machine)
    }
    if not machines:
        return steps, []
    folder = state.path / "consoles"
    with readers.deadline.share(0.3):
        calls = {step: read_console(readers.google, machine) for step, machine in machines.items()}
        replies = readers.google.batch(calls)
    problems = {
        step: _save(reply, machines[step], folder, state.files) for step, reply in replies.items()
    }
    unsaved = {step: problem for step, problem in problems.items() if problem}
    _drop_the_oldest(folder)
    if unsaved:
        readers.error(
            FindingKind.DUTY, f"cannot save a serial console: {next(iter(unsaved.values()))}"
        )
    skipped = results(unsaved, Outcome.SKIPPED, "its serial console could not be saved first")
    return [step for step in steps if step not in unsaved], skipped


def _has_a_clue(step: Step, machine: Machine) -> bool:
    """Google keeps no console for a VM that is not running."""
    is_remedy = step.topic is Topic.HEAL and step.action in (Action.RESET, Action.POWER_DOWN)
    return (is_remedy or step.topic is Topic.LEAK) and machine.is_running and not machine.is_tpu


def _save(
    reply: Mapping[str, Any] | Failure, vm: Machine, folder: Path, files: Files
) -> Exception | None:
    if isinstance(reply, Failure):
        has_none = reply.fault in (ErrorKind.GONE, ErrorKind.BUSY)
        return None if has_none else reply
    try:
        files.write(
            folder / f"{vm.name}-{vm.id}.log", reply.get("contents", "").encode(errors="replace")
        )
    except OSError as error:
        return error
    return None


def _drop_the_oldest(folder: Path) -> None:
    for path in sorted(folder.glob("*.log"), key=lambda path: path.stat().st_mtime)[:-_KEPT]:
        path.unlink()
