"""Compares a shadow's cases with the original's actions, and comes to a verdict."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import Enum
from typing import NamedTuple

from slurmsync.features.trial.cases import LONGEST_GAP
from slurmsync.features.trial.errors import FailingPeriod
from slurmsync.features.trial.original import UNNAMED
from slurmsync.features.trial.state import Case, Seen
from slurmsync.model.action import Action
from slurmsync.model.grouping import group
from slurmsync.model.hostlists import expand
from slurmsync.model.words import count, duration

_LEAST_TIME = 86400
_LEAST_SHARE = 0.9  # Of the trial's time, in which the shadow must have watched.
_LEAST_AGREED = 3
_ORIGINALS_INTERVAL = 45  # The original starts 30 s after its last run has ended.
# What the original's table of nodes asks for.
_ABOUT_NODES = frozenset(
    {Action.DOWN, Action.START, Action.DELETE, Action.POWER_UP, Action.POWER_DOWN, Action.RESUME}
)
# A resume follows every ordinary power-down, so it shows no judgement.
_COUNTED = _ABOUT_NODES - {Action.RESUME}


class Side(str, Enum):
    AGREED = "agreed"
    THEIRS = "only_the_original"
    OURS = "only_slurmsync"
    UNSEEN = "between_passes"
    UNOPPOSED = "while_the_original_failed"


class LoggedAction(NamedTuple):
    at: float
    action: Action
    name: str


class Row(NamedTuple):
    side: Side
    action: Action
    name: str
    why: str = ""
    difference: str = ""
    counts: bool = False  # Towards the go-ahead.

    @property
    def needs_a_look(self) -> bool:
        return self.side in (Side.THEIRS, Side.OURS) and not self.difference


class Watch(NamedTuple):
    """Of the time since the trial began, or since the start that was asked for."""

    seconds: float
    of_seconds: float
    last: float | None


def watch_of(cases: Sequence[Case], since: float, now: float, interval: float) -> Watch:
    spans = [case for case in cases if case.seen is Seen.WATCH]
    if not spans:
        return Watch(0, 0, None)
    start = max(since, min(case.since for case in spans))
    # A pass speaks for the time until the next is due.
    seconds = sum(max(0, min(now, c.last + interval) - max(start, c.since)) for c in spans)
    return Watch(min(seconds, now - start), now - start, max(case.last for case in spans))


def compare(
    cases: Sequence[Case], logged: Iterable[LoggedAction], periods: Sequence[FailingPeriod]
) -> Iterator[Row]:
    about = _by_action_and_name(cases)
    named = (each for taken in logged for each in _with_names(taken, about))
    actions = group(named, lambda taken: (taken.action, taken.name))
    for key in sorted(about.keys() | actions.keys(), key=lambda key: (key[0].value, key[1])):
        alike = about.get(key, [])
        times = [taken.at for taken in actions.get(key, ())]
        times += (case.since for case in alike if case.seen is Seen.THEIRS)
        ours = [case for case in alike if case.seen is not Seen.THEIRS]
        yield from _compare(*key, ours, sorted(times), periods)


def _by_action_and_name(cases: Sequence[Case]) -> dict[tuple[Action, str], list[Case]]:
    grouped: dict[tuple[Action, str], list[Case]] = {}
    for case in cases:
        if case.action:
            for name in _names(case):
                grouped.setdefault((case.action, name), []).append(case)
    return grouped


def _with_names(
    taken: LoggedAction, about: Mapping[tuple[Action, str], list[Case]]
) -> list[LoggedAction]:
    """An action that names no node answers every step of its kind that was due then."""
    if taken.name != UNNAMED:
        return [taken]
    due = [
        taken._replace(name=name)
        for (action, name), cases in about.items()
        if action is taken.action and any(_during(case, taken.at) for case in cases)
    ]
    return due or [taken]


def _names(case: Case) -> list[str]:
    try:
        return expand(case.names)
    except ValueError:  # A file's path.
        return [case.names]


def _during(case: Case, at: float) -> bool:
    return case.since - _ORIGINALS_INTERVAL <= at <= case.last + LONGEST_GAP


def _compare(
    action: Action,
    name: str,
    cases: list[Case],
    times: list[float],
    periods: Sequence[FailingPeriod],
) -> Iterator[Row]:
    """`times` are those at which the original took this action on this name."""
    for case in cases:
        they_did_it = any(_during(case, at) for at in times)
        side = _side_if_they_did(case) if they_did_it else _side_if_they_did_not(case, periods)
        if side is Side.AGREED:
            # Without the original's trace, Slurm or a person may have brought it about.
            counts = action in _COUNTED and they_did_it and case.came_about
            yield Row(side, action, name, counts=counts)
        elif side is Side.UNSEEN:
            yield Row(side, action, name)
        elif side:
            yield Row(side, action, name, case.why, case.difference)
    yield from _between_passes(action, name, cases, times)


def _between_passes(
    action: Action, name: str, cases: list[Case], times: list[float]
) -> Iterator[Row]:
    """A row for each action of the original's that no pass of the shadow saw coming."""
    previous: float = -LONGEST_GAP
    for at in times:
        if any(_during(case, at) for case in cases):
            continue
        # Close together, the original's log and the node's reason tell of the same action.
        if at >= previous + LONGEST_GAP:
            yield Row(Side.UNSEEN, action, name)
        previous = at


