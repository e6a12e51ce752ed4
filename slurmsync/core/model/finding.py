"""What a person should know: each kind of finding, with its severity and its cure."""

from enum import Enum
from typing import NamedTuple


class Severity(str, Enum):
    INFO = "info"  # Recovery handles it.
    WARNING = "warning"
    CRITICAL = "critical"


class About(str, Enum):
    """docs/runbook.md has an entry for each."""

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
    NEW_CONFIG = "new_config"
    CONFIG_WAITS = "config_waits"
    SLURMDBD = "slurmdbd"
    OLD_SIZE = "old_size"
    UNKNOWN = "unknown"
    LEAK = "leak"
    BOOT = "boot"
    OUT = "out"
    DRAINED = "drained"
    SHARED = "shared"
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
_RETRY = "then `slurmsync retry`"
TERMS = {
    About.SLURM: Terms(_CRITICAL, "Check slurmctld with `scontrol ping`", True, True),
    About.GOOGLE: Terms(_CRITICAL, "`slurmsync doctor` names what is missing", True, True),
    About.DEADLINE: Terms(_WARNING, "`slurmsync --debug -t` shows what is slow", True, True),
    About.FILES: Terms(_CRITICAL, "Check the disk and the files' owner", True),
    About.CONFIG: Terms(_CRITICAL, "`slurmsync doctor` says what to mend", True),
    About.DUTY: Terms(_WARNING, "`slurmsync --dry-run --debug` shows where", blinds=True),
    About.BUG: Terms(_CRITICAL, "Report it, with `slurmsync --dry-run --debug`", True, True),
    About.BRAKE: Terms(_CRITICAL, "If `--dry-run` shows wrong steps, `slurmsync pause`", True),
    About.UNLISTED: Terms(_CRITICAL, "`slurmsync doctor` says which cure applies", True),
    About.STEP: Terms(_WARNING, "`slurmsync history` has the details"),
    About.REFUSED: Terms(_WARNING, f"Grant or mend what Google names, {_RETRY}"),
    About.RETRY: Terms(_INFO, f"If it lasts, check Google's status, {_RETRY}", lingers=True),
    About.CAPACITY: Terms(
        _INFO, f"If it lasts, add zones or quota, or mend the image, {_RETRY}", lingers=True
    ),
    About.JOBS: Terms(_WARNING, "`slurmsync jobs JOBID` says why one waits", True, lingers=True),
    About.NEW_CONFIG: Terms(_WARNING, "Mend the cause, and run terraform again", True),
    About.CONFIG_WAITS: Terms(_INFO, "Let the jobs end, or cancel them", True),
    About.SLURMDBD: Terms(_WARNING, "Check slurmdbd and its database with `sacctmgr ping`", True),
    About.OLD_SIZE: Terms(_INFO, "`slurmsync status` shows the progress"),
    About.UNKNOWN: Terms(_WARNING, _EXPLAIN),
    About.LEAK: Terms(_WARNING, "The setting `clean_up` removes such VMs"),
    About.BOOT: Terms(_WARNING, "Read the VM's serial console"),
    About.OUT: Terms(_WARNING, _EXPLAIN),
    About.DRAINED: Terms(_WARNING, "`scontrol update nodename=NODE state=resume` ends it"),
    About.SHARED: Terms(_WARNING, "Look at the nodeset's image, template and scripts"),
    About.LEFT_ALONE: Terms(_WARNING, f"Read the VM's serial console, {_RETRY}"),
    About.ROLL: Terms(_WARNING, f"Mend what has stopped it, {_RETRY}"),
    About.CHECKS: Terms(_WARNING, "To skip the checks, delete the reservation NODE_check"),
    About.EXPOSED: Terms(_WARNING, "Save what you need from the VM now"),
    About.DYN: Terms(_WARNING, "Look at whatever makes these VMs"),
    About.SETUP: Terms(_WARNING, "Correct the settings, the config or the file"),
    About.PAUSED: Terms(_WARNING, "`slurmsync unpause` or `release --all` ends it"),
    About.EXPIRED: Terms(_INFO, "If it is still needed, set it again", is_event=True),
    About.UNDELIVERED: Terms(_WARNING, "`slurmsync doctor --notify` sends a test", True),
}


class Finding(NamedTuple):
    """As one pass meets it."""

    about: About
    text: str
    names: tuple[str, ...] = ()
    subject: str = ""  # What keeps its identity, if its text may change.
    is_error: bool = False  # It fails the pass.
    grave: bool = False  # A static node is lost to it, so it is critical if it needs a person.

    @property
    def id(self) -> str:
        if TERMS[self.about].single:
            return self.about.value
        return f"{self.about.value}: {self.subject or self.text}"
