"""Changes single files of the cluster's."""

import json
from pathlib import Path

from slurmsync.engine.send import held_nodes
from slurmsync.engine.send.writers import Writers
from slurmsync.model.error import Error
from slurmsync.model.orders import Dequeue, Exclude, File, RepairsOver
from slurmsync.model.step import Step


def write(writers: Writers, step: Step, order: File | RepairsOver | Exclude) -> Error | None:
    path = writers.installation.path(step.name)
    if isinstance(order, Exclude):
        return held_nodes.write(writers, path, Path(order.root))
    if isinstance(order, RepairsOver):
        try:
            entries = json.loads(path.read_bytes())
            for name, worked in order.worked:
                entries[name]["status"] = "SUCCESS" if worked else "FAILURE"
        except (ValueError, LookupError, TypeError):
            return Error("it has changed since it was read")
        order = File(json.dumps(entries).encode(), 0o644)
    writers.files.write(path, *order)
    return None


def dequeue(writers: Writers, step: Step, order: Dequeue) -> Error | None:
    """The outcome is that of the delete which the file is about."""
    folder = writers.installation.path(writers.readers.settings.delete_queue_dir)
    (folder / order.file).unlink(missing_ok=True)
    return order.error
