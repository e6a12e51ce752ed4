"""What each action needs on its way, and the order of sending."""

from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple

from slurmsync.model.action import Action, Topic
from slurmsync.model.grouping import group
from slurmsync.model.orders import Change
from slurmsync.model.step import Step


class Look(Enum):
    """What is read again just before a step is sent."""

    NOTHING = auto()
    SLURM = auto()
    KNOWN_MACHINE = auto()  # Slurm, and the machine if there was one.
    BOTH = auto()


class Needs(NamedTuple):
    look: Look
    final: bool = False  # It cannot be taken back, so it waits if the journal cannot be written.
    recorded: bool = False  # The pass saves its record first.
    is_request: bool = False  # Google only accepts it, so later passes follow it.
    despite_holds: tuple[Topic, ...] = ()  # For these it serves a hold, or harms none.
    cluster_wide: bool = False  # Only a hold on all nodes stops it.


_REMOVAL = Needs(Look.BOTH, final=True, recorded=True)


NEEDS = {
    Action.CLAIM: Needs(Look.NOTHING),
    Action.REQUEUE: Needs(Look.NOTHING, final=True, recorded=True),
    Action.EXPEDITE: Needs(Look.NOTHING),
    Action.UNCLAIM: Needs(Look.NOTHING),
    Action.COMMENT: Needs(Look.NOTHING),
    Action.DOWN: Needs(Look.BOTH, recorded=True),
    Action.DRAIN: Needs(Look.SLURM, despite_holds=(Topic.HOLD,)),
    Action.PROTECT: Needs(Look.NOTHING, is_request=True, despite_holds=(Topic.HOLD,)),
    Action.SPARE: Needs(Look.NOTHING, despite_holds=(Topic.HOLD,)),
    Action.CANCEL: Needs(Look.NOTHING, despite_holds=(Topic.CHECKS,)),
    Action.UNRESERVE: Needs(Look.NOTHING),
    Action.RESERVE: Needs(Look.NOTHING, despite_holds=(Topic.CHECKS,)),
    Action.START: Needs(Look.SLURM, is_request=True),
    Action.POWER_DOWN: Needs(Look.BOTH),
    Action.POWER_DOWN_FORCE: _REMOVAL,
    Action.UNDRAIN: Needs(Look.SLURM),
    Action.RESUME: Needs(Look.KNOWN_MACHINE),
    Action.POWER_UP: Needs(Look.SLURM),
    Action.REBOOT: _REMOVAL,
    Action.RESET: _REMOVAL._replace(is_request=True),
    Action.MAINTAIN: _REMOVAL._replace(is_request=True),
    Action.SUBMIT: Needs(Look.NOTHING),
    Action.REPORT_HOST: _REMOVAL._replace(is_request=True),
    Action.STOP: _REMOVAL._replace(is_request=True),
    Action.DELETE: _REMOVAL._replace(is_request=True),
    Action.REMOVE: _REMOVAL,
    Action.UNSPARE: Needs(Look.NOTHING),
    Action.UNPROTECT: Needs(Look.NOTHING, is_request=True),
    Action.DELETE_POLICY: Needs(Look.NOTHING, final=True, is_request=True),
    Action.DELETE_GROUP: Needs(Look.NOTHING, final=True),
    Action.VERIFY_DELETE: Needs(Look.NOTHING),
    Action.WRITE: Needs(Look.NOTHING, final=True, despite_holds=(Topic.HOLD,)),
    Action.RESTART: Needs(Look.NOTHING, final=True),
    Action.RELOAD: Needs(Look.NOTHING, final=True),
    Action.PLACE: Needs(Look.NOTHING, final=True, cluster_wide=True),
}


def in_order(steps: Iterable[Step]) -> list[list[Step]]:
    """Batches that go out together, the most urgent first."""
    rank = {action: position for position, action in enumerate(Action)}

    def urgency(step: Step) -> tuple[int, bool, bool]:
        return rank[step.action], not (step.node and step.node.has_jobs), step.risk is not None

    def batch(step: Step) -> object:
        return Change if isinstance(step.order, Change) else (step.action, step.reason)

    return list(group(sorted(steps, key=urgency), batch).values())
