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
_EXPLAIN = "To see more, run `slurmsync explain NODE`"
_RETRY = "To try again at once, run `slurmsync retry NODES`"
# A failed request may be for a placement policy or an orphan, which `retry` takes no name of.
_RETRY_ALL = "To try every failed request again at once, run `slurmsync retry --all`"
TERMS = {
    FindingKind.SLURM: Terms(
        _CRITICAL, "Check slurmctld with `scontrol ping`, and start it if it is down", True, True
    ),
    FindingKind.GOOGLE: Terms(
        _CRITICAL,
        "Run `slurmsync doctor`, which names a missing IAM role or a network fault",
        True,
        True,
    ),
    FindingKind.DEADLINE: Terms(
        _WARNING, "To see what is slow, run `slurmsync --dry-run --debug -t`", True, True
    ),
    FindingKind.FILES: Terms(
        _CRITICAL, "Check the free space on that disk, and the owner of the file", True
    ),
    FindingKind.CONFIG: Terms(
        _CRITICAL, "Correct the file. `slurmsync doctor` says what is wrong with it", True
    ),
    FindingKind.DUTY: Terms(
        _WARNING, "To see where it fails, run `slurmsync --dry-run --debug`", blinds=True
    ),
    FindingKind.BUG: Terms(
        _CRITICAL, "Report this bug, with the output of `slurmsync --dry-run --debug`", True, True
    ),
    FindingKind.BRAKE: Terms(
        _CRITICAL,
        "To see each change and its cause, run `slurmsync --dry-run`. If they are right, "
        "`slurmsync --release-brake` allows them now",
        True,
    ),
    FindingKind.UNLISTED: Terms(
        _CRITICAL, "Run `slurmsync doctor`, which says what to change in Slurm", True
    ),
    FindingKind.STEP: Terms(_WARNING, "To see what was tried, run `slurmsync history`"),
    FindingKind.REFUSED: Terms(
        _WARNING, f"Grant the permission, or correct what Google's error names. {_RETRY_ALL}"
    ),
    FindingKind.RETRY: Terms(
        _INFO, f"If this lasts, check Google Cloud's status page. {_RETRY_ALL}", lingers=True
    ),
    FindingKind.CAPACITY: Terms(
        _INFO,
        f"If this lasts, add zones or raise the quota. {_RETRY}",
        lingers=True,
    ),
    FindingKind.JOBS: Terms(
        _WARNING, "To see what the job waits for, run `slurmsync jobs JOBID`", True, lingers=True
    ),
    FindingKind.JOB_LOST: Terms(
        _WARNING,
        "Tell the job's owner. To see what happened, run `slurmsync jobs JOBID`",
        is_event=True,
    ),
    FindingKind.JOB_HELD: Terms(
        _WARNING,
        "Look for the cause in slurmd's log. To let the job run again, run "
        "`scontrol release JOBID`",
        True,
    ),
    FindingKind.NEW_CONFIG: Terms(
        _WARNING,
        "If the config is at fault, correct the blueprint and deploy it again. To see what is "
        "left to apply, run `slurmsync --dry-run`",
        True,
    ),
    FindingKind.CONFIG_WAITS: Terms(
        _INFO, "Wait for those jobs to end, or cancel them with scancel", True
    ),
    FindingKind.SLURMDBD: Terms(
        _WARNING, "Check slurmdbd with `sacctmgr ping`. Restart it, or repair its database", True
    ),
    FindingKind.OLD_SIZE: Terms(
        _INFO, "You need not act. To see the progress, run `slurmsync status`"
    ),
    FindingKind.UNKNOWN: Terms(_WARNING, _EXPLAIN),
    FindingKind.LEAK: Terms(
        _WARNING,
        "For its zone and a link to Google's console, run `slurmsync explain NODE`",
    ),
    FindingKind.BOOT: Terms(
        _WARNING,
        "To see how far the boot got, run `slurmsync explain NODE`. Then read the VM's serial "
        "console",
    ),
    FindingKind.OUT: Terms(_WARNING, _EXPLAIN),
    FindingKind.DRAINED: Terms(
        _WARNING,
        "To delete its VM and get a new one, run `slurmsync replace NODE`. To use the node as it "
        "is, run `scontrol update nodename=NODE state=resume`",
    ),
    FindingKind.REPEAT: Terms(
        _WARNING,
        "To list the outages, run `slurmsync explain NODE`. To only dismiss this warning, run "
        "`slurmsync retry NODES`. To delete the VM and get a new one, run `slurmsync replace NODE`",
    ),
    FindingKind.BARRED: Terms(
        _WARNING,
        "To see who has reserved the node, run `scontrol show reservation`. To see its "
        "partitions, run `sinfo`",
    ),
    FindingKind.SHARED: Terms(
        _WARNING,
        f"Look for a common cause in the nodeset's image, template, scripts or network. {_RETRY}",
    ),
    FindingKind.LEFT_ALONE: Terms(
        _WARNING,
        "Look for the cause in the VM's serial console. To try again at once, run "
        "`slurmsync retry NODES`",
    ),
    FindingKind.ROLL: Terms(
        _WARNING,
        "To see which nodes take no jobs, run `slurmsync status`. When the cause is fixed, "
        "go on with `slurmsync retry NODES`",
    ),
    FindingKind.CHECKS: Terms(
        _WARNING,
        "To return a node without its checks, run `scontrol delete reservationname=NODE_check`",
    ),
    FindingKind.EXPOSED: Terms(_WARNING, "Copy what you need from the VM now"),
    FindingKind.DYN: Terms(
        _WARNING, "slurmsync does not create the VMs of a nodeset_dyn, so check whatever does"
    ),
    FindingKind.SETUP: Terms(
        _WARNING, "Correct what this names. `slurmsync doctor` checks the settings and the config"
    ),
    FindingKind.PAUSED: Terms(
        _WARNING,
        "To end a pause, run `slurmsync unpause`. To end a hold on all nodes, run "
        "`slurmsync release --all`",
    ),
    FindingKind.EXPIRED: Terms(
        _INFO,
        "If you still need the hold or the pause, set it again",
        is_event=True,
    ),
    FindingKind.UNDELIVERED: Terms(
        _WARNING, "Check that setting, then send a test with `slurmsync doctor --notify`", True
    ),
}


