"""What a pass adds to the metrics."""

from collections import Counter
from collections.abc import Iterator, Mapping

from slurmsync.engine.notifications import follow_findings
from slurmsync.engine.report import Report
from slurmsync.engine.session import Session
from slurmsync.features.capacity.state import CapacityState
from slurmsync.features.health.state import WasteState
from slurmsync.features.health.waste import LOST_WORK
from slurmsync.gate.state import BrakeState, Timing
from slurmsync.model.counters import sample
from slurmsync.model.finding import FindingKind, Severity
from slurmsync.model.node import NodeStatus
from slurmsync.model.step import Outcome
from slurmsync.notify import findings, metrics
from slurmsync.notify.state import OpenFinding, Totals

_SUMMARIES = [f"{what}_recovery_seconds_{n}" for what in ("node", "job") for n in ("sum", "count")]


def counts_of(session: Session) -> Iterator[tuple[str, float]]:
    """What this pass adds to the counters. A summary is there before its first event."""
    yield from ((name, 0) for name in _SUMMARIES)
    for code, number in session.readers.transport.requests.items():
        yield sample("api_requests_total", code=str(code)), number
    for steps, outcome, *_ in session.report.entries:
        if outcome is not Outcome.WAITING:
            labels = {"action": steps[0].action.value, "outcome": outcome.value}
            yield sample("actions_total", **labels), len(steps)


def write_metrics(session: Session) -> None:
    memory, now = session.memory, session.readers.now()
    beat = memory.of(Timing).heartbeat["last"]
    standing = findings.standing(follow_findings(session)[0])
    samples = {
        **memory.of(Totals).totals,
        **dict(_by_status(session.report)),
        "pass_duration_seconds": now - session.began,
        "last_attempt_timestamp_seconds": beat.attempted,
        "last_success_timestamp_seconds": beat.succeeded or 0,
        "brake_held_nodes": len(memory.of(BrakeState).braked),
        "paused": int(session.state.holds.read()[0].pause is not None),
        "shadow": int(session.settings.shadow),
        "resting_nodesets": len(memory.of(CapacityState).resting),
        "needs_person": sum(row.severity is not Severity.INFO for row in standing.values()),
        **_by_severity(standing, session),
        **dict(_of_the_fleet(session)),
        **dict(_by_column(session.report)),
    }
    path = session.installation.path(session.settings.metrics_file)
    try:
        session.state.files.write(path, metrics.textfile(samples), 0o644)
    except OSError as error:
        session.report.error(FindingKind.FILES, f"cannot write the metrics: {error}")


def _by_status(report: Report) -> Iterator[tuple[str, float]]:
    if report.statuses:  # Or zeros would say that all is well, when nothing was read.
        yield from ((sample("nodes", status=s.value), report.statuses[s]) for s in NodeStatus)


def _by_column(report: Report) -> Iterator[tuple[str, float]]:
    for name, columns in report.nodesets.items():
        for column, number in columns.items():
            if column == "wanted":
                yield sample("nodeset_wanted_nodes", nodeset=name), number
            else:
                yield sample("nodeset_nodes", nodeset=name, state=column), number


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
    for name, cause, vms, hours in session.memory.of(WasteState).waste.values():
        if cause == LOST_WORK:
            yield sample("job_lost_node_seconds_total", nodeset=name), hours * 3600
        else:
            yield sample("wasting_vms", nodeset=name, cause=cause), vms
            yield sample("wasted_vm_seconds_total", nodeset=name, cause=cause), hours * 3600
        if price := session.settings.of(name).price_per_hour:
            yield sample("wasted_cost_total", nodeset=name, cause=cause), hours * price
