"""Timers run only as far as this host's clock and Google's agree, and while passes look."""

from typing import Any, get_args

from slurmsync.model.hold import jump
from slurmsync.model.memory import Clocks, Memory, Past, unchecked
from slurmsync.model.situation import Situation

_LONGEST_GAP = 900


def steady(memory: Memory, now: float, skew: float | None) -> Memory:
    """If either clock has jumped, move the start of every timer so that it gains nothing."""
    beat = memory.heartbeat.get("last")
    looked = Past(beat.attempted) if beat else None
    last = memory.clocks.get("last") or Clocks(looked or now, looked=looked)
    change = 0 if skew is None else jump(last.skew, skew)
    passed = now - last.at
    shift = passed - max(0, min(passed, passed - change))
    first = not memory.clocks
    memory = memory._replace(clocks={"last": last._replace(at=now, skew=last.skew + change)})
    moved: Memory = _moved(memory, Memory, shift, now) if shift or first else memory
    return moved


def _moved(value: Any, shape: Any, shift: float, now: float) -> Any:
    if value is None:
        return None
    if hasattr(value, "_fields"):
        shapes = type(value).__annotations__.values()
        return value._make(_moved(*pair, shift, now) for pair in zip(value, shapes, strict=True))
    if isinstance(value, dict):
        return {key: _moved(row, get_args(shape)[1], shift, now) for key, row in value.items()}
    if isinstance(value, tuple):
        return tuple(_moved(item, get_args(shape)[0], shift, now) for item in value)
    return min(value + shift, now) if shape in (Past, Past | None) else value


def after_a_look(situation: Situation) -> Memory:
    """Nothing has "stood" while no pass was looking, unless passes are always that far apart."""
    memory, now, last = situation.memory, situation.now, situation.memory.clocks["last"]
    gap = now - last.looked if last.looked else 0
    usual = max(last.gap, situation.settings.pass_interval)
    if last.looked is None or gap >= max(_LONGEST_GAP, 2 * usual):
        checks = {name: row._replace(since=now) for name, row in memory.checks.items()}
        memory = unchecked(memory, situation.settings)._replace(troubles={}, checks=checks)
    return memory._replace(clocks={"last": last._replace(looked=now, gap=gap)})
