"""A pass's record: what it read and the state that it began with, from which it is replayed.

Rows are lists, for speed, so the names of their fields are saved beside them.
"""

import gzip
import json
import time
import zlib
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

from slurmsync.engine.features import READINGS, STATES
from slurmsync.engine.knowledge import Knowledge
from slurmsync.errors import UsageError
from slurmsync.features.reconfigure.state import ReconfigureState
from slurmsync.gate.state import Timing
from slurmsync.model.observation import Observation
from slurmsync.model.settings import Url
from slurmsync.notify.state import FindingsState
from slurmsync.state import rows
from slurmsync.state.folder import StateFolder
from slurmsync.state.parts import Kinds, Parts, shapes_of
from slurmsync.state.store import with_tables_merged

_VERSION = 1


_MOST_FILES = 500


_NAMES_IN_1_1 = {"Sighting": "FirstSeen", "Standing": "OpenFinding"}


class Record(NamedTuple):
    known: Knowledge
    errors: tuple[str, ...] = ()  # What could not be read.


def encode_record(record: Record, path: Path) -> bytes:
    known = _without_secrets(record.known)
    read: list[NamedTuple] = [known.seen, *(known.reading(kind) for kind in READINGS)]
    remembered = [known.state(kind) for kind in STATES]
    fields = dict(each for kind in (Observation, *READINGS, *STATES) for each in _rows_in(kind))
    fields["Record"] = ("observation", "memory", "errors")
    fields["Observation"] = tuple(name for part in read for name in part._fields)
    fields["Memory"] = tuple(name for part in remembered for name in part._fields)
    row = [[*chain(*read)], [*chain(*remembered)], record.errors]
    document = {"slurmsync_record": _VERSION, "fields": fields, "record": row}
    content = json.dumps(document, default=cache(rows.encode), separators=(",", ":")).encode()
    return gzip.compress(content, 1) if path.suffix == ".gz" else content


def _without_secrets(known: Knowledge) -> Knowledge:
    """No decision rests on these, and they may quote the cluster's config."""
    settings = known.seen.settings._replace(notify_url=Url(""), notify_command=())
    timing = known.state(Timing)
    heartbeat = {key: row._replace(problems=()) for key, row in timing.heartbeat.items()}
    return known._replace(seen=known.seen._replace(settings=settings)).remembering(
        FindingsState(),
        known.state(ReconfigureState)._replace(config_failures={}),
        timing._replace(heartbeat=heartbeat),
    )


def _rows_in(shape: Any) -> Iterator[tuple[str, tuple[str, ...]]]:
    """The types of row anywhere inside this one, with their fields."""
    is_row = hasattr(shape, "_fields")
    for inner in shape.__annotations__.values() if is_row else get_args(shape):
        if hasattr(inner, "_fields"):
            yield inner.__name__, inner._fields
        yield from _rows_in(inner)


def read_record(path: Path) -> Record:
    try:
        content = path.read_bytes()
        document = json.loads(gzip.decompress(content) if path.suffix == ".gz" else content)
        version = document["slurmsync_record"]
        if version != _VERSION:
            raise ValueError(f"its format is {version}, and ours is {_VERSION}")
        record = _decode(document["record"], document["fields"])
    except UnicodeError:
        raise UsageError(
            f"{path}: it is not JSON; a compressed record's name ends in .gz"
        ) from None
    except (LookupError, TypeError, AttributeError):
        raise UsageError(f"{path}: it is not the record of a pass") from None
    except (OSError, EOFError, ValueError, RecursionError, zlib.error) as error:
        why = getattr(error, "strerror", None) or error
        raise UsageError(f"{path}: cannot read it as the record of a pass: {why}") from None
    return record


def _decode(row: list[Any], fields: Mapping[str, list[str]]) -> Record:
    def by_name(kind: str, values: list[Any]) -> dict[str, Any]:
        return dict(zip(fields[kind], values, strict=True))

    def decoded(values: Mapping[str, Any], kinds: Kinds) -> dict[str, Any]:
        shapes = shapes_of(kinds)
        return {n: rows.decode(values[n], shapes[n], fields) for n in values if n in shapes}

    fields = {_NAMES_IN_1_1.get(kind, kind): names for kind, names in fields.items()}
    record = by_name("Record", row)
    read = by_name("Observation", record["observation"])
    remembered = with_tables_merged(by_name("Memory", record["memory"]))
    memory = {name: table for name, table in decoded(remembered, STATES).items() if table}
    seen = Observation(**decoded(read, [Observation]))
    known = Knowledge(seen, Parts(memory), Parts(decoded(read, READINGS)))
    return Record(known, rows.decode(record["errors"], tuple[str, ...]))


def keep_record(record: Record, kind: Literal["down", "removal"], state: StateFolder) -> Path:
    """Save it among the latest. Those of DOWNs, which Spot VMs bring by the minute, go first."""
    folder = state.path / "records"
    moment = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(record.known.seen.now))
    taken = sorted(
        folder.glob("*.json.gz"), key=lambda p: ("-removal" in p.name, p.name), reverse=True
    )
    names = (f"{moment}-{kind}{n or ''}.json.gz" for n in range(len(taken) + 1))
    path = next(folder / name for name in names if not (folder / name).exists())
    content = encode_record(record, path)
    room = state.most_bytes - len(content)
    for number, older in enumerate(taken, 2):
        room -= older.stat().st_size
        if room < 0 or number > _MOST_FILES:
            older.unlink(missing_ok=True)
    state.files.write(path, content)
    return path
