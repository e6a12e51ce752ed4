"""Timers run only as far as this host's clock and Google's agree, and while passes look."""

from typing import Any, NamedTuple, TypeVar, get_args

from slurmsync.gate.state import Clocks, Timing
from slurmsync.model.hold import jump
from slurmsync.model.timers import Past

S = TypeVar("S", bound=NamedTuple)
_LONGEST_GAP = 900


def tick(timing: Timing, now: float, skew: float | None) -> tuple[Timing, float]:
    """Also returns by how much every timer must be moved, so that a jump gains it nothing."""
    attempted = Past(timing.last_pass.attempted) if timing.last_pass else None
    last = timing.clocks.get("last") or Clocks(attempted or now, looked=attempted)
    jumped = 0 if skew is None else jump(last.skew, skew)
    by_this_host = now - last.at
    by_both = max(0, min(by_this_host, by_this_host - jumped))
    clocks = {"last": last._replace(at=now, skew=last.skew + jumped)}
    return timing._replace(clocks=clocks), by_this_host - by_both


def with_timers_moved(state: S, shift: float, now: float) -> S:
    """A timer is any value of the type Past. None ends up in the future."""
    moved: S = _moved(state, type(state), shift, now)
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


def after_a_look(timing: Timing, now: Past, pass_interval: float) -> tuple[Timing, bool]:
    """Also returns whether passes have been away, unless they are always that far apart."""
    last = timing.clocks["last"]
    gap = now - last.looked if last.looked else 0
    usual = max(last.gap, pass_interval)
    were_away = last.looked is None or gap >= max(_LONGEST_GAP, 2 * usual)
    return timing._replace(clocks={"last": last._replace(looked=now, gap=gap)}), were_away
