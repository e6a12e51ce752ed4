"""The nodes and hosts that failed most, and the jobs that were hit hardest."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from heapq import nlargest
from typing import Any

from slurmsync.features.health.state import Outage
from slurmsync.features.health.troubles import TRAITS
from slurmsync.features.report.hours import HOUR, Interruption, Period, Span, Use
from slurmsync.model.grouping import group

MOST_RANKED = 5
Row = dict[str, Any]
Counted = tuple[Outage, Span]
_OFFENCES = tuple(cause for cause, traits in TRAITS.items() if traits.is_offence)


class _Records:
    """The outages of each node or host, and the time that they took."""

    def __init__(self, named: Iterable[tuple[str, Counted]]) -> None:
        self.outages: defaultdict[str, list[Counted]] = defaultdict(list)
        self.seconds: defaultdict[str, float] = defaultdict(float)
        for name, counted in named:
            span = counted[1]
            self.outages[name].append(counted)
            self.seconds[name] += span.end - span.start


def worst_nodes(outages: Iterable[Counted]) -> list[Row]:
    """By the hours that they were out."""
    by_node = _Records((each[0].node, each) for each in outages if each[1].use is Use.FAILURE)
    worst = nlargest(MOST_RANKED, by_node.outages, key=by_node.seconds.__getitem__)
    return [{"node": node} | _record_of(by_node.outages[node]) for node in worst]


def worst_hosts(outages: Iterable[Counted]) -> list[Row]:
    """By their number of failures. A preemption, for one, says nothing about the host."""
    by_host = _Records(
        (each[0].host, each) for each in outages if each[0].host and each[0].cause in _OFFENCES
    )

    def badness(host: str) -> tuple[int, float]:
        return len(by_host.outages[host]), by_host.seconds[host]

    return [
        {"host": host, "nodes": sorted({outage.node for outage, _ in by_host.outages[host]})}
        | _record_of(by_host.outages[host])
        for host in nlargest(MOST_RANKED, by_host.outages, key=badness)
    ]


def hours_in(outages: Iterable[Counted]) -> float:
    return sum(span.end - span.start for _, span in outages) / HOUR


def _record_of(own: Sequence[Counted]) -> Row:
    by_cause = group(own, lambda each: each[0].cause)
    cause = max(by_cause, key=lambda cause: hours_in(by_cause[cause]))
    return {
        "failures": len(own),
        "node_hours": hours_in(own),
        "cause": cause.name.lower(),
        "text": cause.value,
    }


def hardest_hit(hit: Iterable[Interruption], period: Period) -> list[Row]:
    """By their own lost work and idle survivors, even if they shared their nodes."""
    by_job = group(hit, lambda each: (each.incident.job, each.incident.began))
    rows = (_job_row(own, period) for own in by_job.values())
    harmed = (row for row in rows if row["node_hours"] or row["losses"] or row["waited"])
    return nlargest(MOST_RANKED, harmed, key=lambda row: (row["node_hours"], row["waited"]))


def _job_row(own: Sequence[Interruption], period: Period) -> Row:
    incident = own[0].incident
    work = sum(len(each.nodes) * period.hours_of(*each.work[:2]) for each in own)
    idle = sum(len(each.survivors) * period.hours_of(*each.wait[:2]) for each in own)
    waited = sum(period.hours_of(each.loss.at, incident.end_of_wait(each.loss)) for each in own)
    return {
        "job": incident.job,
        "user": incident.user,
        "state": incident.state.value,
        "losses": sum(period.includes(each.loss.at) for each in own),
        "node_hours": work + idle,
        "waited": waited * HOUR,
        "cause": own[-1].loss.cause,
    }
