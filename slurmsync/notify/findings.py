"""One cause, told once: a finding opens, may get worse, and closes."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from enum import Enum
from typing import NamedTuple

from slurmsync.gate.back_off import machines_first
from slurmsync.gate.requests import is_policy_in_use
from slurmsync.model.action import Action
from slurmsync.model.cluster import Cluster
from slurmsync.model.error import REFUSALS, ErrorKind
from slurmsync.model.finding import TERMS, Finding, FindingKind, Severity, without_numbers
from slurmsync.model.grouping import group
from slurmsync.model.hostlists import abridge
from slurmsync.model.request import Retry
from slurmsync.model.timers import Past
from slurmsync.model.words import duration
from slurmsync.notify.commands import is_about_each, ready_to_paste, with_names
from slurmsync.notify.sentences import phrase
from slurmsync.notify.state import FindingsState, Notice, OpenFinding

TOO_LONG = 4 * 3600  # For what recovery handles by itself.
_SAME_TROUBLE_WITHIN = 3600
_CALM_AFTER_A_RELAPSE = 900  # Or a node that flaps would flood the channel.
_MOST_TEXTS, _MOST_GISTS = 5, 10
_RANKS = list(Severity)


class Turn(str, Enum):
    OPEN = "open"
    WORSEN = "worsen"
    CLOSE = "close"


class News(NamedTuple):
    turn: Turn
    id: str
    row: OpenFinding


def follow(
    state: FindingsState,
    met: Iterable[tuple[str | None, Finding]],
    incomplete: Collection[str | None],
    now: Past,
) -> tuple[dict[str, OpenFinding], list[News]]:
    """The findings to remember, and what has changed.

    `met` has each finding with its duty. Those of a duty that was `incomplete` cannot close.
    """
    changes = {}
    known = {without_numbers(key): row for key, row in state.findings.items()}
    for key, alike in group(met, lambda pair: pair[1].id).items():
        was = known.get(key)
        row = _as_met([finding for _, finding in alike], alike[0][0], was, now)
        told_by_1_0 = state.notices.get(row.raw_text) or state.notices.get(alike[0][1].cause)
        changes[key] = _after_meeting(row, was, told_by_1_0, row.duty in incomplete)
    for key, row in known.items():
        if key not in changes and not _is_forgotten(row, now):
            changes[key] = _after_missing(row, row.duty in incomplete, now)
    rows = {key: row for key, (row, _) in changes.items()}
    return rows, [News(turn, key, row) for key, (row, turn) in changes.items() if turn]


def _after_meeting(
    row: OpenFinding, was: OpenFinding | None, told_by_1_0: Notice | None, is_incomplete: bool
) -> tuple[OpenFinding, Turn | None]:
    if told_by_1_0:
        return row._replace(since=Past(told_by_1_0.since)), None
    if was is None or was.closed:
        return row, Turn.OPEN
    if _is_worse(row, was):
        return row, Turn.WORSEN
    return row._replace(names=was.names) if is_incomplete else row, None


def _is_forgotten(row: OpenFinding, now: float) -> bool:
    return row.closed and now >= (row.gone or 0) + _SAME_TROUBLE_WITHIN


def _after_missing(
    row: OpenFinding, is_incomplete: bool, now: Past
) -> tuple[OpenFinding, Turn | None]:
    if row.closed or is_incomplete:
        return row, None
    terms = TERMS[row.about]
    calm = _CALM_AFTER_A_RELAPSE if row.flaps else 0
    if terms.lingers:
        calm = _SAME_TROUBLE_WITHIN
    gone = row.gone or now
    row = row._replace(gone=gone, closed=now >= gone + calm)
    return row, Turn.CLOSE if row.closed and not terms.is_event else None


def _as_met(
    alike: list[Finding], duty: str | None, was: OpenFinding | None, now: Past
) -> OpenFinding:
    unhandled = dict.fromkeys(each.text[:2000] for each in alike if not each.is_handled)
    texts = tuple(unhandled | dict.fromkeys(each.text[:2000] for each in alike))[:_MOST_TEXTS]
    causes = {each.text[:2000]: each.cause or each.text[:2000] for each in alike}
    goes_on = was if was and not was.closed else None
    since = goes_on.since if goes_on else now
    row = OpenFinding(
        alike[0].about,
        _severity(alike, has_lasted_too_long=now >= since + TOO_LONG),
        texts,
        since,
        names=tuple(sorted({name for each in alike for name in each.names})),
        duty=duty,
        is_error=any(each.is_error for each in alike),
        told=tuple(dict.fromkeys(_gist(causes[text]) for text in texts if text in unhandled)),
        flaps=was is not None,
    )
    return _continued(row, goes_on, now) if goes_on else row


def _severity(alike: list[Finding], has_lasted_too_long: bool) -> Severity:
    usual = TERMS[alike[0].about].severity
    unhandled = [each for each in alike if not each.is_handled]
    if (usual is Severity.INFO or not unhandled) and not has_lasted_too_long:
        return Severity.INFO
    loses_a_static_node = any(each.grave for each in unhandled or alike)
    return _worst(usual, Severity.CRITICAL if loses_a_static_node else Severity.WARNING)


def _continued(row: OpenFinding, was: OpenFinding, now: Past) -> OpenFinding:
    names = set(row.names)
    had = {**was.left, **dict.fromkeys(was.names, now)}
    return row._replace(
        severity=_worst(row.severity, was.severity) if TERMS[row.about].lingers else row.severity,
        told=tuple(dict.fromkeys([*was.told, *row.told]))[:_MOST_GISTS],
        flaps=was.flaps,
        left={n: at for n, at in had.items() if n not in names and now < at + _SAME_TROUBLE_WITHIN},
    )


def _gist(cause: str) -> str:
    """What failed and why, without the names, counts and states that change as it lasts."""
    head = ":".join(re.split("[:;(]", cause)[:2])
    return re.sub(r"\S*[0-9+]\S*|s\b|\s", "", head)[:120]


def _worst(*severities: Severity) -> Severity:
    return max(severities, key=_RANKS.index)


def _is_worse(row: OpenFinding, was: OpenFinding) -> bool:
    if _worst(row.severity, was.severity) is not was.severity:
        return True
    if TERMS[row.about].lingers or row.severity is Severity.INFO:
        return False
    return not set(row.names) <= {*was.names, *was.left} or row.told != was.told


def of_retries(retries: Mapping[str, Retry], cluster: Cluster) -> Iterator[Finding]:
    """Requests that have failed stand until one works, however long the back-off between two."""
    for name, retry in machines_first(retries):
        action = retry.action.value
        request = f"request to {phrase(retry.action, 'a VM')}"
        if retry.action is Action.DELETE_POLICY:
            request = "request to delete a placement policy"
        nodeset, _, static = cluster.locate(name)
        if retry.fault is ErrorKind.NEEDS_PERSON:
            text = (
                f"Google refuses slurmsync's {request}, which is now tried only once an hour: "
                f"{retry.error}"
            )
            subject = f"{action} {retry.error.partition(':')[0]}"
            yield Finding(
                FindingKind.REFUSED, text.replace(name, "NAME"), (name,), subject, grave=static
            )
        elif retry.fault in REFUSALS and nodeset:
            code = retry.error.partition(":")[0]
            text = (
                f"Nodeset {nodeset.name} is short of VMs. Google refused a {request} because of "
                f"{retry.fault.value} ({code}). slurmsync keeps trying"
            )
            yield Finding(FindingKind.CAPACITY, text, (name,), nodeset.name)
        elif not is_policy_in_use(retry):
            text = f"A {request} has failed, and slurmsync will try it again: {retry.error}"
            yield Finding(FindingKind.RETRY, text.replace(name, "NAME"), (name,), action)


def standing(rows: Mapping[str, OpenFinding]) -> dict[str, OpenFinding]:
    """Those that the last pass met, or could not look for. The gravest first."""
    keys = (key for key in rows if rows[key].gone is None)
    return {k: rows[k] for k in sorted(keys, key=lambda k: -_RANKS.index(rows[k].severity))}


def cause_of(row: OpenFinding) -> str:
    has_several_cases = len(row.texts) > 1 and all(map(is_about_each, row.texts))
    if not (has_several_cases and row.names):
        return with_names(row.text, row.names)
    # Which of the names each text is about is not kept.
    cases = " ".join(f"({number}) {text}." for number, text in enumerate(row.texts, 1))
    names = abridge(row.names, 500)
    return ready_to_paste(f"One of these applies to each of {names}. {cases[:-1]}", row.names)


def headline(news: News, now: float) -> str:
    row = news.row
    if news.turn is Turn.CLOSE:
        return f"Over after {duration((row.gone or now) - row.since)}. The problem was"
    if news.turn is Turn.WORSEN:
        return f"Worse after {duration(now - row.since)}, and needs a person"
    if TERMS[row.about].is_event:
        return "For your attention"
    return "Being handled" if row.severity is Severity.INFO else "Needs a person"


def as_json(key: str, row: OpenFinding) -> dict[str, object]:
    return {
        "id": key,
        "kind": row.about.value,
        "severity": row.severity.value,
        "text": row.text,
        "names": row.names,
        "since": row.since,
        "cure": row.cure,
    }
