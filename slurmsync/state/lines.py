"""The journal's lines: one for each name, in the shape of `history --json`."""

from collections.abc import Iterable, Sequence
from typing import Any

from slurmsync.gate.actions import NEEDS
from slurmsync.model import hostlists
from slurmsync.model.action import Topic
from slurmsync.model.decision import Note
from slurmsync.model.grouping import group
from slurmsync.model.hold import ALL
from slurmsync.model.hostlists import is_safe_name
from slurmsync.model.orders import Change
from slurmsync.model.step import Outcome, Result, Step, results
from slurmsync.model.words import duration
from slurmsync.notify.findings import News

Line = dict[str, Any]
_LONGEST_DIFF = 20_000


def of_results(outcomes: Iterable[Result], now: float, **more: Any) -> list[Line]:
    lines = []
    for step, outcome, detail, error, _ in outcomes:
        told = {
            "detail": detail,
            "code": error and error.code,
            "evidence": _evidence(step, now),
            **more,
        }
        if outcome is Outcome.DONE and isinstance(step.order, Change) and not step.order.failure:
            diffs = (swap.diff for swap in step.order.swaps if swap.path.endswith(f"/{step.name}"))
            told["diff"] = next(diffs, "")[:_LONGEST_DIFF]
        lines.append(
            _line(now, step.name, step.topic, step.action.value, step.why, outcome, **told)
        )
    return lines


def of_intent(steps: Sequence[Step], now: float, **more: Any) -> list[Line]:
    """Routine steps come by the thousand, so their intent is one line with a hostlist."""
    lines = []
    for (action, topic, why), alike in group(steps, lambda s: (s.action, s.topic, s.why)).items():
        names = [step.name for step in alike]
        if NEEDS[action].final or len(names) == 1 or not all(map(is_safe_name, names)):
            lines += of_results(results(alike, Outcome.SENDING), now, **more)
            continue
        for part in map(hostlists.compress, hostlists.split(names)):
            lines.append(
                _line(now, part, topic, action.value, why, Outcome.SENDING, hostlist=True, **more)
            )
    return lines


def of_note(note: Note, now: float) -> list[Line]:
    what = note.topic, note.action, note.why, Outcome.DONE
    return [_line(now, name, *what, until=note.until) for name in note.names]


def of_news(news: News, now: float) -> list[Line]:
    """One that names no node, such as an outage, concerns them all."""
    row, what = news.row, (Topic.FINDING, news.turn.value, news.row.text[:500], Outcome.DONE)
    more: dict[str, Any] = {"kind": row.about.value, "severity": row.severity.value}
    names = list(filter(is_safe_name, row.names))
    parts = map(hostlists.compress, hostlists.split(names)) if names else [ALL]
    return [_line(now, part, *what, hostlist=bool(names), **more) for part in parts]


def _line(
    now: float, name: str, topic: Topic, action: str, why: str, outcome: Outcome, **more: Any
) -> Line:
    line = {"time": now, "name": name, "topic": topic.value, "action": action, "why": why}
    return line | {"outcome": outcome.value} | {key: more[key] for key in more if more[key]}


def _evidence(step: Step, now: float) -> dict[str, str]:
    evidence = {"slurm": step.node.state} if step.node else {}
    if step.node and step.node.reason.text:
        evidence["reason"] = step.node.reason.text[:200]
    if machine := step.machine:
        evidence |= {"machine": machine.status, "id": machine.id, "zone": machine.zone}
    if machine and machine.type:  # It is read only before a removal.
        evidence["machine_type"] = machine.type
    if machine and machine.created and NEEDS[step.action].final:
        evidence["age"] = duration(now - machine.created)
    return evidence
