"""The time that each node has lost in a period. No hour of a node is counted twice."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from math import inf
from typing import NamedTuple

from slurmsync.features.health.state import Outage
from slurmsync.features.health.troubles import TRAITS
from slurmsync.features.jobs.state import Incident, JobLoss
from slurmsync.model.hostlists import expand, is_safe_name

HOUR = 3600


class Period(NamedTuple):
    since: float
    until: float

    @property
    def hours(self) -> float:
        return (self.until - self.since) / HOUR

    def includes(self, moment: float | None) -> bool:
        return moment is not None and self.since < moment <= self.until

    def hours_of(self, start: float, end: float) -> float:
        return max(0, min(end, self.until) - max(start, self.since)) / HOUR


class Use(str, Enum):
    """What became of a node's time."""

    FAILURE = "failures"
    LOST_WORK = "lost_work"
    IDLE = "idle_survivors"
    PLANNED = "planned"


class Span(NamedTuple):
    start: float
    end: float
    use: Use


class Interruption(NamedTuple):
    """One loss of a job, with the time that it took from the job's nodes."""

    incident: Incident
    loss: JobLoss
    nodes: Sequence[str]
    work: Span
    survivors: Sequence[str]
    wait: Span


_USES = {cause: Use.PLANNED if each.is_planned else Use.FAILURE for cause, each in TRAITS.items()}


def outage_spans(outages: Iterable[Outage], period: Period) -> Iterator[tuple[Outage, Span]]:
    """Each outage that touches the period, with its part of it. They must come oldest first.

    A drained node loses nothing while its job runs on, so its span may be empty.
    """
    since, until = period
    counted_until: dict[str, float] = {}
    for outage in outages:
        end = inf if outage.ended is None else outage.ended
        if outage.began > until or end <= since:
            continue
        if end > until:
            end = until
        start = end if outage.idle is None or outage.idle > end else outage.idle
        # An outage that is dated by Slurm's or Google's timestamps may reach into the one before.
        free_from = counted_until.get(outage.node, since)
        if start < free_from:
            start = min(free_from, end)
        if start < end:
            counted_until[outage.node] = end
        yield outage, Span(start, end, _USES[outage.cause])


def interruptions(incidents: Iterable[Incident], period: Period) -> Iterator[Interruption]:
    """Those whose lost work or whose wait touches the period."""
    for incident in incidents:
        for loss in incident.all_losses:
            is_over = max(loss.at, loss.ran_again or incident.ended or inf) <= period.since
            if is_over and _kept_until(incident, loss) <= period.since:
                continue
            each = _interruption(incident, loss)
            if each.work.start <= period.until:
                yield each


def _kept_until(incident: Incident, loss: JobLoss) -> float:
    if not loss.kept:
        return loss.at
    return loss.kept_until or incident.ended or inf


def _interruption(incident: Incident, loss: JobLoss) -> Interruption:
    nodes = names_in(loss.nodes)
    worked = loss.node_hours * HOUR / len(nodes) if nodes and not loss.ran_on else 0
    work = Span(loss.at - worked, loss.at, Use.LOST_WORK)
    wait = Span(loss.at, _kept_until(incident, loss), Use.IDLE)
    return Interruption(incident, loss, nodes, work, names_in(loss.kept), wait)


def names_in(hostlist: str) -> list[str]:
    """A damaged row must not cost the whole report."""
    if is_safe_name(hostlist):  # One node, which is the usual case and much quicker.
        return [hostlist]
    try:
        return expand(hostlist) if hostlist else []
    except ValueError:
        return []


def job_spans(hit: Iterable[Interruption], period: Period) -> dict[str, list[Span]]:
    """By node, within the period. Jobs that shared a node overlap here."""
    spans: defaultdict[str, list[Span]] = defaultdict(list)
    for each in hit:
        for names, whole in ((each.nodes, each.work), (each.survivors, each.wait)):
            span = Span(max(whole.start, period.since), min(whole.end, period.until), whole.use)
            if span.start < span.end:
                for name in names:
                    spans[name].append(span)
    return spans


def outside_outages(of_jobs: Iterable[Span], out: Sequence[Span]) -> Iterator[Span]:
    """What is left of one node's job spans, once each moment is counted once. Outages come first.

    `out` is in order, and has no overlaps and no empty span.
    """
    ends = [span.end for span in out]
    counted_until = -inf
    for span in sorted(of_jobs):
        start, end, use = span
        start = max(start, counted_until)
        counted_until = max(end, counted_until)
        index = bisect_right(ends, start)
        while index < len(out) and out[index].start < end:
            if start < out[index].start:
                yield Span(start, out[index].start, use)
            start = out[index].end
            index += 1
        if start < end:
            yield span if start == span.start else Span(start, end, use)
