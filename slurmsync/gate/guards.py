"""Which guards each action meets. Pause, dry run and the journal apply to every one."""

from collections.abc import Iterable, Iterator, Mapping
from enum import Enum, auto
from typing import NamedTuple

from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.hold import ALL, NEVER, Hold
from slurmsync.model.orders import Change
from slurmsync.model.step import Action, Step, Topic, Wait, group


class Look(Enum):
    """What is read again just before a step is sent."""

    NOTHING = auto()
    SLURM = auto()
    KNOWN_MACHINE = auto()  # Slurm, and the machine if there was one.
    BOTH = auto()


class Guards(NamedTuple):
    look: Look
    final: bool = False  # It cannot be taken back, so it waits if the journal cannot be written.
    recorded: bool = False  # The pass saves its record first.
    followed_in: str = ""  # The table of memory that tracks its request.
    despite_holds: tuple[Topic, ...] = ()  # For these it serves a hold, or harms none.
    cluster_wide: bool = False  # Only a hold on all nodes stops it.


_REMOVAL = Guards(Look.BOTH, final=True, recorded=True)
GUARDS = {
    Action.COMMENT: Guards(Look.NOTHING),
    Action.DOWN: Guards(Look.BOTH, recorded=True),
    Action.DRAIN: Guards(Look.SLURM, despite_holds=(Topic.HOLD,)),
    Action.PROTECT: Guards(Look.NOTHING, followed_in="operations", despite_holds=(Topic.HOLD,)),
    Action.SPARE: Guards(Look.NOTHING, despite_holds=(Topic.HOLD,)),
    Action.CANCEL: Guards(Look.NOTHING, despite_holds=(Topic.CHECKS,)),
    Action.UNRESERVE: Guards(Look.NOTHING),
    Action.RESERVE: Guards(Look.NOTHING, despite_holds=(Topic.CHECKS,)),
    Action.START: Guards(Look.SLURM, followed_in="operations"),
    Action.POWER_DOWN: Guards(Look.BOTH),
    Action.POWER_DOWN_FORCE: _REMOVAL,
    Action.UNDRAIN: Guards(Look.SLURM),
    Action.RESUME: Guards(Look.KNOWN_MACHINE),
    Action.POWER_UP: Guards(Look.SLURM),
    Action.REBOOT: _REMOVAL,
    Action.SUBMIT: Guards(Look.NOTHING),
    Action.REPORT_HOST: _REMOVAL._replace(followed_in="repairs"),
    Action.STOP: _REMOVAL._replace(followed_in="operations"),
    Action.DELETE: _REMOVAL._replace(followed_in="operations"),
    Action.REMOVE: _REMOVAL,
    Action.UNSPARE: Guards(Look.NOTHING),
    Action.UNPROTECT: Guards(Look.NOTHING, followed_in="operations"),
    Action.DELETE_POLICY: Guards(Look.NOTHING, final=True, followed_in="policy_operations"),
    Action.DELETE_GROUP: Guards(Look.NOTHING, final=True),
    Action.VERIFY_DELETE: Guards(Look.NOTHING),
    Action.WRITE: Guards(Look.NOTHING, final=True, despite_holds=(Topic.HOLD,)),
    Action.RESTART: Guards(Look.NOTHING, final=True),
    Action.RELOAD: Guards(Look.NOTHING, final=True),
    Action.PLACE: Guards(Look.NOTHING, final=True, cluster_wide=True),
}


def hands_off(steps: Iterable[Step], holds: Mapping[str, Hold], pause: Hold | None) -> list[Step]:
    """Put off what people have forbidden. A hold on all nodes covers files and policies too."""

    def guard(step: Step) -> Step:
        if pause and not _keeps_a_hold(step):
            until = pause.until if pause.until < NEVER else None
            return step._replace(waiting=None).wait(Wait.PAUSED, "slurmsync is paused", until)
        guards = GUARDS[step.action]
        held = ALL in holds or (step.name in holds and not guards.cluster_wide)
        if held and step.topic not in guards.despite_holds:
            return step.wait(Wait.HELD, "all nodes are held" if ALL in holds else "it is held")
        return step

    return list(map(guard, steps) if holds or pause else steps)


def _keeps_a_hold(step: Step) -> bool:
    """Slurm clears a drain at each power-down, so a pause that stopped these would end holds."""
    return step.topic is Topic.HOLD and step.action in (Action.DRAIN, Action.PROTECT, Action.SPARE)


def kept_waiting(steps: Iterable[Step]) -> Iterator[Finding]:
    """A pause or a hold is easily forgotten, and these are not what it was set for."""
    waits = {(step.waiting, step.topic) for step in steps}
    if any(waiting is Wait.PAUSED for waiting, _ in waits):
        yield Finding(
            FindingKind.PAUSED, "slurmsync is paused, and steps are waiting; `--dry-run` shows them"
        )
    if (Wait.HELD, Topic.RECONFIGURE) in waits:
        yield Finding(FindingKind.PAUSED, "the new config waits, since all nodes are held")


def in_order(steps: Iterable[Step]) -> list[list[Step]]:
    """Batches that go out together, the most urgent first."""
    rank = {action: position for position, action in enumerate(Action)}

    def urgency(step: Step) -> tuple[int, bool, bool]:
        return rank[step.action], not (step.node and step.node.has_jobs), step.risk is not None

    def batch(step: Step) -> object:
        return Change if isinstance(step.order, Change) else (step.action, step.reason)

    return list(group(sorted(steps, key=urgency), batch).values())
