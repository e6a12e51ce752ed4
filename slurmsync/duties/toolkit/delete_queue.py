"""Drains the queue in which the cluster's suspend program notes each delete that it sends."""

import json
import os
from pathlib import Path

from slurmsync.core.faults import Fault
from slurmsync.core.memory import Operation
from slurmsync.core.model import Phase
from slurmsync.core.situation import Situation
from slurmsync.core.steps import Action, Outcome, Step
from slurmsync.duties.context import Context
from slurmsync.gcp.operations import check_operations
from slurmsync.log import log

_PER_PASS = 1000
_STILL_BEING_WRITTEN = 60


def watch_deletes(context: Context, situation: Situation) -> None:
    folder = context.delete_queue
    paths = [folder / name for name in sorted(os.listdir(folder))[:_PER_PASS]]
    steps, finished, to_ask = {}, [], {}
    for path in paths:
        if (entry := _read(context, path)) is None:
            continue
        name, operation = entry
        machine = situation.snapshot.machines.get(name)
        why = "the suspend program deleted its VM"
        steps[path.name] = Step(Action.VERIFY_DELETE, name, "deletes", why, machine=machine)
        if machine is None and situation.has_seen(name):
            finished.append(path.name)
        elif machine and machine.phase is not Phase.STOPPING:
            to_ask[path.name] = operation

    failures = {}
    for key, progress in check_operations(context.google, to_ask).items():
        if progress.unreadable:
            context.report.error(f"cannot check on deletes: {progress.unreadable}")
        elif progress.error and progress.error.fault is not Fault.GONE:
            failures[key] = progress.error
        elif progress.done:
            finished.append(key)
    if context.dry_run:
        context.report.add([steps[key] for key in [*finished, *failures]], Outcome.PLANNED)
        return
    context.report.add([steps[key] for key in finished], Outcome.DONE)
    context.report.add_failures([(steps[key], error) for key, error in failures.items()])
    for key in [*finished, *failures]:
        (folder / key).unlink(missing_ok=True)


def _read(context: Context, path: Path) -> tuple[str, Operation] | None:
    try:
        data = json.loads(path.read_bytes())["data"]
        zone, operation = data["zone"].rpartition("/")[2], data["op_name"].rpartition("/")[2]
        if not (zone and operation):
            raise ValueError("it names no operation")
        return data["node"].partition(".")[0], Operation(
            Action.DELETE, operation, zone, "", context.now()
        )
    except (FileNotFoundError, IsADirectoryError):
        return None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        if not context.dry_run and context.now() > path.stat().st_mtime + _STILL_BEING_WRITTEN:
            log.warning("dropping %s, which cannot be understood: %r", path, error)
            path.unlink(missing_ok=True)
        return None
