"""The report's figures, in the shape of `report --json`."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from math import inf
from statistics import median
from typing import NamedTuple

from slurmsync.features.health.state import Outage
from slurmsync.features.jobs.state import Incident
from slurmsync.features.report import hours, rankings
from slurmsync.features.report.chart import Course
from slurmsync.features.report.hours import HOUR, Interruption, Period, Span, Use
from slurmsync.features.report.rankings import Counted, Row
from slurmsync.model.cluster import Cluster, Kind
from slurmsync.model.grouping import group
from slurmsync.model.settings import Settings

NO_NODESET = "(other)"  # For nodes whose nodeset has left the config.
_LOST = (Use.FAILURE, Use.LOST_WORK, Use.IDLE)


class _Pool(NamedTuple):
    """Nodes whose hours count alike."""

    nodeset: str
    is_defined: bool  # The config has them, so their time is part of the availability.
    is_static: bool
    gpus: int


class _Pools(dict[str, _Pool]):
    """By node. Each is looked up once."""

    def __init__(self, cluster: Cluster, gpus: Mapping[str, int]) -> None:
        self._cluster, self._gpus = cluster, gpus

    def __missing__(self, node: str) -> _Pool:
        nodeset, is_defined, is_static = self._cluster.locate(node)
        if nodeset is None:
            pool = _Pool(NO_NODESET, False, False, self._gpus.get(node, 0))
        else:
            # Slurm no longer knows a node that a smaller config has removed.
            like_the_first = self._gpus.get(f"{self._cluster.name}-{nodeset.name}-0", 0)
            pool = _Pool(nodeset.name, is_defined, is_static, self._gpus.get(node, like_the_first))
        self[node] = pool
        return pool


class _Ledger:
    """What has happened to some nodes: a nodeset, or the whole cluster."""

    def __init__(self, static: int = 0, dynamic: int = 0) -> None:
        self.static, self.dynamic = static, dynamic
        self.outages: list[Counted] = []
        self.hit: list[Interruption] = []
        self.hours: defaultdict[tuple[_Pool, Use], float] = defaultdict(float)

    def absorb(self, other: "_Ledger") -> None:
        self.static += other.static
        self.dynamic += other.dynamic
        self.outages += other.outages
        self.hit += other.hit
        self.hours.update(other.hours)  # A pool is in one nodeset, so no key is in both.


def figures(
    period: Period,
    outages: Iterable[Outage],
    incidents: Iterable[Incident],
    cluster: Cluster,
    settings: Settings,
    gpus: Mapping[str, int] | None,
) -> Row:
    """`outages` come oldest first. `gpus` is by node, and None if Slurm could not be asked."""
    counted = list(hours.outage_spans(outages, period))
    hit = list(hours.interruptions(incidents, period))
    ledgers, course = _ledgers(period, counted, hit, cluster, _Pools(cluster, gpus or {}))
    whole = _Ledger()
    for ledger in ledgers.values():
        whole.absorb(ledger)

    def summary(ledger: _Ledger) -> Row:
        return _counts(ledger, period) | _costs(ledger, settings, knows_gpus=gpus is not None)

    return {
        "total": summary(whole),
        "nodesets": {
            name: summary(ledger) | {"causes": _causes(ledger.outages, period)}
            for name, ledger in sorted(ledgers.items())
        },
        "course": {"step": course.step, "node_hours": course.node_hours},
        "work_before": sum(_work_before(each, period) for each in hit),
        "worst_nodes": rankings.worst_nodes(counted),
        "worst_hosts": rankings.worst_hosts(counted),
        "jobs": rankings.hardest_hit(hit, period),
    }


def _ledgers(
    period: Period,
    counted: Sequence[Counted],
    hit: Sequence[Interruption],
    cluster: Cluster,
    pools: _Pools,
) -> tuple[dict[str, _Ledger], Course]:
    ledgers: defaultdict[str, _Ledger] = defaultdict(_Ledger)
    # GKE and dyn nodes have no outages, so they would always look available.
    for nodeset in (*cluster.of_kind(Kind.VM), *cluster.of_kind(Kind.TPU)):
        ledgers[nodeset.name] = _Ledger(nodeset.static, nodeset.dynamic)
    course = Course(period)

    def enter(pool: _Pool, span: Span, nodes: int) -> None:
        ledgers[pool.nodeset].hours[pool, span.use] += (span.end - span.start) * nodes / HOUR
        if span.use is not Use.PLANNED:
            course.add(span, nodes)

    out: defaultdict[str, list[Span]] = defaultdict(list)
    for each in counted:
        outage, span = each
        pool = pools[outage.node]
        ledgers[pool.nodeset].outages.append(each)
        if span.start < span.end:
            out[outage.node].append(span)
            enter(pool, span, 1)
    for (pool, span), nodes in _alike(hours.job_spans(hit, period), out, pools).items():
        enter(pool, span, nodes)
    for interruption in hit:
        lost = hours.names_in(interruption.loss.lost_nodes)
        ledgers[pools[lost[0]].nodeset if lost else NO_NODESET].hit.append(interruption)
    return ledgers, course


def _alike(
    of_jobs: Mapping[str, list[Span]], out: Mapping[str, list[Span]], pools: _Pools
) -> Counter[tuple[_Pool, Span]]:
    """Most nodes of a large job have lost the same span, so it is entered once for them all."""
    return Counter(
        (pools[node], span)
        for node, spans in of_jobs.items()
        for span in hours.outside_outages(spans, out.get(node, ()))
    )


def _counts(ledger: _Ledger, period: Period) -> Row:
    failures = [outage for outage, span in ledger.outages if span.use is Use.FAILURE]
    still_out = [each for each in failures if (each.ended or inf) > period.until]
    losses = [each.loss for each in ledger.hit]
    reruns = (
        loss.ran_again - loss.at
        for loss in losses
        if loss.ran_again and period.includes(loss.ran_again) and not loss.ran_on
    )
    return {
        "static_nodes": ledger.static,
        "dynamic_nodes": ledger.dynamic,
        "static_availability": _availability(ledger, period, is_static=True),
        "dynamic_availability": _availability(ledger, period, is_static=False),
        "failures": len(failures),
        "planned_outages": len(ledger.outages) - len(failures),
        "still_out": len(still_out),
        "still_out_since": min((each.began for each in still_out), default=None),
        "seconds_to_heal": _spread(_healing_times(failures, period)),
        "job_losses": sum(period.includes(loss.at) for loss in losses),
        "still_waiting": sum(_still_waits(each, period) for each in ledger.hit),
        "seconds_to_run_again": _spread(reruns),
    }


def _still_waits(each: Interruption, period: Period) -> bool:
    return each.loss.at <= period.until < each.incident.end_of_wait(each.loss)


def _availability(ledger: _Ledger, period: Period, is_static: bool) -> float | None:
    """The share of the nodes' time, less the planned time, in which no failure kept them out."""
    spent: defaultdict[Use, float] = defaultdict(float)
    for (pool, use), node_hours in ledger.hours.items():
        if pool.is_defined and pool.is_static == is_static:
            spent[use] += node_hours
    nodes = ledger.static if is_static else ledger.dynamic
    wanted = nodes * period.hours - spent[Use.PLANNED]
    is_measurable = wanted * HOUR >= 1
    return max(0, 1 - spent[Use.FAILURE] / wanted) if is_measurable else None