# Nodes or jobs with one cause share one text, so a text cannot name them. If it opens with one of
# these, `notify/commands.py` puts the names there.
THE_NODE, THE_VM, THE_JOB = "The node", "The VM", "The job"


class Finding(NamedTuple):
    """As one pass meets it. `notify/findings.py` follows it from pass to pass.

    The `text` is for people, and may be reworded. The `id` is interface, so the words of `subject`
    and `cause` must stay as they are.
    """

    about: FindingKind
    text: str
    names: tuple[str, ...] = ()
    subject: str = ""  # What keeps its identity, if its text may change.
    is_error: bool = False  # It fails the pass.
    grave: bool = False  # A static node is lost to it, so it is critical if it needs a person.
    is_handled: bool = False  # A remedy is on its way, so it needs no person yet.
    cause: str = ""  # Stands in for the text in the id, and where causes are told apart.

    @property
    def identity(self) -> str:
        return self.subject or self.cause or self.text

    @property
    def id(self) -> str:
        if TERMS[self.about].single:
            return self.about.value
        return without_numbers(f"{self.about.value}: {self.identity}")


def without_numbers(key: str) -> str:
    """A script that drains many nodes for one cause gives each its own count, address or time."""
    kind, colon, reason = key.partition(": ")
    if kind not in (FindingKind.DRAINED.value, FindingKind.OUT.value):
        return key
    return kind + colon + re.sub(r"[\w.:-]*[0-9][\w.:-]*", "N", reason)
