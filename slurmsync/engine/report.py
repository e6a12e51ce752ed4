"""What a pass did and found. One cause gives one message, however many nodes it touches."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from slurmsync.core import hostlists
from slurmsync.core.hostlists import abridge
from slurmsync.core.model.decision import Finding
from slurmsync.core.model.node import NodeStatus
from slurmsync.core.model.step import Outcome, Result, Step, group, results
from slurmsync.core.model.verdict import Verdict
from slurmsync.core.words import count
from slurmsync.errors import Failure
from slurmsync.log import log

_LEVELS = {Outcome.FAILED: logging.ERROR, Outcome.WAITING: logging.DEBUG}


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
        step, detail = self.steps[0], f" ({self.detail})" if self.detail else ""
        head = f"{len(self.steps):,} {step.topic.value}: {step.action.value}"
        return f"{head} {abridge(self.names, 2000)}: {self.outcome.value}{detail}; {step.why}"

    def as_json(self) -> dict[str, Any]:
        step = self.steps[0]
        return {
            "topic": step.topic.value,
            "action": step.action.value,
            "names": self.names,
            "why": step.why,
            "outcome": self.outcome.value,
            "detail": self.detail,
            "code": self.code,
            "until": max((step.until for step in self.steps if step.until), default=None),
        }


class Report:
    def __init__(self) -> None:
        self.role = ""
        self.statuses: Counter[NodeStatus] = Counter()
        self.entries: list[Entry] = []
        self.errors: dict[str, None] = {}  # In order, and each once.
        self.notices: dict[str, list[str]] = {}  # What needs a person, with the nodes concerned.
        self.diffs: dict[str, list[str]] = {}  # Of the files that a dry run would write.

    @property
    def ok(self) -> bool:
        return not self.problems()

    def problems(self) -> list[str]:
        return [*self.errors, *(str(e) for e in self.entries if e.outcome is Outcome.FAILED)]

    def add(self, outcomes: Iterable[Result]) -> None:
        def cause(result: Result) -> tuple[object, ...]:
            step, outcome, detail, error, _ = result
            # By code, since each message names its own resource.
            return step.action, step.topic, step.why, outcome, (error and error.code) or detail

        for alike in group(outcomes, cause).values():
            _, outcome, detail, error, _ = alike[0]
            entry = Entry(
                [each.step for each in alike], outcome, detail, error.code if error else ""
            )
            self.entries.append(entry)
            log.log(_LEVELS.get(outcome, logging.INFO), "%s", entry)

    def plan(self, steps: Sequence[Step]) -> None:
        """As a dry run tells them."""
        self.add(results((step for step in steps if not step.waiting), Outcome.PLANNED))
        self.add(results((step for step in steps if step.waiting), Outcome.WAITING))

    def count(self, verdicts: Mapping[str, Verdict], names: int) -> None:
        self.statuses[NodeStatus.unchanged] = names - len(verdicts)
        self.statuses.update(verdict.status for verdict in verdicts.values())

    def find(self, finding: Finding) -> None:
        if not finding.is_error:
            self.notices.setdefault(finding.text, []).extend(finding.names)
        elif finding.text not in self.errors:
            self.errors[finding.text] = None
            log.error("%s", finding.text)

    def error(self, text: str) -> None:
        self.find(Finding(text, is_error=True))

    def saves(self, what: str, write: Callable[..., object], *arguments: object) -> bool:
        """Whether one of our own files could be written. If not, the pass fails but goes on."""
        try:
            write(*arguments)
        except (Failure, OSError) as failure:
            self.error(f"cannot save {what}: {failure}")
            return False
        return True

    def summary(self) -> str:
        if not self.statuses:
            return f"no nodes were read on this {self.role or 'host'}"
        counts = (f"{number:,} {status.value}" for status, number in self.statuses.most_common())
        return f"{count(self.statuses.total(), 'node')}: {', '.join(counts)}"

    def lines(self) -> Iterator[str]:
        yield from map(str, self.entries)
        yield from (line for diff in self.diffs.values() for line in diff)
        for text, names in self.notices.items():
            yield f"{text}: {hostlists.compress(names)}" if names else text

    def as_json(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "role": self.role,
            "nodes": {status.value: self.statuses[status] for status in NodeStatus},
            "steps": [entry.as_json() for entry in self.entries],
            "notices": [{"text": text, "names": names} for text, names in self.notices.items()],
            "errors": [*self.errors],
            "diffs": {path: "\n".join(lines) for path, lines in self.diffs.items()},
        }
