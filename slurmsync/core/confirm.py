"""Which steps need the cloud's word a second time, and which survive a second look."""

from collections.abc import Sequence

from slurmsync.core.model import Phase
from slurmsync.core.plan import classify_all, plan
from slurmsync.core.situation import Situation
from slurmsync.core.steps import Action, Step, group


def zones_to_ask(steps: Sequence[Step], situation: Situation) -> dict[str, list[str]]:
    """For each name that could come to harm, where to look for its machine."""
    zones = {}
    for step in steps:
        if step.action in (Action.DOWN, Action.POWER_DOWN, Action.DELETE) and not _is_sure(step):
            nodeset = situation.cluster.locate(step.name).nodeset
            zones[step.name] = [step.machine.zone] if step.machine else situation.zones_of(nodeset)
    return zones


def _is_sure(step: Step) -> bool:
    """A VM that stopped after its slurmd last started took that slurmd with it.

    No lag in the listing can make that untrue, so a mass preemption costs no extra reads.
    """
    node, machine = step.node, step.machine
    if step.action is not Action.DOWN or node is None or machine is None or node.is_booting:
        return False
    if machine.phase is not Phase.STOPPED or not (node.slurmd_started and machine.stopped):
        return False
    return node.slurmd_started < machine.stopped


def still_wanted(steps: Sequence[Step], fresh: Situation) -> list[Step]:
    """The steps that a fresh plan has too, as it has them: a reason may have changed."""
    verdicts = classify_all({step.name: None for step in steps}, fresh)
    plans = group((step for step in plan(verdicts, fresh) if not step.waiting), lambda s: s.name)
    kept = []
    for step in steps:
        # Only the first step counts: a start is off while its node still has to go DOWN.
        first = plans[step.name][0] if step.name in plans else None
        if first and _identity(first) == _identity(step):
            kept.append(first)
    return kept


def _identity(step: Step) -> tuple[object, ...]:
    # A slurmd that started between the looks shows a machine that the cloud's answer predates.
    started = step.node.slurmd_started if step.node else None
    return step.action, step.topic, step.machine.id if step.machine else None, started
