"""What a pass did and found. One cause gives one message, however many nodes it touches."""

import logging
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from slurmsync.errors import Failure
from slurmsync.log import file_only, log
from slurmsync.model.action import Action
from slurmsync.model.error import REFUSALS, ErrorKind
from slurmsync.model.finding import TERMS, Finding, FindingKind
from slurmsync.model.grouping import group
from slurmsync.model.hostlists import abridge
from slurmsync.model.node import NodeStatus
from slurmsync.model.step import Outcome, Result, Step, results
from slurmsync.model.verdict import Verdict
from slurmsync.model.words import count
from slurmsync.notify.commands import with_names
from slurmsync.notify.sentences import sentence


class Entry(NamedTuple):
    """Steps with one cause and one outcome."""

    steps: list[Step]
    outcome: Outcome
    detail: str = ""
    code: str = ""
    fault: ErrorKind | None = None

    @property
    def fails(self) -> bool:
        """A start that Google turns away is recovery's to handle."""
        routine = self.steps[0].action is Action.START and self.fault in REFUSALS
        return self.outcome is Outcome.FAILED and not routine

    @property
    def names(self) -> list[str]:
        return [step.name for step in self.steps]

    def __str__(self) -> str:
        step, names = self.steps[0], abridge(self.names, 2000)
        return sentence(step.action, self.outcome, names, step.why, self.detail)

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
        self.notices: dict[str, list[str]] = {}  # The other findings, with the nodes concerned.
        self.met: list[tuple[str | None, Finding]] = []  # Both, and the duty that met each.
        self.duty: str | None = None
        self.incomplete: set[str | None] = set()  # The duties that could not see everything.
        # The tables of `status`, if they are wanted.
        self.nodesets: dict[str, dict[str, int]] = {}
        self.replacing: dict[str, dict[str, Any]] = {}
        self.diffs: dict[str, list[str]] = {}  # Of the files that a dry run would write.

    @property
    def ok(self) -> bool:
        return not self.problems()

    def problems(self) -> list[str]:
        return [*self.errors, *(str(e) for e in self.entries if e.fails)]

    def add(self, outcomes: Iterable[Result]) -> None:
        def cause(result: Result) -> Hashable:
            step, outcome, detail, error, _ = result
            # By code, since each message names its own resource.
            return step.action, step.topic, step.why, outcome, (error and error.code) or detail

        for alike in group(outcomes, cause).values():
            _, outcome, detail, error, _ = alike[0]
            code, fault = (error.code, error.fault) if error else ("", None)
            entry = Entry([each.step for each in alike], outcome, detail, code, fault)
            self.entries.append(entry)
            if entry.fails:
                file_only.error("%s", entry)
            else:
                log.log(logging.DEBUG if outcome is Outcome.WAITING else logging.INFO, "%s", entry)

    def plan(self, steps: Sequence[Step]) -> None:
        """As a dry run tells them."""
        self.add(results((step for step in steps if not step.waiting), Outcome.PLANNED))
        self.add(results((step for step in steps if step.waiting), Outcome.WAITING))

    def count(self, verdicts: Mapping[str, Verdict], names: int) -> None:
        self.statuses[NodeStatus.unchanged] = names - len(verdicts)
        self.statuses.update(verdict.status for verdict in verdicts.values())

    def find(self, finding: Finding) -> None:
        if finding.is_error and not finding.subject:  # Its words may vary from pass to pass.
            finding = finding._replace(subject=self.duty or "pass")
        self.met.append((self.duty, finding))
        if TERMS[finding.about].blinds and self.duty:
            self.incomplete.add(self.duty)
        if not finding.is_error:
            self.notices.setdefault(finding.text, []).extend(finding.names)
        elif finding.text not in self.errors:
            self.errors[finding.text] = None
            file_only.error("%s", finding.text)

    def error(self, about: FindingKind, text: str) -> None:
        self.find(Finding(about, text, is_error=True))

    def saves(self, what: str, write: Callable[..., object], *arguments: object) -> bool:
        """Whether one of our own files could be written. If not, the pass fails but goes on."""
        try:
            write(*arguments)
        except (Failure, OSError) as failure:
            self.error(FindingKind.FILES, f"cannot save {what}: {failure}")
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
            yield with_names(text, names, width=None)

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
