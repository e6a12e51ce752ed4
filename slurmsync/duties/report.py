"""What a pass did and found. One cause gives one message, however many nodes it touches."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from slurmsync.clock import Clock
from slurmsync.core import hostlists
from slurmsync.core.model import NodeStatus
from slurmsync.core.steps import Outcome, Step, group
from slurmsync.errors import Failure
from slurmsync.log import log

_LEVELS = {Outcome.FAILED: logging.ERROR, Outcome.WAITING: logging.DEBUG}
_NAMES_WIDTH = 2000


class Entry(NamedTuple):
    """Steps with one cause and one outcome."""

    steps: list[Step]
    outcome: Outcome
    detail: str = ""
    code: str = ""

    @property
    def names(self) -> list[str]:
        return [step.name for step in self.steps]

    def __str__(self) -> str:
        step, names = self.steps[0], hostlists.abridge(self.names, _NAMES_WIDTH)
        detail = f" ({self.detail})" if self.detail else ""
        head = f"{len(self.steps):,} {step.topic}: {step.action.value} {names}"
        return f"{head}: {self.outcome.value}{detail}; {step.why}"

    def as_json(self) -> dict[str, Any]:
        step = self.steps[0]
        return {
            "topic": step.topic,
            "action": step.action.value,
            "names": self.names,
            "why": step.why,
            "outcome": self.outcome.value,
            "detail": self.detail,
            "code": self.code,
            "until": max((step.until for step in self.steps if step.until), default=None),
        }


class Report:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._records: list[dict[str, Any]] = []
        self.node_recoveries: list[float] = []  # In seconds, like the next.
        self.job_recoveries: list[float] = []
        self.role = ""
        self.statuses: Counter[NodeStatus] = Counter()
        self.entries: list[Entry] = []
        self.errors: list[str] = []
        self.diffs: dict[str, list[str]] = {}  # Of the files that a dry run would write.
        self.notices: dict[str, list[str]] = {}  # What needs a person, with the nodes concerned.

    @property
    def ok(self) -> bool:
        return not self.errors and all(e.outcome is not Outcome.FAILED for e in self.entries)

    def add(
        self, steps: Iterable[Step], outcome: Outcome, detail: str = "", code: str = ""
    ) -> None:
        for alike in group(steps, lambda s: (s.action, s.topic, s.why, s.waiting)).values():
            entry = Entry(alike, outcome, detail or alike[0].waiting, code)
            self.entries.append(entry)
            log.log(_LEVELS.get(outcome, logging.INFO), "%s", entry)
            if outcome not in (Outcome.PLANNED, Outcome.WAITING):
                for step in alike:
                    ended = {"outcome": outcome.value, "detail": entry.detail, "code": code}
                    more = {**ended, "evidence": _evidence(step)}
                    self.note(step.topic, step.action.value, [step.name], step.why, **more)

    def note(self, topic: str, action: str, names: Iterable[str], why: str, **more: Any) -> None:
        """Add to the journal, one line per name."""
        time = round(self._clock.now(), 3)
        common = {"topic": topic, "action": action, "why": why, "outcome": Outcome.DONE.value}
        common |= {key: value for key, value in more.items() if value}
        self._records += ({"time": time, "name": name, **common} for name in names)

    def take_records(self) -> list[dict[str, Any]]:
        records, self._records = self._records, []
        return records

    def add_failures(
        self, failures: Sequence[tuple[Step, Failure]], outcome: Outcome = Outcome.FAILED
    ) -> None:
        # By code, since each message names its own resource.
        for alike in group(failures, lambda pair: pair[1].code or str(pair[1])).values():
            first = alike[0][1]
            self.add([step for step, _ in alike], outcome, str(first), first.code)

    def sift(self, steps: Sequence[Step], dry_run: bool) -> list[Step]:
        """Report the steps that will not be taken now, and return the rest."""
        ready = [step for step in steps if not step.waiting]
        if dry_run:
            self.add(ready, Outcome.PLANNED)
        self.add([step for step in steps if step.waiting], Outcome.WAITING)
        return [] if dry_run else ready

    def error(self, message: str) -> None:
        if message not in self.errors:
            self.errors.append(message)
            log.error("%s", message)

    def notice(self, text: str, names: Iterable[str] = ()) -> None:
        self.notices.setdefault(text, []).extend(names)

    def as_json(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "role": self.role,
            "nodes": {status.value: self.statuses[status] for status in NodeStatus},
            "steps": [entry.as_json() for entry in self.entries],
            "notices": [{"text": text, "names": names} for text, names in self.notices.items()],
            "errors": self.errors,
            "diffs": {path: "\n".join(lines) for path, lines in self.diffs.items()},
        }


def _evidence(step: Step) -> dict[str, str]:
    evidence = {"slurm": step.node.state} if step.node else {}
    if step.node and step.node.reason:
        evidence["reason"] = step.node.reason[:200]
    if machine := step.machine:
        evidence |= {"machine": machine.status, "id": machine.id, "zone": machine.zone}
    return evidence
