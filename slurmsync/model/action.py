"""What a step does, what for, and why it may have to wait."""

from enum import Enum, auto


class Action(Enum):
    """In the order of sending: what jobs wait for, then recovery, then tidying."""

    CLAIM = "claim"  # Before a DOWN only for a few jobs, and only for a moment.
    REQUEUE = "requeue"
    EXPEDITE = "expedite"
    UNCLAIM = "unclaim"
    COMMENT = "comment"  # Before a DOWN only for a few jobs, which it ends for good.
    DOWN = "down"
    DRAIN = "drain"
    PROTECT = "protect"
    SPARE = "spare"
    CANCEL = "cancel"
    UNRESERVE = "unreserve"
    RESERVE = "reserve"
    START = "start"
    POWER_DOWN = "power_down"
    POWER_DOWN_FORCE = "power_down_force"
    UNDRAIN = "undrain"
    RESUME = "resume"
    POWER_UP = "power_up"
    REBOOT = "reboot"
    RESET = "reset"
    MAINTAIN = "perform_maintenance"
    SUBMIT = "submit"
    REPORT_HOST = "report_host"
    STOP = "stop"
    DELETE = "delete"
    REMOVE = "remove"
    UNSPARE = "unspare"
    UNPROTECT = "unprotect"
    DELETE_POLICY = "delete_policy"
    DELETE_GROUP = "delete_group"
    VERIFY_DELETE = "verify_delete"
    WRITE = "write"
    RESTART = "restart"
    RELOAD = "reload"
    PLACE = "place"


POWER_DOWNS = (Action.POWER_DOWN, Action.POWER_DOWN_FORCE)


PROTECTIONS = (Action.PROTECT, Action.UNPROTECT)


RESETS = (Action.RESET, Action.MAINTAIN)  # They interrupt a VM, and keep it.
MACHINE_ACTIONS = (*RESETS, Action.REPORT_HOST, Action.START, Action.STOP, Action.DELETE)


class Topic(str, Enum):
    """The node's status, or else the rule or duty that asks for a step."""

    ORPHAN = "orphan"
    PREEMPTED = "preempted"
    TERMINATED = "terminated"
    UNBACKED = "unbacked"
    POWER_DOWN = "power_down"
    RESTORE = "restore"
    RESUME = "resume"
    HEAL = "heal"
    LEAK = "leak"
    REPLACE = "replace"
    DYN = "dyn"
    REPAIR = "repair"
    FLEX = "flex"
    HOLD = "hold"
    FUTURE = "future"
    REST = "rest"
    BLOCKED = "blocked"
    PENDING_STOP = "pending_stop"
    REOPEN = "reopen"
    CHECKS = "checks"
    MAINTENANCE = "maintenance"
    PLACEMENT = "placement"
    DELETES = "deletes"
    TOPOLOGY = "topology"
    RECONFIGURE = "reconfigure"
    SCRIPTS = "scripts"
    BRAKE = "brake"
    PAUSE = "pause"
    HAND_BACK = "hand_back"
    JOBS = "jobs"
    FINDING = "finding"
    RETRY = "retry"


class Risk(Enum):
    """The kinds of step that the brake counts."""

    DELETE = "VM deletes"
    ABSENCE = "changes to DOWN of nodes that have no VM"
    REPAIR = "reports of faulty hosts"
    RESET = "VM resets, reboots and early host maintenances"


class Wait(Enum):
    """Why a step is put off."""

    GRACE = auto()
    NOT_READY = auto()
    BACK_OFF = auto()
    LEFT_ALONE = auto()
    EXCLUSIONS_UNREAD = auto()
    REFUSED = auto()  # By one of the gate's guards.
    HELD = auto()
    PAUSED = auto()
    BRAKED = auto()
    THROTTLED = auto()
    COMPLETING = auto()  # For a job's epilog, or for the VM that it lost to stop.
