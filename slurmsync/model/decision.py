"""What comes of deciding."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from slurmsync.model.finding import Finding
from slurmsync.model.memory import Memory
from slurmsync.model.step import Result, Step, Topic
from slurmsync.model.verdict import Verdict


class Note(NamedTuple):
    """A line for the journal that is no step, such as the end of a hold."""

    topic: Topic
    action: str
    names: Sequence[str]
    why: str
    warning: str = ""
    until: float | None = None


class Decision(NamedTuple):
    memory: Memory
    steps: Sequence[Step] = ()
    findings: Sequence[Finding] = ()
    results: Sequence[Result] = ()  # Of requests that earlier passes sent.
    notes: Sequence[Note] = ()
    verdicts: Mapping[str, Verdict] = {}  # Of the names that some rule looked at.
    diffs: Mapping[str, list[str]] = {}  # Of the files that its steps would write.

    def then(self, later: "Decision") -> "Decision":
        return Decision(
            later.memory,
            [*self.steps, *later.steps],
            [*self.findings, *later.findings],
            [*self.results, *later.results],
            [*self.notes, *later.notes],
            later.verdicts or self.verdicts,
            {**self.diffs, **later.diffs},
        )
