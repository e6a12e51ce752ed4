"""A pass's record: its observation and the memory that it began with, from which it is replayed."""

import gzip
import json
import time
import zlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

from slurmsync.errors import UsageError
from slurmsync.model.memory import Memory
from slurmsync.model.observation import Observation
from slurmsync.model.settings import Url
from slurmsync.state import rows
from slurmsync.state.folder import StateFolder

_VERSION = 1
_MOST_FILES = 500
_NAMES_IN_1_1 = {"Sighting": "FirstSeen", "Standing": "OpenFinding"}


class Record(NamedTuple):
    observation: Observation
    memory: Memory
    errors: tuple[str, ...] = ()  # What could not be read.


def encode_record(record: Record, path: Path) -> bytes:
    """Rows are lists, for speed, so the names of their fields are saved beside them."""
    # No decision rests on these, and they may quote the cluster's config.
    memory = record.memory._replace(config_failures={}, notices={}, findings={})
    settings = record.observation.settings._replace(notify_url=Url(""), notify_command=())
    record = record._replace(observation=record.observation._replace(settings=settings))
    beats = {key: row._replace(problems=()) for key, row in memory.heartbeat.items()}
    document = {
        "slurmsync_record": _VERSION,
        "fields": dict(_fields_in(Record)),
        "record": record._replace(memory=memory._replace(heartbeat=beats)),
    }
    content = json.dumps(document, default=cache(rows.encode), separators=(",", ":")).encode()
    return gzip.compress(content, 1) if path.suffix == ".gz" else content


def read_record(path: Path) -> Record:
    try:
        content = path.read_bytes()
        document = json.loads(gzip.decompress(content) if path.suffix == ".gz" else content)
        if (version := document["slurmsync_record"]) != _VERSION:
            raise ValueError(f"its format is {version}, and ours is {_VERSION}")
        record: Record = rows.decode(document["record"], Record, _renamed(document["fields"]))
    except UnicodeError:
        raise UsageError(
            f"{path}: it is not JSON; a compressed record's name ends in .gz"
        ) from None
    except (LookupError, TypeError):
        raise UsageError(f"{path}: it is not the record of a pass") from None
    except (OSError, EOFError, ValueError, RecursionError, zlib.error) as error:
        why = getattr(error, "strerror", None) or error
        raise UsageError(f"{path}: cannot read it as the record of a pass: {why}") from None
    return record


def _renamed(fields: dict[str, list[str]]) -> dict[str, list[str]]:
    return {_NAMES_IN_1_1.get(row, row): names for row, names in fields.items()}


def keep_record(record: Record, kind: Literal["down", "removal"], state: StateFolder) -> Path:
    """Save it among the latest. Those of DOWNs, which Spot VMs bring by the minute, go first."""
    folder = state.path / "records"
    moment = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(record.observation.now))
    taken = sorted(
        folder.glob("*.json.gz"), key=lambda p: ("-removal" in p.name, p.name), reverse=True
    )
    names = (f"{moment}-{kind}{n or ''}.json.gz" for n in range(len(taken) + 1))
    path = next(folder / name for name in names if not (folder / name).exists())
    content = encode_record(record, path)
    room = state.most_bytes - len(content)
    for number, older in enumerate(taken, 2):
        if (room := room - older.stat().st_size) < 0 or number > _MOST_FILES:
            older.unlink(missing_ok=True)
    state.files.write(path, content)
    return path


def _fields_in(shape: Any) -> Iterator[tuple[str, tuple[str, ...]]]:
    is_row = hasattr(shape, "_fields")
    if is_row:
        yield shape.__name__, shape._fields
    for inner in shape.__annotations__.values() if is_row else get_args(shape):
        yield from _fields_in(inner)
