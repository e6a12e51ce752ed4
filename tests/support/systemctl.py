"""Plays a running systemd for the role: remembers which units are active, and obeys conditions.

Unit files are enabled and disabled by the real systemctl, which can do that without a daemon.
"""

import os
import re
import sys
from pathlib import Path

UNITS = Path("/etc/systemd/system")
ACTIVE = Path("/run/systemd/active")
LOADED = Path("/run/systemd/loaded")
JOURNAL = Path("/run/systemd/journal.txt")


def reload():
    """Like the real one, this sees a changed drop-in only after a reload."""
    for old in LOADED.iterdir():
        old.unlink()
    for drop_in in UNITS.glob("*.d/*.conf"):
        with open(LOADED / drop_in.parent.stem, "a") as loaded:
            loaded.write(drop_in.read_text())


def may_start(unit):
    text = (LOADED / unit).read_text() if (LOADED / unit).exists() else ""
    return not any(map(os.path.exists, re.findall(r"^ConditionPathExists=!(.*)", text, re.M)))


def main(verb, unit=""):
    if verb == "daemon-reload":
        reload()
    elif verb == "show":
        print("LoadState=loaded")
        print(f"ActiveState={'active' if (ACTIVE / unit).exists() else 'inactive'}")
    elif verb == "is-active":
        sys.exit(0 if (ACTIVE / unit).exists() else 3)
    elif verb in ("start", "restart", "stop"):
        with open(JOURNAL, "a") as journal:
            print(verb, unit, file=journal)
        (ACTIVE / unit).unlink(missing_ok=True)
        if verb != "stop" and may_start(unit):
            (ACTIVE / unit).touch()
    else:
        os.execv("/bin/systemctl", ["systemctl", "--root=/", verb, unit])


if __name__ == "__main__":
    main(*(word for word in sys.argv[1:] if not word.startswith("-")))
