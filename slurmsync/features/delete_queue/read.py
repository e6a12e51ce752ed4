"""Reads the queue in which the cluster's suspend program notes each delete that it sends."""

import json
import os
from pathlib import Path

from slurmsync.features.delete_queue import rules as deletes
from slurmsync.model.memory import Memory
from slurmsync.model.observation import Observation, QueuedDelete
from slurmsync.model.situation import Situation
from slurmsync.reading.progress import with_progress
from slurmsync.reading.readers import Readers

_PER_PASS = 1000
_STILL_BEING_WRITTEN = 60


def read(readers: Readers, seen: Observation, memory: Memory) -> Observation | None:
    if not (folder := readers.installation.path(seen.settings.delete_queue_dir)).is_dir():
        return None
    entries = (_entry(folder / name, seen.now) for name in sorted(os.listdir(folder))[:_PER_PASS])
    seen = seen._replace(queue=tuple(filter(None, entries)))
    return with_progress(readers, seen, deletes.queued(Situation(seen, memory)).values())


def _entry(path: Path, now: float) -> QueuedDelete | None:
    try:
        data = json.loads(path.read_bytes())["data"]
        zone, operation = data["zone"].rpartition("/")[2], data["op_name"].rpartition("/")[2]
        if zone and operation:
            return QueuedDelete(path.name, data["node"].partition(".")[0], operation, zone)
    except (FileNotFoundError, IsADirectoryError):
        return None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        pass
    return QueuedDelete(path.name) if now > path.stat().st_mtime + _STILL_BEING_WRITTEN else None
