"""The files in the state folder."""

import json
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from zlib import crc32

from slurmsync.config.installation import Installation
from slurmsync.files import Files, read_if_present
from slurmsync.model.orders import Change
from slurmsync.notify.outbox import Outbox
from slurmsync.state import rows
from slurmsync.state.daily import DailyFiles
from slurmsync.state.holds import HoldsFile
from slurmsync.state.journal import Journal
from slurmsync.state.parts import Kinds
from slurmsync.state.store import Store

_CHECKSUMS = 2**24  # As a time, that is in 1970.


class StateFolder:
    def __init__(
        self,
        installation: Installation,
        files: Files,
        states: Kinds,
        find_shared: Callable[[], Path | None],
    ) -> None:
        self._states = states
        self._find_shared = find_shared
        folder = self.path = installation.state_dir
        self.files, self.most_bytes = files, installation.settings.journal_megabytes * 2**20
        self.shadow_store = Store(folder / "shadow", files, states)
        self.store = (
            self.shadow_store if installation.settings.shadow else Store(folder, files, states)
        )
        self.trial = Journal(folder / "shadow/trial.jsonl", files, self.most_bytes)
        self.ended_incidents = Journal(folder / "jobs.jsonl", files, self.most_bytes // 4)
        self.ended_outages = DailyFiles(folder / "outages", files, self.most_bytes * 5)
        self.outbox = Outbox(folder / "outbox", files)
        self._hang_path = installation.path(f"{installation.settings.pid_file}.hung")
        self.is_standby = False
        self.change_path = folder / "reconfigure.json"
        self.failed_change: Change | None = None  # In this run, whether or not it could be saved.

    def stand_by(self) -> None:
        """A standby sees no node, so it must not touch what the controller in charge has found."""
        self.store = Store(self.store.path.parent / "standby", self.files, self._states)
        self.is_standby = True

    @cached_property
    def holds(self) -> HoldsFile:
        shared = self._find_shared()
        return HoldsFile([shared, self.path] if shared else [self.path], self.files)

    @cached_property
    def journal(self) -> Journal:
        from slurmsync.state.history import LASTING

        return Journal(self.path / "journal.jsonl", self.files, self.most_bytes, LASTING)

    def may_tell_unsaved(self, critical: Iterable[str], now: float) -> bool:
        """While nothing can be saved: once an hour, and at once if the critical findings change.

        Setting a file's times takes no space, so the lock file's hold the time and a checksum.
        """
        lock = self.store.path.with_name("lock")
        checksum = crc32(ascii(sorted(critical)).encode()) % _CHECKSUMS
        with suppress(OSError):
            was = lock.stat()
            if was.st_atime == checksum and abs(now - was.st_mtime) < 3600:
                return False
            os.utime(lock, (checksum, now))
        return True

    def may_tell_of_a_hang(self, now: float) -> bool:
        """While this folder hangs: once an hour. The time is kept beside the pid file."""
        with suppress(OSError), open(self.files.open(self._hang_path, os.O_RDWR), "r+b") as file:
            with suppress(ValueError):
                if abs(now - float(file.read(100))) < 3600:
                    return False
            file.seek(0)
            file.truncate()
            file.write(f"{now}\n".encode())
        return True

    def end_unsaved(self) -> float | None:
        """When findings were last told that could not be saved, if they were. Only once."""
        lock = self.store.path.with_name("lock")
        with suppress(OSError):
            was = lock.stat()
            if was.st_atime < _CHECKSUMS:
                os.utime(lock)
                return was.st_mtime
        return None

    def unfinished_change(self) -> Change | None:
        """Raises ValueError."""
        content = read_if_present(self.change_path)
        return None if content is None else rows.decode(json.loads(content), Change)

    def set_change_aside(self) -> None:
        """Its hash is blank, so the original makes the whole change again."""
        if self.change_path.exists():
            self.change_path.replace(self.change_path.with_suffix(".abandoned"))

    def save_change(self, change: Change) -> None:
        self.files.write(self.change_path, json.dumps(rows.encode(change)).encode())
