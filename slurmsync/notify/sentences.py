"""A step and its outcome, as a sentence."""

from slurmsync.model.action import Action
from slurmsync.model.step import Outcome

# What to do, and the verb once it is done.
_VERBS = {
    Action.CLAIM: ("keep nodes for job {}", "kept"),
    Action.REQUEUE: ("requeue job {}", "requeued"),
    Action.EXPEDITE: ("end Slurm's requeue delay for job {}", "ended"),
    Action.UNCLAIM: ("free the nodes kept for job {}", "freed"),
    Action.COMMENT: ("comment on job {}", "commented"),
    Action.DOWN: ("set {} DOWN", "set"),
    Action.DRAIN: ("drain {}", "drained"),
    Action.PROTECT: ("protect {} from deletion", "protected"),
    Action.UNPROTECT: ("lift the deletion protection of {}", "lifted"),
    Action.SPARE: ("exclude {} from power saving", "excluded"),
    Action.CANCEL: ("cancel slurmsync's jobs on {}", "cancelled"),
    Action.UNRESERVE: ("end slurmsync's reservation of {}", "ended"),
    Action.RESERVE: ("reserve {}", "reserved"),
    Action.START: ("start {}", "started"),
    Action.POWER_DOWN: ("power down {}", "powered"),
    Action.POWER_DOWN_FORCE: ("power down {} by force", "powered"),
    Action.UNDRAIN: ("undrain {}", "undrained"),
    Action.RESUME: ("resume {}", "resumed"),
    Action.POWER_UP: ("power up {}", "powered"),
    Action.REBOOT: ("reboot {}", "rebooted"),
    Action.RESET: ("reset {}", "reset"),
    Action.MAINTAIN: ("start the host maintenance of {}", "started"),
    Action.SUBMIT: ("submit a job on {}", "submitted"),
    Action.REPORT_HOST: ("report the host of {} as faulty", "reported"),
    Action.STOP: ("stop {}", "stopped"),
    Action.DELETE: ("delete {}", "deleted"),
    Action.REMOVE: ("remove {} from Slurm", "removed"),
    Action.UNSPARE: ("return {} to power saving", "returned"),
    Action.DELETE_POLICY: ("delete the placement policy {}", "deleted"),
    Action.DELETE_GROUP: ("delete the instance group {}", "deleted"),
    Action.VERIFY_DELETE: ("verify the delete of {}", "verified"),
    Action.WRITE: ("write {}", "wrote"),
    Action.RESTART: ("restart {}", "restarted"),
    Action.RELOAD: ("reload {}", "reloaded"),
    Action.PLACE: ("place {} in the topology", "placed"),
}
_OPENINGS = {
    Outcome.PLANNED: "Would",
    Outcome.WAITING: "Waiting to",
    Outcome.SENDING: "About to",
    Outcome.SKIPPED: "Did not",
    Outcome.REQUESTED: "Asked Google to",
    Outcome.FAILED: "Could not",
    Outcome.REFUSED_AGAIN: "Still could not",
}


def phrase(action: Action, names: str) -> str:
    """Such as "set c-n-3 DOWN"."""
    return _VERBS[action][0].format(names)


def sentence(action: Action, outcome: Outcome, names: str, why: str, detail: str) -> str:
    what = phrase(action, names)
    if outcome is Outcome.DONE:
        what = f"{_VERBS[action][1].capitalize()} {what.partition(' ')[2]}"
    else:
        what = f"{_OPENINGS[outcome]} {what}"
    return f"{what}{f' ({detail})' if detail else ''}: {why}"
