"""The holds file. People rely on it, so it is apart from the state and has a spare copy."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from slurmsync.core.holds import ALL, Hold
from slurmsync.files import Files, read_if_present
from slurmsync.locks import short_lock
from slurmsync.state import rows

_VERSION = 1
_NEVER = 2**33


class Holds(NamedTuple):
    holds: tuple[Hold, ...] = ()
    spared: str = ""  # The nodes that we, not the site, added to SuspendExcNodes.
    version: int = _VERSION


class HoldsFile:
    def __init__(self, folder: Path, files: Files) -> None:
        self.path, self._spare = folder / "holds.json", folder / "holds.spare.json"
        self._files = files

    def read(self) -> tuple[Holds, str]:
        """The holds, and what is wrong with the file, if anything."""
        problem = f"{self.path} is missing"
        try:
            if (holds := _parse(self.path)) is not None:
                return holds, ""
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
        unknown = Hold(ALL, "", "the holds file is unreadable", 0, _NEVER)
        cure = "every node is left alone until `slurmsync release --all`"
        return Holds((unknown,)), f"{problem}; {cure}"

    def change(self, edit: Callable[[Holds], Holds]) -> Holds:
        """Return the holds as they were before."""
        with short_lock(self.path.with_name("lock"), self._files):
            before, _ = self.read()
            content = json.dumps(rows.encode(edit(before)), indent=1).encode()
            for path in (self.path, self._spare):
                self._files.write(path, content, 0o644)
        return before


def _parse(path: Path) -> Holds | None:
    if (content := read_if_present(path)) is None:
        return None
    document = json.loads(content)
    if not isinstance(document, dict) or document.get("version") != _VERSION:
        raise ValueError(f"it is not a holds file of format {_VERSION}")
    holds: Holds = rows.decode(document, Holds, 0)
    for hold in holds.holds:
        hold.names()
    return holds
