"""What a pass leaves behind: the state, the journal, its heartbeat and the metrics."""

from collections import Counter

from slurmsync.core import hostlists
from slurmsync.core.attention import needs_person
from slurmsync.core.memory import Heartbeat, Notice
from slurmsync.core.model import NodeStatus
from slurmsync.core.steps import Outcome
from slurmsync.duties.context import Context
from slurmsync.errors import Failure
from slurmsync.log import log
from slurmsync.state import metrics


def save(context: Context) -> None:
    if context.dry_run:
        return
    try:
        context.store.save(context.memory)
        context.journal.append(context.report.take_records())
    except (Failure, OSError) as failure:
        context.report.error(f"cannot save the state: {failure}")


def tell_once(context: Context, duty: str, raised: dict[str, list[str]], complete: bool) -> None:
    """Cron mails every warning, so one that still stands is not repeated each minute."""
    known = context.memory.notices
    for text, names in raised.items():
        before = known.get(text)
        is_new = before is None or not set(names) <= set(before.names)
        # A dry run remembers nothing, and a shadow under cron would mail every minute.
        tell = log.info if context.dry_run else log.warning if is_new else log.debug
        tell("%s%s", text, f": {hostlists.abridge(names, 2000)}" if names else "")
        known[text] = Notice(duty, tuple(sorted(names)), before.since if before else context.now())
    if complete:
        for text in [text for text in known if known[text].duty == duty and text not in raised]:
            del known[text]


def finish(context: Context) -> None:
    if context.dry_run:
        return
    report, memory, now = context.report, context.memory, context.now()
    before = memory.heartbeat.get("last")
    succeeded = now if report.ok else before.succeeded if before else None
    failed = [str(entry) for entry in report.entries if entry.outcome is Outcome.FAILED]
    problems = tuple(text[:500] for text in [*report.errors, *failed][:5])
    memory.heartbeat["last"] = Heartbeat(now, succeeded, problems)
    if context.settings.metrics_file:
        _write_metrics(context, succeeded or 0)
    save(context)


def _write_metrics(context: Context, succeeded: float) -> None:
    report, memory, now = context.report, context.memory, context.now()
    counts: Counter[str] = Counter()
    for entry in report.entries:
        if entry.outcome is not Outcome.WAITING:
            labels = f'action="{entry.steps[0].action.value}",outcome="{entry.outcome.value}"'
            counts[f"actions_total{{{labels}}}"] += len(entry.steps)
    increments = {
        **counts,
        **{f'api_requests_total{{code="{c}"}}': n for c, n in context.transport.requests.items()},
        **metrics.summary("node_recovery_seconds", report.node_recoveries),
        **metrics.summary("job_recovery_seconds", report.job_recoveries),
    }
    for name, increment in increments.items():
        memory.totals[name] = memory.totals.get(name, 0) + increment
    gauges = {
        # Left out when nothing was read, since zeros would say that all is well.
        **{
            f'nodes{{status="{s.value}"}}': report.statuses[s]
            for s in NodeStatus
            if report.statuses
        },
        "pass_duration_seconds": now - context.began,
        "last_attempt_timestamp_seconds": now,
        "last_success_timestamp_seconds": succeeded,
        "brake_held_nodes": len(memory.braked),
        "resting_nodesets": sum(rest.reopened is None for rest in memory.rests.values()),
        "needs_person": len(needs_person(memory)),
    }
    path = context.config_path.parent / context.settings.metrics_file
    try:
        context.files.write(path, metrics.textfile(memory.totals | gauges).encode(), 0o644)
    except OSError as error:
        report.error(f"cannot write the metrics: {error}")
