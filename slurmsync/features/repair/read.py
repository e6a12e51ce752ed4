"""Reads the repairs that the original has begun."""

import json

from slurmsync.features.repair.state import RepairsReading, TheirRepair
from slurmsync.files import read_if_present
from slurmsync.gcp.listing import timestamp
from slurmsync.model.finding import FindingKind
from slurmsync.reading.readers import Readers


def read_their_repairs(readers: Readers) -> RepairsReading:
    path = readers.installation.path(readers.settings.repairs_file)
    try:
        entries = dict(json.loads(read_if_present(path) or b"{}"))
    except (OSError, ValueError, TypeError) as error:
        readers.notice(FindingKind.SETUP, f"cannot take over the repairs in {path}: {error}")
        return RepairsReading()
    repairs = {
        name: TheirRepair(
            str(entry.get("operation_id")).rpartition("/")[2] or "unknown",
            timestamp(str(entry.get("timestamp"))),
        )
        for name, entry in entries.items()
        if isinstance(entry, dict) and entry.get("status") == "REPAIR_IN_PROGRESS"
    }
    return RepairsReading(repairs)
