"""What is remembered of findings, and the metrics' counters."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from slurmsync.model.finding import TERMS, FindingKind, Severity
from slurmsync.model.timers import Past
from slurmsync.notify.commands import ready_to_paste


class Notice(NamedTuple):
    """What 1.0 had told a person. It is read once, so that nothing is told again."""

    duty: str
    names: tuple[str, ...]
    since: float


class OpenFinding(NamedTuple):
    """A finding, from when it opens until a while after it has closed."""

    about: FindingKind
    severity: Severity
    texts: tuple[str, ...]
    since: Past
    names: tuple[str, ...] = ()
    duty: str | None = None
    is_error: bool = False
    told: tuple[str, ...] = ()  # The gist of each cause that it has had.
    gone: Past | None = None  # Since when no pass has met it.
    closed: bool = False
    flaps: bool = False
    left: Mapping[str, Past] = {}  # The names that it has had lately.

    @property
    def raw_text(self) -> str:
        return "; ".join(self.texts)

    @property
    def text(self) -> str:
        are_sentences = any(text[:1].isupper() for text in self.texts)
        return ready_to_paste((". " if are_sentences else "; ").join(self.texts), self.names)

    @property
    def cure(self) -> str:
        return ready_to_paste(TERMS[self.about].cure, self.names)


class FindingsState(NamedTuple):
    findings: Mapping[str, OpenFinding] = {}  # By their id.
    notices: Mapping[str, Notice] = {}  # By their text.


class Totals(NamedTuple):
    totals: Mapping[str, float] = {}

    def plus(self, counts: Iterable[tuple[str, float]]) -> "Totals":
        totals = dict(self.totals)
        for name, amount in counts:
            totals[name] = totals.get(name, 0) + amount
        return Totals(totals)
