"""The pause and the holds: what people have forbidden."""

from collections.abc import Iterable, Iterator, Mapping

from slurmsync.gate.actions import NEEDS
from slurmsync.model.action import Action, Topic, Wait
from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.hold import ALL, NEVER, Hold
from slurmsync.model.step import Step

_KEEP_A_HOLD = (Action.DRAIN, Action.PROTECT, Action.SPARE)


def hands_off(steps: Iterable[Step], holds: Mapping[str, Hold], pause: Hold | None) -> list[Step]:
    """Put off the steps that are forbidden. A hold on all nodes covers files and policies too."""

    def put_off(step: Step) -> Step:
        if pause and not _keeps_a_hold(step):
            until = pause.until if pause.until < NEVER else None
            return step._replace(waiting=None).wait(Wait.PAUSED, "slurmsync is paused", until)
        if _is_held(step, holds):
            return step.wait(Wait.HELD, "all nodes are held" if ALL in holds else "it is held")
        return step

    return list(map(put_off, steps) if holds or pause else steps)


def _keeps_a_hold(step: Step) -> bool:
    """Slurm clears a drain at each power-down, so a pause that stopped these would end holds."""
    return step.topic is Topic.HOLD and step.action in _KEEP_A_HOLD


def _is_held(step: Step, holds: Mapping[str, Hold]) -> bool:
    needs = NEEDS[step.action]
    if step.topic in needs.despite_holds:
        return False
    return ALL in holds or (step.name in holds and not needs.cluster_wide)


def kept_waiting(steps: Iterable[Step]) -> Iterator[Finding]:
    """A pause or a hold is easily forgotten, and these are not what it was set for."""
    waits = {(step.waiting, step.topic) for step in steps}
    if any(waiting is Wait.PAUSED for waiting, _ in waits):
        text = (
            "slurmsync is paused, so it recovers no failed node, and changes are waiting. To see "
            "them, run `slurmsync --dry-run`"
        )
        cause = "slurmsync is paused, and steps are waiting; `slurmsync --dry-run` shows them"
        yield Finding(FindingKind.PAUSED, text, cause=cause)
    if (Wait.HELD, Topic.RECONFIGURE) in waits:
        text = (
            "The new cluster config is not applied yet, because somebody has put all nodes on hold"
        )
        cause = "the new config waits, since all nodes are held"
        yield Finding(FindingKind.PAUSED, text, cause=cause)
