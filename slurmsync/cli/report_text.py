"""The report in 80 columns. It keeps to them in a pipe too, since it is often sent by mail."""

from collections.abc import Iterable, Mapping, Sequence
from math import floor
from typing import Any

from slurmsync.cli import terminal
from slurmsync.features.report.chart import bars
from slurmsync.model.hostlists import abridge
from slurmsync.model.words import count, duration

_WIDTH = 80
Row = Mapping[str, Any]


def show(report: Row) -> None:
    total = report["total"]
    _say(_title(report), "bold")
    is_quiet = not (total["failures"] or total["planned_outages"] or report["jobs"])
    if is_quiet:
        _say("No node was out, and no job lost a node.", "green")
    else:
        _show_summary(report)
    for caveat in report["caveats"]:
        _say(caveat, "yellow")
    for error in report["errors"]:
        _say(error, "red")
    if is_quiet:
        return
    _show_course(report)
    _show_nodesets(report["nodesets"], total)
    _show_causes(report["nodesets"])
    _show_rankings(report)
    _show_jobs(report)
    _heading("How this is counted")
    for assumption in report["assumptions"]:
        terminal.say_item(f"- {assumption}", indent=0, widest=_WIDTH)


def show_briefly(report: Row) -> None:
    """Its first lines, and the jobs."""
    _say(_title(report))
    _show_summary(report)
    _show_jobs(report)


def _title(report: Row) -> str:
    since, until = report["since"], report["until"]
    period = f"{minute(since)} to {minute(until)} ({duration(until - since)})"
    return f"Cluster {report['cluster']}, {period}"


def _show_summary(report: Row) -> None:
    total = report["total"]
    costs = [f"{_amount(total['node_hours_lost'])} node-hours"]
    if total["gpu_hours_lost"]:
        costs.append(f"{_amount(total['gpu_hours_lost'])} GPU-hours")
    worth = f", worth {_amount(total['cost'])} at the prices set" if total["cost"] else ""
    failures = count(total["failures"], "failure")
    interruptions = count(total["job_losses"], "job interruption")
    _say(f"{failures} and {interruptions} cost {' and '.join(costs)}{worth}.")
    if report["work_before"]:
        earlier = _amount(report["work_before"])
        _say(f"Those jobs also lost {earlier} node-hours of work done before the period.")
    if total["still_out"]:
        nodes, first = count(total["still_out"], "node"), minute(total["still_out_since"])
        _say(f"Still out of service at the end: {nodes}, the first since {first}.", "red")
    if total["still_waiting"]:
        _say(f"Still waiting to run again: {count(total['still_waiting'], 'job')}.", "red")


def _show_course(report: Row) -> None:
    values = report["course"]["node_hours"]
    if not any(values):
        return
    _heading(f"Node-hours lost in each {duration(report['course']['step'])}")
    rows, top = bars(values), _amount(max(values))
    margin, width = " " * len(top), len(rows[0])
    _say(f"{top} ┤{rows[0]}")
    for row in rows[1:]:
        _say(f"{margin} │{row}")
    _say(f"{margin} └{'─' * width}")
    first, last = minute(report["since"]), minute(report["until"])
    _say(f"{margin}  {first}  {last:>{max(0, width - len(first) - 2)}}")


def _show_nodesets(nodesets: Mapping[str, Row], total: Row) -> None:
    named = list(nodesets.items())
    if len(named) > 1:
        named.append(("(all)", total))
    _table(
        "Availability, and the time to recover (median / worst)",
        ["Nodeset", "Static", "Dynamic", "Failures", "To heal", "To run again"],
        ([name, *_recovery_cells(row)] for name, row in named),
    )
    _table(
        "Node-hours lost (planned time is not in the total)",
        ["Nodeset", "Out", "Work", "Idle", "Total", "GPU-hours", "Money", "Planned"],
        ([name, *_loss_cells(row)] for name, row in named if any(row["node_hours"].values())),
    )
    if any(total["node_hours"].values()):
        _say("Out: a node could take no jobs. Work: a job's run was lost.")
        _say("Idle: a healthy node was reserved for a requeued job.")


