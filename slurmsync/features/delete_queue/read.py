"""Reads the queue in which the cluster's suspend program notes each delete that it sends."""

import json
import os
from pathlib import Path
from typing import NamedTuple

from slurmsync.features.delete_queue.rules import queued
from slurmsync.features.delete_queue.state import QueuedDelete, QueueReading
from slurmsync.model.fleet import Fleet
from slurmsync.model.request import ProgressReading
from slurmsync.reading.progress import read_progress
from slurmsync.reading.readers import Readers

_PER_PASS = 1000


_STILL_BEING_WRITTEN = 60


def read(readers: Readers, fleet: Fleet, progress: ProgressReading) -> list[NamedTuple] | None:
    folder = readers.installation.path(fleet.settings.delete_queue_dir)
    if not folder.is_dir():
        return None
    entries = (_entry(folder / name, fleet.now) for name in sorted(os.listdir(folder))[:_PER_PASS])
    reading = QueueReading(tuple(filter(None, entries)))
    return [reading, read_progress(readers, fleet, queued(reading, fleet).values(), progress)]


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
