"""Compares a shadow's cases with the original's deeds, and comes to a verdict."""

from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from typing import NamedTuple

from slurmsync.core.hostlists import expand
from slurmsync.core.model.memory import Case, Seen
from slurmsync.core.model.step import Action, group
from slurmsync.core.trial.cases import LONGEST_GAP
from slurmsync.core.words import count, duration

_LEAST_TIME, _LEAST_SHARE, _LEAST_AGREED = 86400, 0.9, 3
_ITS_TURN = 45  # The original starts 30 s after its last run has ended.


class Side(str, Enum):
    AGREED = "agreed"
    THEIRS = "only_the_original"
    OURS = "only_slurmsync"
    UNSEEN = "between_passes"


class Deed(NamedTuple):
    at: float
    action: Action
    name: str


class Row(NamedTuple):
    side: Side
    action: Action
    name: str
    why: str = ""
    difference: str = ""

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


def compare(cases: Sequence[Case], logged: Iterable[Deed]) -> Iterator[Row]:
    about: dict[tuple[Action, str], list[Case]] = {}
    for case in cases:
        for name in _names(case):
            if case.action:
                about.setdefault((case.action, name), []).append(case)
    deeds = group(logged, lambda deed: (deed.action, deed.name))
    for key in sorted(about.keys() | deeds.keys(), key=lambda key: (key[0].value, key[1])):
        alike = about.get(key, [])
        times = [deed.at for deed in deeds.get(key, ())]
        times += (case.since for case in alike if case.seen is Seen.THEIRS)
        yield from _compare(*key, [c for c in alike if c.seen is not Seen.THEIRS], sorted(times))


def _names(case: Case) -> list[str]:
    try:
        return expand(case.names)
    except ValueError:  # A file's path.
        return [case.names]


def _compare(action: Action, name: str, cases: list[Case], times: list[float]) -> Iterator[Row]:
    def during(case: Case, at: float) -> bool:
        return case.since - _ITS_TURN <= at <= case.last + LONGEST_GAP

    for case in cases:
        done, waited = any(during(case, at) for at in times), case.last - (case.ready or case.last)
        if case.seen is Seen.DECLINED:
            side = Side.THEIRS if done else None
        elif case.ready is None:  # It only waited. A grace is no disagreement, but the brake is.
            side = (Side.THEIRS if case.difference else Side.AGREED) if done else None
        elif done or (case.came_about and waited < LONGEST_GAP and not case.difference):
            side = Side.AGREED
        else:
            side = Side.OURS if case.difference or waited >= _ITS_TURN else Side.UNSEEN
        if side in (Side.THEIRS, Side.OURS):
            yield Row(side, action, name, case.why, case.difference)
        elif side:
            yield Row(side, action, name)
    unseen = [at for at in times if not any(during(case, at) for case in cases)]
    for before, at in zip([-LONGEST_GAP, *unseen], unseen, strict=False):
        if at >= before + LONGEST_GAP:  # Its log and the node's reason tell of one deed.
            yield Row(Side.UNSEEN, action, name)


def objections(rows: Sequence[Row], watch: Watch, now: float, stale_after: float) -> list[str]:
    """Why the trial does not show that it is safe to switch."""
    if watch.last is None:
        return ["no shadow has read the nodes here; deploy one on the controller"]
    agreed = sum(row.side is Side.AGREED for row in rows)
    open_to_doubt = sum(row.needs_a_look for row in rows)
    checks = {
        f"the shadow is dead: it last read the nodes {duration(now - watch.last)} ago": (
            now > watch.last + stale_after
        ),
        f"it has watched for {duration(watch.seconds)}, and a day is needed": (
            watch.seconds < _LEAST_TIME
        ),
        f"it watched less than {_LEAST_SHARE:.0%} of the time": (
            watch.seconds < _LEAST_SHARE * watch.of_seconds
        ),
        f"the two agreed on {count(agreed, 'step')}, and {_LEAST_AGREED} are needed": (
            agreed < _LEAST_AGREED
        ),
        f"they parted over {count(open_to_doubt, 'step')} with no documented cause": open_to_doubt,
    }
    return [text for text in checks if checks[text]]
