"""Reads the original's deeds from the log that both write, and from its rotated copies."""

import gzip
import re
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

from slurmsync.core.trial.compare import Deed
from slurmsync.core.trial.original import deed_in
from slurmsync.errors import Failure

_LINE = re.compile(r"([0-9]{4}-[0-9-]{5} [0-9:]{8})\S* INFO(?:\(\w+\))?: (.*)")


def read_deeds(log: Path, since: float) -> Iterator[Deed]:
    for path in sorted(log.parent.glob(f"{log.name}*")):
        try:
            with (gzip.open if path.suffix == ".gz" else open)(
                path, "rt", errors="replace"
            ) as file:
                for match in filter(None, map(_LINE.match, file)):
                    if deed := deed_in(match[2]):
                        at = time.mktime(time.strptime(match[1], "%Y-%m-%d %H:%M:%S"))
                        yield from (Deed(at, deed[0], name) for name in deed[1] if at >= since)
        except (OSError, EOFError, ValueError, zlib.error) as error:
            raise Failure(f"cannot read {path}: {error}") from None
