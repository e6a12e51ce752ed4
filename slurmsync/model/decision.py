"""What comes of deciding."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from slurmsync.model.action import Topic
from slurmsync.model.finding import Finding
from slurmsync.model.step import Result, Step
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
    steps: Sequence[Step] = ()
    findings: Sequence[Finding] = ()
    states: Sequence[NamedTuple] = ()  # What features want to remember, each in its own type.
    results: Sequence[Result] = ()  # Of requests that earlier passes sent.
    notes: Sequence[Note] = ()
    counts: Sequence[tuple[str, float]] = ()  # What to add to the metrics' counters.
    verdicts: Mapping[str, Verdict] = {}  # Of the names that some rule looked at.
    diffs: Mapping[str, list[str]] = {}  # Of the files that its steps would write.

    def then(self, later: "Decision") -> "Decision":
        return Decision(
            [*self.steps, *later.steps],
            [*self.findings, *later.findings],
            [*self.states, *later.states],
            [*self.results, *later.results],
            [*self.notes, *later.notes],
            [*self.counts, *later.counts],
            later.verdicts or self.verdicts,
            {**self.diffs, **later.diffs},
        )


class Planned(NamedTuple):
    """The steps that earlier duties of this pass have decided on."""

    steps: Sequence[Step] = ()
