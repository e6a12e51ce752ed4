"""The holds and the pause. People rely on them, so their file stands apart and has a spare."""

import json
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from slurmsync.core.model.hold import ALL, NEVER, Hold, Holds
from slurmsync.files import Files, read_if_present
from slurmsync.locks import short_lock
from slurmsync.state import rows

_VERSION = Holds().version
_CURE = "every node is left alone until `slurmsync release --all`"


class HoldsFile:
    def __init__(self, folder: Path, files: Files) -> None:
        self.path, self._spare = folder / "holds.json", folder / "holds.spare.json"
        self._files = files

    def read(self) -> tuple[Holds, str]:
        """The holds, and what is wrong with the file, if anything."""
        problem = f"{self.path} is missing"
        try:
            if (holds := _parse(self.path)) is not None:
                # A command may have saved the hold that stands in for the lost ones.
                return holds, "" if all(
                    hold.owner for hold in holds.holds
                ) else f"holds were lost; {_CURE}"
        except (OSError, ValueError, RecursionError) as error:
            problem = f"cannot use {self.path} ({error})"
        try:
            if (holds := _parse(self._spare)) is not None:
                return holds, f"{problem}; its spare copy is used"
            if not self.path.exists():
                return Holds(), ""
        except (OSError, ValueError, RecursionError):
            pass
        # Any node may have been held. Nobody asked for a drain, so this hold has no owner.
        unknown = Hold(ALL, "", "the holds file is unreadable", 0, NEVER)
        return Holds((unknown,)), f"{problem}; {_CURE}"

    def never_saved(self) -> bool:
        return not (self.path.exists() or self._spare.exists())

    def change(self, edit: Callable[[Holds], Holds]) -> Holds:
        """Return the holds as they were before."""
        with short_lock(self.path.with_name("lock"), self._files):
            before, _ = self.read()
            content = json.dumps(rows.encode(edit(before)), indent=1).encode()
            for path in (self.path, self._spare):
                self._files.write(path, content, 0o644)
        return before


def _parse(path: Path) -> Holds | None:
    content = read_if_present(path)
    return None if content is None else _decode(content)


@lru_cache(maxsize=1)  # The file is read before every step.
def _decode(content: bytes) -> Holds:
    document = json.loads(content)
    if not isinstance(document, dict) or document.get("version") != _VERSION:
        raise ValueError(f"it is not a holds file of format {_VERSION}")
    holds: Holds = rows.decode(document, Holds)
    for hold in holds.holds:
        hold.names()
    return holds
