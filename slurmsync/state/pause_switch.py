"""Whether slurmsync is paused, as the name of one empty file.

A name has no content to damage, and a rename needs no room on the disk.
"""

import os
from enum import Enum
from pathlib import Path

from slurmsync.files import Files
from slurmsync.model.hold import NEVER, Hold


class Position(Enum):
    """The safest first, which counts if there is more than one file."""

    ON = "pause.on"
    TIMED = "pause.timed"  # The holds file says until when.
    OFF = "pause.off"


def position_for(pause: Hold | None) -> Position:
    if pause is None:
        return Position.OFF
    return Position.TIMED if pause.until < NEVER else Position.ON


class PauseSwitch:
    def __init__(self, folder: Path, files: Files) -> None:
        self._folder, self._files = folder, files

    def read(self) -> Position | None:
        """None if there is no switch yet."""
        return next((each for each in Position if (self._folder / each.value).exists()), None)

    def moved_at(self, position: Position) -> float:
        return (self._folder / position.value).stat().st_ctime

    def move(self, position: Position) -> None:
        target = self._folder / position.value
        for path in (self._folder / each.value for each in Position if each is not position):
            if path.exists():
                path.replace(target)
        self.create(position)

    def create(self, position: Position) -> None:
        self._files.make_folder(self._folder)
        os.close(self._files.open(self._folder / position.value, os.O_WRONLY))
