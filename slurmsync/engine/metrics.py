"""What a pass adds to the metrics."""

from collections import Counter
from collections.abc import Iterator, Mapping

from slurmsync.engine.notifications import follow
from slurmsync.engine.session import Session
from slurmsync.features.health.waste import LOST_WORK
from slurmsync.model.finding import FindingKind, Severity
from slurmsync.model.memory import Memory, OpenFinding, sample
from slurmsync.model.node import NodeStatus
from slurmsync.model.step import Outcome
from slurmsync.notify import findings, metrics

_SUMMARIES = [f"{what}_recovery_seconds_{n}" for what in ("node", "job") for n in ("sum", "count")]


def with_totals(memory: Memory, session: Session) -> Memory:
    totals = {**dict.fromkeys(_SUMMARIES, 0), **memory.totals}
    more = [
        (f'api_requests_total{{code="{c}"}}', n)
        for c, n in session.readers.transport.requests.items()
    ]
    for steps, outcome, *_ in session.report.entries:
        if outcome is not Outcome.WAITING:
            labels = f'action="{steps[0].action.value}",outcome="{outcome.value}"'
            more.append((f"actions_total{{{labels}}}", len(steps)))
    for name, increment in more:
        totals[name] = totals.get(name, 0) + increment
    return memory._replace(totals=totals)


def write_metrics(session: Session) -> None:
    statuses, memory, now = session.report.statuses, session.memory, session.readers.now()
    beat, standing = memory.heartbeat["last"], findings.standing(follow(session)[0])
    gauges = {
        # Left out when nothing was read, since zeros would say that all is well.
        **{f'nodes{{status="{s.value}"}}': statuses[s] for s in NodeStatus if statuses},
        "pass_duration_seconds": now - session.began,
        "last_attempt_timestamp_seconds": beat.attempted,
        "last_success_timestamp_seconds": beat.succeeded or 0,
        "brake_held_nodes": len(memory.braked),
        "paused": int(session.state.holds.read()[0].pause is not None),
        "shadow": int(session.settings.shadow),
        "resting_nodesets": sum(rest.reopened is None for rest in memory.rests.values()),
        "needs_person": sum(row.severity is not Severity.INFO for row in standing.values()),
        **_by_severity(standing, session),
        **dict(_of_the_fleet(session)),
        **{
            sample("nodeset_wanted_nodes", nodeset=name)
            if column == "wanted"
            else sample("nodeset_nodes", nodeset=name, state=column): number
            for name, columns in session.report.nodesets.items()
            for column, number in columns.items()
        },
    }
    path = session.installation.path(session.settings.metrics_file)
    try:
        session.state.files.write(path, metrics.textfile({**memory.totals, **gauges}), 0o644)
    except OSError as error:
        session.report.error(FindingKind.FILES, f"cannot write the metrics: {error}")


def _by_severity(standing: Mapping[str, OpenFinding], session: Session) -> dict[str, int]:
    """A finding counts in each nodeset that it touches, or else under an empty name."""
    cluster, counts = session.readers.cluster, Counter[tuple[str, Severity]]()
    for key, row in standing.items():
        names = {each.name for name in row.names if (each := cluster.locate(name).nodeset)}
        names |= cluster.nodesets.keys() & [key.partition(": ")[2]]
        counts.update((name, row.severity) for name in names or [""])
    return {
        sample("findings", nodeset=name, severity=severity.value): counts[name, severity]
        for name in ("", *cluster.nodesets)
        for severity in Severity
    }


def _of_the_fleet(session: Session) -> Iterator[tuple[str, float]]:
    for name, each in session.report.replacing.items():
        yield sample("replacing_nodes", nodeset=name), each["waiting"] + len(each["under_way"])
        if each["outdated"] is not None:
            yield sample("outdated_vms", nodeset=name), each["outdated"]
    for name, cause, vms, hours in session.memory.waste.values():
        if cause == LOST_WORK:
            yield sample("job_lost_node_seconds_total", nodeset=name), hours * 3600
        else:
            yield sample("wasting_vms", nodeset=name, cause=cause), vms
            yield sample("wasted_vm_seconds_total", nodeset=name, cause=cause), hours * 3600
        if price := session.settings.of(name).price_per_hour:
            yield sample("wasted_cost_total", nodeset=name, cause=cause), hours * price
