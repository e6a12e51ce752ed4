"""Holds each write to the rule that the journal has its intent first."""

import json
from contextlib import suppress

import hostlist

from tests.soak.record import Violation

_NEVER_WITHOUT = (
    "reset",
    "perform_maintenance",
    "delete",
    "delete_policy",
    "power_down_force",
    "report_host",
    "place",
)
_SENT_AS = {"idle": ("resume", "undrain"), "reload": ("reload", "restart")}


class Journal:
    """What one process has added. It is read as a call leaves, since the soak also corrupts it."""

    def __init__(self, world):
        self._path = world.site.state_dir / "journal.jsonl"
        self.is_refused = False  # The disk was full.
        self._intents, self._offset = set(), 0
        self.skip_to_end()

    def skip_to_end(self):
        self._offset = self._path.stat().st_size if self._path.exists() else 0

    def catch_up(self):
        if not self._path.exists():
            return
        with open(self._path, "rb") as file:
            file.seek(self._offset)
            for line in file:
                with suppress(ValueError):
                    if (row := json.loads(line))["outcome"] == "sending":
                        names = hostlist.expand_hostlist(row["name"])
                        self._intents.update((row["action"], name) for name in names)
                        if row["action"] == "place":  # Before 25.05, that is done by a reload.
                            self._intents.add(("reload", "slurmctld"))
            self._offset = file.tell()

    def check(self, action, names, is_a_rescue=False):
        """Only a controller that does not answer may be restarted without the journal."""
        actions = _SENT_AS.get(action, (action,))
        missing = [name for name in names if all((a, name) not in self._intents for a in actions)]
        is_one_tpu = action in ("delete", "start", "stop") and len(missing) < len(names)
        needed = action in _NEVER_WITHOUT or ("restart" in actions and not is_a_rescue)
        if missing and not is_one_tpu and (needed or not self.is_refused):
            raise Violation(f"a {action} is not in the journal", missing)
