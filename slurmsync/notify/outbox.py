"""Messages that have yet to be delivered: a file each, in a folder for each channel."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from slurmsync.files import Files, read_if_present
from slurmsync.state import rows

_MOST = 200  # Besides those of critical findings, which are all kept.
_CRITICAL = "-critical"


class Message(NamedTuple):
    path: Path  # Named TIME-NUMBER-FINDING, and then -critical if it is.
    content: bytes

    @property
    def is_critical(self) -> bool:
        return _is_critical(self.path)

    @property
    def time(self) -> float:
        return float(self.path.stem.partition("-")[0])


class LastTry(NamedTuple):
    """How a channel has fared."""

    at: float = 0
    failure: str = ""  # In words that never hold the URL.
    since: float = 0  # When its failures began.
    not_before: float = 0
    needs_a_person: bool = False  # Waiting will not mend it, or a message has been given up.
    unanswered: str = ""  # The message that it has had once, without saying that it took it.
    destination: int = 0  # A checksum. Another URL or command starts afresh.


class Outbox:
    def __init__(self, folder: Path, files: Files) -> None:
        self.folder, self._files, self._numbers = folder, files, count()
        self._unsaved: dict[Path, bytes] = {}  # A full disk is worth telling of too.

    def post(
        self,
        channels: Iterable[str],
        body: Mapping[str, object],
        finding: str,
        is_critical: bool,
        now: float,
    ) -> list[Path]:
        about = f"{crc32(finding.encode(errors='replace')):08x}{_CRITICAL if is_critical else ''}"
        name = f"{now:015.3f}-{next(self._numbers):04}-{about}.json"
        paths = [self.folder / channel / name for channel in channels]
        content = json.dumps(body).encode()
        for path in paths:
            self._keep(path, content)
        return paths

    def _keep(self, path: Path, content: bytes) -> None:
        try:
            self._files.write(path, content)
        except OSError:
            self._unsaved[path] = content

    def trim(self, channel: str) -> None:
        _, others = _by_urgency(self._paths(channel))
        self.remove(others[:-_MOST])

    def remove(self, paths: Iterable[Path]) -> None:
        for path in paths:
            self._unsaved.pop(path, None)
            with suppress(OSError):
                path.unlink()

    def waiting(self, channel: str) -> Iterator[Message]:
        """Those of critical findings first. The turns of one finding stay in their order."""
        urgent, others = _by_urgency(self._paths(channel))
        for path in (*urgent, *others):
            with suppress(OSError):
                if content := self._unsaved.get(path) or read_if_present(path):
                    yield Message(path, content)

    def last_try(self, channel: str) -> LastTry:
        with suppress(OSError, ValueError):
            stored = json.loads((self.folder / channel / "last-try").read_bytes())
            last: LastTry = rows.decode(stored, LastTry)
            return last
        return LastTry()

    def note_try(self, channel: str, last: LastTry) -> None:
        with suppress(OSError):
            self._files.write(
                self.folder / channel / "last-try", json.dumps(rows.encode(last)).encode()
            )

    def _paths(self, channel: str) -> list[Path]:
        paths = {path for path in list(self._unsaved) if path.parent.name == channel}
        with suppress(OSError):
            paths.update((self.folder / channel).glob(f"{'[0-9]' * 11}.[0-9][0-9][0-9]-*.json"))
        return sorted(paths)


class OutboxInMemory(Outbox):
    """For one delivery, while the disk hangs."""

    def __init__(self) -> None:
        self.folder, self._numbers, self._unsaved = Path(), count(), {}

    def _keep(self, path: Path, content: bytes) -> None:
        self._unsaved[path] = content

    def remove(self, paths: Iterable[Path]) -> None:
        for path in paths:
            self._unsaved.pop(path, None)

    def last_try(self, channel: str) -> LastTry:
        return LastTry()

    def note_try(self, channel: str, last: LastTry) -> None:
        pass

    def _paths(self, channel: str) -> list[Path]:
        return sorted(path for path in list(self._unsaved) if path.parent.name == channel)


def _is_critical(path: Path) -> bool:
    return path.stem.endswith(_CRITICAL)


def _by_urgency(paths: list[Path]) -> tuple[list[Path], list[Path]]:
    def finding_of(path: Path) -> str:
        return path.stem.removesuffix(_CRITICAL).rpartition("-")[2]

    critical = {finding_of(path) for path in paths if _is_critical(path)}
    urgent = [path for path in paths if finding_of(path) in critical]
    return urgent, [path for path in paths if finding_of(path) not in critical]
