"""The holds and the pause. People rely on them, so their file stands apart and has a spare."""

import json
from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from pathlib import Path

from slurmsync.files import Files, read_if_present
from slurmsync.locks import short_lock
from slurmsync.model.hold import ALL, NEVER, Hold, Holds
from slurmsync.state import rows
from slurmsync.state.pause_switch import PauseSwitch, Position, position_for

_VERSION = Holds().version
_CURE = "slurmsync leaves every node alone until you run `slurmsync release --all`"
_DAMAGE = (OSError, ValueError, RecursionError)
# Any node may have been held. Nobody asked for a drain, so this hold has no owner.
_UNKNOWN = Hold(ALL, "", "the holds file is unreadable", 0, NEVER)


class HoldsFile:
    """Saved in the first folder. What is found in the others counts too, and is moved there."""

    def __init__(self, folders: Sequence[Path], files: Files) -> None:
        self._copies = [_Copy(folder, files) for folder in folders]
        self._home, *self._others = self._copies
        self._files = files

    @property
    def is_shared(self) -> bool:
        return bool(self._others)

    def read(self) -> tuple[Holds, str]:
        """The holds, and what is wrong with their files, if anything."""
        holds, problems = zip(*(copy.read() for copy in self._copies), strict=True)
        return reduce(Holds.joined, holds), "; ".join(filter(None, problems))

    def never_saved(self) -> bool:
        return not any(copy.has_files() for copy in self._copies)

    def change(self, edit: Callable[[Holds], Holds]) -> Holds:
        """Return the holds as they were before."""
        with short_lock(self._home.path.with_name("lock"), self._files):
            before, _ = self.read()
            self._home.write(edit(before))
            for other in self._others:
                other.clear()
        return before

    def switch_to_paused(self) -> None:
        """Stop the passes with no end, where there may be no room to save who did, or why."""
        self._home.switch.move(Position.ON)

    def tidy(self) -> None:
        """Mend a damaged file from its spare, and have the switch ready for a full disk."""
        holds, problem = self.read()
        can_be_mended = problem and all(hold.owner for hold in holds.holds)
        position = self._home.switch.read()
        is_in_other_folder = any(other.exists() for other in self._others)
        switch_lags = holds.pause and position in (None, Position.OFF)
        if can_be_mended or is_in_other_folder or switch_lags:
            self.change(lambda was: was)
        elif position is None:
            self._home.switch.create(Position.OFF)


class _Copy:
    """The file, its spare and the pause's switch, in one folder."""

    def __init__(self, folder: Path, files: Files) -> None:
        self.path = folder / "holds.json"
        self.switch = PauseSwitch(folder, files)
        self._spare = folder / "holds.spare.json"
        self._files = files

    def has_files(self) -> bool:
        return self.path.exists() or self._spare.exists()

    def exists(self) -> bool:
        return self.has_files() or self.switch.read() in (Position.ON, Position.TIMED)

    def read(self) -> tuple[Holds, str]:
        holds, problem = self._read_files()
        try:
            return holds._replace(pause=self._pause(holds.pause)), problem
        except OSError as error:
            return Holds((_UNKNOWN,)), f"cannot tell whether slurmsync is paused ({error})"

    def _read_files(self) -> tuple[Holds, str]:
        problem = f"{self.path} is missing"
        try:
            if (holds := _parse(self.path)) is not None:
                # A command may have saved the hold that stands in for the lost ones.
                were_lost = not all(hold.owner for hold in holds.holds)
                return holds, f"the list of held nodes was lost; {_CURE}" if were_lost else ""
        except _DAMAGE as error:
            problem = f"cannot use {self.path} ({error})"
        try:
            if (holds := _parse(self._spare)) is not None:
                return holds, f"{problem}; its spare copy is used"
            if not self.path.exists():
                return Holds(), ""
        except _DAMAGE:
            pass
        return Holds((_UNKNOWN,)), f"{problem}; {_CURE}"

    def _pause(self, saved: Hold | None) -> Hold | None:
        position = self.switch.read()
        if position is None or position is Position.OFF:
            return saved
        if saved is None:
            why = "who set it, and why, is not on record"
            return Hold(ALL, "somebody", why, self.switch.moved_at(position), NEVER)
        return saved._replace(until=NEVER) if position is Position.ON else saved

    def write(self, holds: Holds) -> None:
        content = json.dumps(rows.encode(holds), indent=1).encode()
        position = self.switch.read()
        for path in (self.path, self._spare):
            if not _has_content(path, content):
                self._files.write(path, content, 0o644)
        if position is not position_for(holds.pause):
            self.switch.move(position_for(holds.pause))

    def clear(self) -> None:
        if self.exists():
            self._spare.unlink(missing_ok=True)
            self.path.unlink(missing_ok=True)
            self.switch.move(Position.OFF)


def _has_content(path: Path, content: bytes) -> bool:
    try:
        return path.read_bytes() == content
    except OSError:
        return False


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
        hold.names()  # Raises ValueError for a damaged hostlist.
    return holds
