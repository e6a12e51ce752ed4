"""The brake: when too much looks doomed at once, the view is likelier wrong than the cluster."""

from collections.abc import Sequence
from typing import NamedTuple

from slurmsync.core.memory import Past, Sighting, Spent, sighted
from slurmsync.core.situation import Situation
from slurmsync.core.steps import Risk, Step

BRAKED = "the brake holds it"


class Braking(NamedTuple):
    steps: list[Step]
    braked: dict[str, Sighting]  # For the next pass.
    limits: dict[Risk, int]  # Those that were exceeded.


def apply_brake(steps: Sequence[Step], situation: Situation) -> Braking:
    limits = {}
    for risk in Risk:
        if wanted := sum(step.risk is risk and not step.waiting for step in steps):
            spent = [row for row in recent(situation).values() if row.risk is risk]
            limit = _limit(spent, situation)
            if wanted + sum(row.steps for row in spent) > limit:
                limits[risk] = limit

    result, braked = [], {}
    for step in steps:
        if step.risk in limits and not step.waiting:
            sighting = braked[step.name] = _standing(step, situation)
            release = sighting.since + situation.settings.brake_window
            if situation.now < release:
                step = step.wait(BRAKED, release)
        result.append(step)
    return Braking(result, braked, limits)


def recent(situation: Situation) -> dict[str, Spent]:
    start = situation.now - situation.settings.brake_window
    return {key: row for key, row in situation.memory.spent.items() if row.at > start}


def spend(steps: Sequence[Step], situation: Situation) -> dict[str, Spent]:
    """The brake's account once these steps have been sent."""
    account = recent(situation)
    for risk in Risk:
        if number := sum(step.risk is risk for step in steps):
            key = f"{risk.name} {situation.now}"
            number += account[key].steps if key in account else 0
            account[key] = Spent(risk, Past(situation.now), number, _size(situation))
    return account


def _limit(spent: Sequence[Spent], situation: Situation) -> int:
    size = min(spent, key=lambda row: row.at).cluster_size if spent else _size(situation)
    return max(situation.settings.brake_minimum, size * situation.settings.brake_percent // 100)


def _size(situation: Situation) -> int:
    snapshot = situation.snapshot
    return max(
        sum(machine.ours for machine in snapshot.machines.values()),
        sum(node.is_up and node.has("CLOUD", "DYNAMIC_NORM") for node in snapshot.nodes.values()),
    )


def _standing(step: Step, situation: Situation) -> Sighting:
    verdict = f"{step.topic} {step.machine.id}" if step.machine else step.topic
    return sighted(situation.memory.braked.get(step.name), verdict, situation.now)