def _costs(ledger: _Ledger, settings: Settings, knows_gpus: bool) -> Row:
    by_use = dict.fromkeys(Use, 0.0)
    gpu_hours, money = 0.0, []
    for (pool, use), node_hours in ledger.hours.items():
        by_use[use] += node_hours
        if use in _LOST:
            gpu_hours += node_hours * pool.gpus
            price = settings.of(pool.nodeset).price_per_hour
            money += [node_hours * price] if price else []
    return {
        "node_hours": {use.value: node_hours for use, node_hours in by_use.items()},
        "node_hours_lost": sum(by_use[use] for use in _LOST),
        "gpu_hours_lost": gpu_hours if knows_gpus else None,
        "cost": sum(money) if money else None,
    }


def _causes(outages: Iterable[Counted], period: Period) -> list[Row]:
    """Failures come before planned work, and the costliest first."""
    rows = [
        {
            "cause": cause.name.lower(),
            "text": cause.value,
            "planned": own[0][1].use is Use.PLANNED,
            "outages": len(own),
            "node_hours": rankings.hours_in(own),
            "seconds_to_heal": _spread(_healing_times((outage for outage, _ in own), period)),
        }
        for cause, own in group(outages, lambda each: each[0].cause).items()
    ]
    return sorted(rows, key=lambda row: (row["planned"], -row["node_hours"]))


def _healing_times(outages: Iterable[Outage], period: Period) -> list[float]:
    """Each in its whole length, since a part of it would look like a quick recovery."""
    return [
        each.ended - each.began
        for each in outages
        if each.ended is not None and each.began <= each.ended <= period.until
    ]


def _spread(seconds: Iterable[float]) -> Row | None:
    ordered = sorted(seconds)
    return {"median": median(ordered), "worst": ordered[-1]} if ordered else None


def _work_before(each: Interruption, period: Period) -> float:
    """The node-hours that were lost within the period, but worked before it."""
    if not period.includes(each.loss.at):
        return 0
    return len(each.nodes) * max(0, period.since - each.work.start) / HOUR
