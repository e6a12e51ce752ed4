"""The flags --since and --until, which `history` and `report` share."""

from argparse import Namespace
from datetime import date, datetime, time
from math import inf

from slurmsync.cli.terminal import clock_time
from slurmsync.errors import UsageError


def period_of(arguments: Namespace, now: float) -> tuple[float, float]:
    """Without --until, it has no end."""
    since = _time_of(arguments.since, now, time.min)
    until = inf if arguments.until is None else _time_of(arguments.until, now, time.max)
    if until < since:
        raise UsageError(
            f"--until ({clock_time(until)}) is before --since ({clock_time(since)}); "
            "give an earlier --since"
        )
    return since, until


def _time_of(moment: float | date, now: float, time_of_day: time) -> float:
    if not isinstance(moment, date):
        return max(0, now - moment)
    if not isinstance(moment, datetime):
        moment = datetime.combine(moment, time_of_day)
    try:
        return max(0, moment.timestamp())
    except (ValueError, OverflowError):
        raise UsageError(f"the year {moment.year} is out of range") from None
