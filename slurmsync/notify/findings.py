"""One cause, told once: a finding opens, may get worse, and closes."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from enum import Enum
from typing import NamedTuple

from slurmsync.model.cluster import Cluster
from slurmsync.model.error import REFUSALS, ErrorKind
from slurmsync.model.finding import TERMS, Finding, FindingKind, Severity
from slurmsync.model.hostlists import abridge
from slurmsync.model.memory import Duty, Memory, OpenFinding, Past
from slurmsync.model.step import Action, group
from slurmsync.model.words import duration

TOO_LONG = 4 * 3600  # For what recovery handles by itself.
_SPELL = 3600  # What comes back within this time is the same trouble.
_STEADY = 900  # One that has come back must stay away for this long.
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
    memory: Memory,
    met: Iterable[tuple[Duty | None, Finding]],
    blind: Collection[Duty | None],
    now: Past,
) -> tuple[dict[str, OpenFinding], list[News]]:
    """The findings to remember, and what has changed. Those of a `blind` duty cannot close."""
    rows, news = {}, []
    for key, alike in group(met, lambda pair: pair[1].id).items():
        was = memory.findings.get(key)
        row = _standing([finding for _, finding in alike], alike[0][0], was, now)
        if notice := memory.notices.get(row.text):
            row = row._replace(since=Past(notice.since))
        elif was is None or was.closed:
            news.append(News(Turn.OPEN, key, row))
        elif _is_worse(row, was):
            news.append(News(Turn.WORSEN, key, row))
        elif row.duty in blind:
            row = row._replace(names=was.names)
        rows[key] = row
    for key, row in memory.findings.items():
        if key in rows or (row.closed and now >= (row.gone or 0) + _SPELL):
            continue
        if not row.closed and row.duty not in blind:
            gone, wait = (
                row.gone or now,
                _SPELL if TERMS[row.about].lingers else _STEADY * row.flaps,
            )
            row = row._replace(gone=gone, closed=now >= gone + wait)
            if row.closed and not TERMS[row.about].is_event:
                news.append(News(Turn.CLOSE, key, row))
        rows[key] = row
    return rows, news


def _standing(
    alike: list[Finding], duty: Duty | None, was: OpenFinding | None, now: Past
) -> OpenFinding:
    about, goes_on = alike[0].about, was if was and not was.closed else None
    since, severity = goes_on.since if goes_on else now, TERMS[about].severity
    if severity is not Severity.INFO or now >= since + TOO_LONG:
        grave = any(each.grave for each in alike)
        severity = _worst(severity, Severity.CRITICAL if grave else Severity.WARNING)
    texts = tuple(dict.fromkeys(each.text[:2000] for each in alike))[:_MOST_TEXTS]
    told = goes_on.told if goes_on else ()
    told = tuple(dict.fromkeys([*told, *map(_gist, texts)]))[:_MOST_GISTS]
    names = {name for each in alike for name in each.names}
    had = {**goes_on.left, **dict.fromkeys(goes_on.names, now)} if goes_on else {}
    return OpenFinding(
        about,
        _worst(severity, goes_on.severity) if goes_on and TERMS[about].lingers else severity,
        texts,
        since,
        tuple(sorted(names)),
        duty,
        any(each.is_error for each in alike),
        told,
        flaps=goes_on.flaps if goes_on else was is not None,
        left={name: at for name, at in had.items() if name not in names and now < at + _SPELL},
    )


def _gist(text: str) -> str:
    """What failed and why, without the names, counts and states that change as it lasts."""
    head = ":".join(re.split("[:;(]", text)[:2])
    return re.sub(r"\S*[0-9+]\S*|s\b|\s", "", head)[:120]


def _worst(*severities: Severity) -> Severity:
    return max(severities, key=_RANKS.index)


def _is_worse(row: OpenFinding, was: OpenFinding) -> bool:
    if _worst(row.severity, was.severity) is not was.severity:
        return True
    if TERMS[row.about].lingers or row.severity is Severity.INFO:
        return False
    return not set(row.names) <= {*was.names, *was.left} or row.told != was.told


def of_retries(memory: Memory, cluster: Cluster) -> Iterator[Finding]:
    """Requests that have failed stand until one works, however long the back-off between two."""
    for name, retry in (*memory.retries.items(), *memory.policy_retries.items()):
        action, (nodeset, _, static) = retry.action.value, cluster.locate(name)
        if retry.fault is ErrorKind.NEEDS_PERSON:
            text = f"{action} is refused, and retried hourly: {retry.error}"
            subject = f"{action} {retry.error.partition(':')[0]}"
            yield Finding(
                FindingKind.REFUSED, text.replace(name, "NAME"), (name,), subject, grave=static
            )
        elif retry.fault in REFUSALS and nodeset:
            code = retry.error.partition(":")[0]
            text = f"in nodeset {nodeset.name}, a {action} meets {retry.fault.value} ({code})"
            yield Finding(FindingKind.CAPACITY, text, (name,), nodeset.name)
        elif retry.action is not Action.DELETE_POLICY or retry.fault not in _IN_USE:
            text = f"{action} has failed, and is tried again: {retry.error}"
            yield Finding(FindingKind.RETRY, text.replace(name, "NAME"), (name,), action)


_IN_USE = (ErrorKind.IN_USE, ErrorKind.BUSY)


def standing(rows: Mapping[str, OpenFinding]) -> dict[str, OpenFinding]:
    """Those that the last pass met, or could not look for. The gravest first."""
    keys = (key for key in rows if rows[key].gone is None)
    return {k: rows[k] for k in sorted(keys, key=lambda k: -_RANKS.index(rows[k].severity))}


def cause_of(row: OpenFinding) -> str:
    return f"{row.text}: {abridge(row.names, 500)}" if row.names else row.text


def headline(news: News, now: float) -> str:
    row = news.row
    if news.turn is Turn.CLOSE:
        return f"Over after {duration((row.gone or now) - row.since)}"
    if news.turn is Turn.WORSEN:
        return f"Worse after {duration(now - row.since)}"
    if TERMS[row.about].is_event:
        return "Note"
    return "Being handled" if row.severity is Severity.INFO else "Needs a person"


def as_json(key: str, row: OpenFinding) -> dict[str, object]:
    return {
        "id": key,
        "kind": row.about.value,
        "severity": row.severity.value,
        "text": row.text,
        "names": row.names,
        "since": row.since,
        "cure": TERMS[row.about].cure,
    }