def _recovery_cells(row: Row) -> list[str]:
    return [
        _percent(row["static_availability"]),
        _percent(row["dynamic_availability"]),
        f"{row['failures']:,}",
        _spread(row["seconds_to_heal"]),
        _spread(row["seconds_to_run_again"]),
    ]


def _loss_cells(row: Row) -> list[str]:
    hours = row["node_hours"]
    parts = hours["failures"], hours["lost_work"], hours["idle_survivors"], row["node_hours_lost"]
    gpu_hours = "?" if row["gpu_hours_lost"] is None else _cell(row["gpu_hours_lost"])
    return [*map(_cell, parts), gpu_hours, _cell(row["cost"]), _cell(hours["planned"])]


def _show_causes(nodesets: Mapping[str, Row]) -> None:
    def cells(name: str, row: Row) -> list[str]:
        cause = f"planned: {row['text']}" if row["planned"] else row["text"]
        healed = _spread(row["seconds_to_heal"])
        return [name, f"{row['outages']:,}", _cell(row["node_hours"]), healed, cause]

    _table(
        "Outages by cause",
        ["Nodeset", "Outages", "Hours", "To heal", "Cause"],
        (cells(name, row) for name, nodeset in nodesets.items() for row in nodeset["causes"]),
    )


def _show_rankings(report: Row) -> None:
    def record(row: Row) -> list[str]:
        return [f"{row['failures']:,}", _cell(row["node_hours"])]

    _table(
        "Worst nodes",
        ["Node", "Failures", "Hours", "Costliest cause"],
        ([_end_of(row["node"], 40), *record(row), row["text"]] for row in report["worst_nodes"]),
    )
    _table(
        "Worst physical hosts (preemptions aside)",
        ["Host", "Failures", "Hours", "Nodes"],
        (
            [_end_of(row["host"], 36), *record(row), abridge(row["nodes"], 40)]
            for row in report["worst_hosts"]
        ),
    )


def _show_jobs(report: Row) -> None:
    _table(
        "Jobs hit hardest",
        ["Job", "User", "Interrupted", "Node-hours", "Waited", "Now"],
        map(_job_cells, report["jobs"]),
    )


def _job_cells(row: Row) -> list[str]:
    figures = [f"{row['losses']:,}", _cell(row["node_hours"]), duration(row["waited"])]
    return [row["address"], _end_of(row["user"], 32), *figures, row["state"]]


def minute(moment: float) -> str:
    return terminal.clock_time(moment)[:-3]


def _amount(number: float) -> str:
    if 0 < number < 0.05:
        return "<0.1"
    return f"{number:,.1f}" if number < 1000 else f"{number:,.0f}"


def _cell(number: float | None) -> str:
    return _amount(number) if number else "-"


def _percent(share: float | None) -> str:
    """Rounded down, so that 100% means that nothing failed."""
    return "-" if share is None else f"{floor(share * 10_000) / 100:.2f}%"


def _spread(seconds: Row | None) -> str:
    return f"{duration(seconds['median'])} / {duration(seconds['worst'])}" if seconds else "-"


def _end_of(name: str, width: int) -> str:
    """A physical host's name has some 100 characters, and its end tells it from its neighbours."""
    return name if len(name) <= width else f"...{name[3 - width :]}"


def _table(title: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Without the columns that are empty in every row."""
    body = list(rows)
    if not body:
        return
    filled = [index for index in range(len(headings)) if any(row[index] != "-" for row in body)]
    _heading(title)
    shown = ([row[index] for index in filled] for row in body)
    terminal.table([headings[index] for index in filled], shown, _WIDTH)


def _heading(title: str) -> None:
    _say("")
    _say(title, "bold")


def _say(text: str, style: str = "") -> None:
    terminal.say(text, style, widest=_WIDTH)