def _side_if_they_did(case: Case) -> Side:
    if case.seen is Seen.DECLINED:
        return Side.THEIRS
    only_waited = case.ready is None
    if only_waited and case.difference:  # A grace is no disagreement, but the brake is.
        return Side.THEIRS
    return Side.AGREED


def _side_if_they_did_not(case: Case, periods: Sequence[FailingPeriod]) -> Side | None:
    if case.seen is Seen.DECLINED or case.ready is None:
        return None  # Neither would have.
    if case.difference:
        return Side.OURS
    they_could_not = any(period.covers(case.ready, case.last) for period in periods)
    if case.action in _ABOUT_NODES and they_could_not:
        return Side.UNOPPOSED
    waited = case.last - case.ready
    if case.came_about and waited < LONGEST_GAP:
        return Side.AGREED
    return Side.OURS if waited >= _ORIGINALS_INTERVAL else Side.UNSEEN


def objections(
    rows: Sequence[Row],
    watch: Watch,
    periods: Sequence[FailingPeriod],
    now: float,
    stale_after: float,
) -> list[str]:
    """Why the trial does not show that it is safe to switch."""
    if watch.last is None:
        return [
            "no pass in shadow mode has read the nodes yet; if you have run the playbook with "
            "`-e slurmsync_shadow=true`, wait a minute and run `slurmsync status`"
        ]
    found = []
    if now > watch.last + stale_after:
        found.append(
            f"slurmsync has stopped running: it last read the nodes {duration(now - watch.last)} "
            "ago"
        )
    if any(period.still_lasts(now) for period in periods):
        found.append("the original cannot sync nodes, so there is nothing to compare with")
    return [*found, *_too_little_time(watch, periods), *_too_little_agreement(rows)]


def _too_little_time(watch: Watch, periods: Sequence[FailingPeriod]) -> list[str]:
    found = []
    failed = sum(period.last - period.first for period in periods)
    if watch.seconds < _LEAST_TIME:
        found.append(f"slurmsync has watched for {duration(watch.seconds)}, and a day is needed")
    elif watch.seconds - failed < _LEAST_TIME:
        found.append(
            f"the original failed for {duration(failed)}, and a day without failures is needed"
        )
    if watch.seconds < _LEAST_SHARE * watch.of_seconds:
        found.append(f"slurmsync watched less than {_LEAST_SHARE:.0%} of the time")
    return found


def _too_little_agreement(rows: Sequence[Row]) -> list[str]:
    found = []
    counted = sum(row.counts for row in rows)
    if counted < _LEAST_AGREED:
        agreed = f"{count(counted, 'step')} on nodes that took effect"
        found.append(f"the two agreed on {agreed}, and {_LEAST_AGREED} are needed")
    open_to_doubt = sum(row.needs_a_look for row in rows)
    if open_to_doubt:
        found.append(f"the two differed on {count(open_to_doubt, 'step')} with no documented cause")
    return found
