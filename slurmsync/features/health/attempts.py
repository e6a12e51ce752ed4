"""Enters in a node's outage each remedy that has been sent, whichever feature asked for it."""

from collections.abc import Sequence

from slurmsync.features.health.state import (
    Attempt,
    Effect,
    Healing,
    HealthState,
    Outage,
    Remedy,
    Test,
)
from slurmsync.model.action import Action, Topic
from slurmsync.model.step import Outcome, Result, Step
from slurmsync.model.timers import FirstSeen, Past

_MOST_ATTEMPTS = 20  # Recovery may try for days.
_OF_HEALING = {
    Action.RESUME: Remedy.RESUME,
    Action.REBOOT: Remedy.REBOOT,
    Action.RESET: Remedy.RESET,
    Action.MAINTAIN: Remedy.MAINTENANCE,
    Action.POWER_DOWN: Remedy.REPLACE,
}
_OF_OTHERS = {
    Action.START: Remedy.START,
    Action.DELETE: Remedy.RECREATE,
    Action.POWER_DOWN: Remedy.RECREATE,
    Action.REPORT_HOST: Remedy.REPAIR,
}


def with_steps_taken(state: HealthState, outcomes: Sequence[Result], now: Past) -> HealthState:
    outages, healing = dict(state.outages), dict(state.healing)
    for result in (each for each in outcomes if each.step.name in outages):
        name = result.step.name
        if name in healing:
            healing[name] = _healing_after(result, healing[name])
        if result.was_taken:
            outage = _outage_after(result.step, outages[name].outage, now)
            outages[name] = outages[name]._replace(outage=outage)
    remedies = [each.step for each in outcomes if each.was_taken and each.step.name in healing]
    return _with_repeats(state._replace(outages=outages, healing=healing), remedies, now)


def _outage_after(step: Step, outage: Outage, now: Past) -> Outage:
    last = outage.under_way
    if step.action is Action.RESUME and last and last.remedy is not Remedy.START:
        return outage.with_last(last._replace(is_resumed=True))
    is_healing = step.topic is Topic.HEAL
    remedy = (_OF_HEALING if is_healing else _OF_OTHERS).get(step.action)
    if not (remedy and step.node and step.machine):
        return outage
    if remedy is Remedy.START and last and last.remedy in (Remedy.REBOOT, Remedy.RESET):
        return outage  # The VM was stopped on its way back, and this start is the same reboot.
    is_repeat = last is not None and (last.remedy, last.machine) == (remedy, step.machine.id)
    if is_repeat or (len(outage.attempts) >= _MOST_ATTEMPTS and not is_healing):
        return outage
    attempt = Attempt(remedy, now, step.machine.id, step.node.slurmd_started)
    attempt = attempt._replace(is_resumed=remedy is Remedy.RESUME)
    return outage._replace(attempts=(*outage.with_effect(Effect.FAILED).attempts, attempt))


def _healing_after(result: Result, healing: Healing) -> Healing:
    step = result.step
    if step.topic is Topic.CHECKS and result.outcome is Outcome.FAILED:
        return healing._replace(failed_tests=healing.failed_tests + 1)
    if (step.action, step.topic) == (Action.RESERVE, Topic.CHECKS) and result.was_taken:
        return healing._replace(test=Test.RESERVED)
    if step.action is Action.RESUME and result.was_taken:
        return healing._replace(handed_over=None)
    return healing


def _with_repeats(state: HealthState, steps: Sequence[Step], now: Past) -> HealthState:
    """What the next outage of the same node must know."""
    rebooted, relapses = dict(state.rebooted), dict(state.relapses)
    for step in steps:
        is_for_a_drain = step.node is not None and step.node.is_drained
        if step.action in (Action.REBOOT, Action.RESET) and is_for_a_drain and step.machine:
            rebooted[step.name] = FirstSeen(step.machine.id, now)
        is_replaced = (step.action, step.topic) == (Action.POWER_DOWN, Topic.HEAL)
        if is_replaced or step.action is Action.REPORT_HOST:
            relapses[step.name] = (*relapses.get(step.name, ()), now)
    return state._replace(rebooted=rebooted, relapses=relapses)
