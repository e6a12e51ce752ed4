"""What a person should know: each kind of finding, with its severity and its cure."""

import re
from enum import Enum
from typing import NamedTuple


class Severity(str, Enum):
    INFO = "info"  # Recovery handles it.
    WARNING = "warning"
    CRITICAL = "critical"


class FindingKind(str, Enum):
    """docs/reference/findings.md has an entry for each."""

    SLURM = "slurm"
    GOOGLE = "google"
    DEADLINE = "deadline"
    FILES = "files"
    CONFIG = "config"
    DUTY = "duty"
    BUG = "bug"
    BRAKE = "brake"
    UNLISTED = "unlisted"
    STEP = "step"
    REFUSED = "refused"
    RETRY = "retry"
    CAPACITY = "capacity"
    JOBS = "jobs"
    JOB_LOST = "job_lost"
    JOB_HELD = "job_held"
    NEW_CONFIG = "new_config"
    CONFIG_WAITS = "config_waits"
    SLURMDBD = "slurmdbd"
    OLD_SIZE = "old_size"
    UNKNOWN = "unknown"
    LEAK = "leak"
    BOOT = "boot"
    OUT = "out"
    DRAINED = "drained"
    BARRED = "barred"
    SHARED = "shared"
    REPEAT = "repeat"
    LEFT_ALONE = "left_alone"
    ROLL = "roll"
    CHECKS = "checks"
    EXPOSED = "exposed"
    DYN = "dyn"
    SETUP = "setup"
    PAUSED = "paused"
    EXPIRED = "expired"
    UNDELIVERED = "undelivered"


class Terms(NamedTuple):
    severity: Severity
    cure: str
    single: bool = False  # All its texts have one cause, so they are one finding.
    blinds: bool = False  # Its duty has not seen everything, so that duty's findings stand.
    lingers: bool = False  # It comes and goes with Spot's weather, and is told as one spell.
    is_event: bool = False  # It has happened and is over, so its closing is not told.


_INFO, _WARNING, _CRITICAL = Severity
_EXPLAIN = "`slurmsync explain NODE` says more"
_RETRY = "then `slurmsync retry --all`"
TERMS = {
    FindingKind.SLURM: Terms(_CRITICAL, "Check slurmctld with `scontrol ping`", True, True),
    FindingKind.GOOGLE: Terms(_CRITICAL, "`slurmsync doctor` names what is missing", True, True),
    FindingKind.DEADLINE: Terms(_WARNING, "`slurmsync --debug -t` shows what is slow", True, True),
    FindingKind.FILES: Terms(_CRITICAL, "Check the disk and the files' owner", True),
    FindingKind.CONFIG: Terms(_CRITICAL, "`slurmsync doctor` says what to mend", True),
    FindingKind.DUTY: Terms(_WARNING, "`slurmsync --dry-run --debug` shows where", blinds=True),
    FindingKind.BUG: Terms(_CRITICAL, "Report it, with `slurmsync --dry-run --debug`", True, True),
    FindingKind.BRAKE: Terms(
        _CRITICAL, "If `slurmsync --dry-run` shows wrong steps, `slurmsync pause`", True
    ),
    FindingKind.UNLISTED: Terms(_CRITICAL, "`slurmsync doctor` says which cure applies", True),
    FindingKind.STEP: Terms(_WARNING, "`slurmsync history` has the details"),
    FindingKind.REFUSED: Terms(_WARNING, f"Grant or mend what Google names, {_RETRY}"),
    FindingKind.RETRY: Terms(_INFO, f"If it lasts, check Google's status, {_RETRY}", lingers=True),
    FindingKind.CAPACITY: Terms(
        _INFO, f"If it lasts, add zones or quota, or mend the image, {_RETRY}", lingers=True
    ),
    FindingKind.JOBS: Terms(
        _WARNING, "`slurmsync jobs JOBID` says why one waits", True, lingers=True
    ),
    FindingKind.JOB_LOST: Terms(_WARNING, "`slurmsync jobs JOBID` says more", is_event=True),
    FindingKind.JOB_HELD: Terms(_WARNING, "`scontrol release JOBID` lets it run again", True),
    FindingKind.NEW_CONFIG: Terms(_WARNING, "Mend the cause, and run terraform again", True),
    FindingKind.CONFIG_WAITS: Terms(_INFO, "Let the jobs end, or cancel them", True),
    FindingKind.SLURMDBD: Terms(
        _WARNING, "Check slurmdbd and its database with `sacctmgr ping`", True
    ),
    FindingKind.OLD_SIZE: Terms(_INFO, "`slurmsync status` shows the progress"),
    FindingKind.UNKNOWN: Terms(_WARNING, _EXPLAIN),
    FindingKind.LEAK: Terms(_WARNING, "The setting `clean_up` removes such VMs"),
    FindingKind.BOOT: Terms(_WARNING, "Read the VM's serial console"),
    FindingKind.OUT: Terms(_WARNING, _EXPLAIN),
    FindingKind.DRAINED: Terms(
        _WARNING,
        "`slurmsync replace NODE` gives it a new VM. "
        "If its VM is sound, `scontrol update nodename=NODE state=resume`",
    ),
    FindingKind.REPEAT: Terms(
        _WARNING,
        "`slurmsync explain NODE` lists the outages. `slurmsync retry NODES` resets the count",
    ),
    FindingKind.BARRED: Terms(_WARNING, "See `scontrol show reservation` and `sinfo`"),
    FindingKind.SHARED: Terms(_WARNING, "Look at the nodeset's image, template and scripts"),
    FindingKind.LEFT_ALONE: Terms(
        _WARNING, "Read the VM's serial console, then `slurmsync retry NODES`"
    ),
    FindingKind.ROLL: Terms(_WARNING, f"Mend what has stopped it, {_RETRY}"),
    FindingKind.CHECKS: Terms(
        _WARNING, "To skip the checks, `scontrol delete reservationname=NODE_check`"
    ),
    FindingKind.EXPOSED: Terms(_WARNING, "Save what you need from the VM now"),
    FindingKind.DYN: Terms(_WARNING, "Look at whatever makes these VMs"),
    FindingKind.SETUP: Terms(_WARNING, "Correct the settings, the config or the file"),
    FindingKind.PAUSED: Terms(_WARNING, "`slurmsync unpause` or `slurmsync release --all` ends it"),
    FindingKind.EXPIRED: Terms(_INFO, "If it is still needed, set it again", is_event=True),
    FindingKind.UNDELIVERED: Terms(_WARNING, "`slurmsync doctor --notify` sends a test", True),
}


class Finding(NamedTuple):
    """As one pass meets it. `notify/findings.py` follows it from pass to pass."""

    about: FindingKind
    text: str
    names: tuple[str, ...] = ()
    subject: str = ""  # What keeps its identity, if its text may change.
    is_error: bool = False  # It fails the pass.
    grave: bool = False  # A static node is lost to it, so it is critical if it needs a person.
    is_handled: bool = False  # A remedy is on its way, so it needs no person yet.

    @property
    def id(self) -> str:
        if TERMS[self.about].single:
            return self.about.value
        return without_numbers(f"{self.about.value}: {self.subject or self.text}")


def without_numbers(key: str) -> str:
    """A script that drains many nodes for one cause gives each its own count, address or time."""
    kind, colon, reason = key.partition(": ")
    if kind not in (FindingKind.DRAINED.value, FindingKind.OUT.value):
        return key
    return kind + colon + re.sub(r"[\w.:-]*[0-9][\w.:-]*", "N", reason)
