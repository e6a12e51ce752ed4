"""A step and its outcome, as a sentence."""

from slurmsync.model.action import Action
from slurmsync.model.step import Outcome

# What to do, and the verb once it is done.
_VERBS = {
    Action.CLAIM: ("keep nodes for job {}", "kept"),
    Action.REQUEUE: ("requeue job {}", "requeued"),
    Action.EXPEDITE: ("end Slurm's wait for job {}", "ended"),
    Action.UNCLAIM: ("free the nodes kept for job {}", "freed"),
    Action.COMMENT: ("comment on job {}", "commented"),
    Action.DOWN: ("set {} DOWN", "set"),
    Action.DRAIN: ("drain {}", "drained"),
    Action.PROTECT: ("protect {} from deletion", "protected"),
    Action.UNPROTECT: ("lift the deletion protection of {}", "lifted"),
    Action.SPARE: ("spare {} from power saving", "spared"),
    Action.CANCEL: ("cancel our jobs on {}", "cancelled"),
    Action.UNRESERVE: ("end our reservation of {}", "ended"),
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
    Action.REPORT_HOST: ("report the host of {}", "reported"),
    Action.STOP: ("stop {}", "stopped"),
    Action.DELETE: ("delete {}", "deleted"),
    Action.REMOVE: ("remove {} from Slurm", "removed"),
    Action.UNSPARE: ("return {} to power saving", "returned"),
    Action.DELETE_POLICY: ("delete the policy {}", "deleted"),
    Action.DELETE_GROUP: ("delete the group {}", "deleted"),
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


def sentence(action: Action, outcome: Outcome, names: str, why: str, detail: str) -> str:
    phrase, past = _VERBS[action]
    if outcome is Outcome.DONE:
        phrase = f"{past.capitalize()} {phrase.partition(' ')[2]}"
    else:
        phrase = f"{_OPENINGS[outcome]} {phrase}"
    return f"{phrase.format(names)}{f' ({detail})' if detail else ''}: {why}"
