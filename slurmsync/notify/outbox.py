"""Messages that have yet to be delivered: a file each, in a folder for each channel."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path

from slurmsync.files import Files, read_if_present

_MOST = 200


class Outbox:
    def __init__(self, folder: Path, files: Files) -> None:
        self.folder, self._files, self._numbers = folder, files, count()
        self._unsaved: dict[Path, bytes] = {}  # A full disk is worth telling of too.

    def post(self, channels: Iterable[str], message: Mapping[str, object], now: float) -> None:
        name, content = f"{now:015.3f}-{next(self._numbers):04}.json", json.dumps(message).encode()
        for path in (self.folder / channel / name for channel in channels):
            try:
                self._files.write(path, content)
                for old in self._saved(path.parent.name)[:-_MOST]:
                    old.unlink()
            except OSError:
                self._unsaved[path] = content

    def waiting(self, channel: str) -> Iterator[tuple[Path, bytes]]:
        """Oldest first."""
        unsaved = (path for path in self._unsaved if path.parent.name == channel)
        for path in sorted({*self._saved(channel), *unsaved}):
            if content := self._unsaved.get(path) or read_if_present(path):
                yield path, content

    def note_failure(self, channel: str, why: str) -> None:
        with suppress(OSError):
            self._files.write(self.folder / channel / "error", why.encode(errors="replace"))

    def stuck(self, channel: str, before: float) -> str:
        """Why a message from before that time is still here, if one is."""
        with suppress(OSError, IndexError):
            if self._saved(channel)[0].name < f"{before:015.3f}":
                return (self.folder / channel / "error").read_text(errors="replace")
        return ""

    def _saved(self, channel: str) -> list[Path]:
        return sorted((self.folder / channel).glob("[0-9]*.json"))
