"""`status` for people: first what needs a person, then what is under way, then the counts."""

from collections.abc import Mapping, Sequence
from typing import Any

from slurmsync.cli import kept_nodes
from slurmsync.cli.tables import show_last_pass, show_nodesets
from slurmsync.cli.terminal import heading, hosts, say, say_item, say_the_rest, table
from slurmsync.features.replace.view import state_of
from slurmsync.model.finding import Severity
from slurmsync.model.hold import ALL, NEVER
from slurmsync.model.hostlists import expand
from slurmsync.model.words import count, duration, relative
from slurmsync.notify.commands import with_names

Row = Mapping[str, Any]
_MOST_ROWS = 10
_MOST_KEPT = 3
_THE_WHOLE = "slurmsync status --json"
_STYLES = {"critical": "red", "warning": "yellow"}
_WASTE_IN_WORDS = {
    "barred": "reserved, or in a closed partition",
    "held": "on hold",
    "orphan": "not used by Slurm",
}


def show(status: Row, now: float) -> None:
    routine = [each for each in status["findings"] if each["severity"] == Severity.INFO]
    show_last_pass(status, now)
    _show_role(status)
    if status["paused"]:
        _show_pause(status["paused"], now)
    _show_errors(status)
    _show_verdict(status)
    _show_findings("Needs a person", status["needs_person"], now)
    _show_findings("Being handled by slurmsync", routine, now)
    _show_nodes_out(status["out"], status["findings"], now)
    kept_nodes.show(status["kept"], now, _MOST_KEPT)
    _show_holds(status["holds"], now)
    _show_replacing(status["replacing"])
    _show_jobs_of_rolls(status["replacing"], now)
    show_nodesets(status["nodesets"])
    _show_waste(status["waste"])


def _show_role(status: Row) -> None:
    if status["standby"]:
        say("This controller is on standby. Run `slurmsync status` on the other one.", "yellow")
    if status["shadow"] and status["running"]:
        say("Shadow mode: slurmsync only watches, and the original script is in charge.", "yellow")
    elif status["shadow"]:
        say("Shadow mode, but no pass has run lately. Run `slurmsync doctor`.", "red")
    elif not (status["running"] or status["standby"]):
        say("slurmsync is not running, so no node is repaired. Run `slurmsync doctor`.", "red")


def _show_pause(pause: Row, now: float) -> None:
    say(f"Paused {relative(pause['since'], now)} by {pause['owner']}: {pause['why']}.", "yellow")
    ends_by_itself = (pause["until"] or 0) > now
    if ends_by_itself:
        say(f"No node is repaired until the pause ends {relative(pause['until'], now)}.", "yellow")
    else:
        say("No node is repaired until you run `slurmsync unpause`.", "yellow")


def _show_errors(status: Row) -> None:
    in_findings = " ".join(each["text"] for each in status["findings"])
    for error in dict.fromkeys([*status["last_errors"], *status["errors"], status["unread"]]):
        if error not in in_findings:
            say_item(error, "red")


def _show_verdict(status: Row) -> None:
    """Where no finding or error speaks for itself."""
    if status["needs_person"] or status["last_errors"] or status["unread"]:
        return
    nodes_out = sum(len(row["names"]) for row in status["out"])
    if nodes_out:
        say(f"{count(nodes_out, 'static node')} cannot take jobs now.", "bold")
    elif status["running"]:
        say("Nothing needs a person.", "bold")


def _show_findings(title: str, findings: Sequence[Row], now: float) -> None:
    if findings:
        heading(title)
    for each in findings:
        text = with_names(each["text"], each["names"], width=200)
        age = duration(now - each["since"])
        cure = each["cure"].removesuffix(".") + "."
        if each["severity"] == Severity.INFO:
            say_item(f"{text} (for {age}). {cure}")
        else:
            say_item(f"{text} ({each['severity']} for {age})", _STYLES.get(each["severity"], ""))
            say(cure, indent=4)


def _show_nodes_out(rows: Sequence[Row], findings: Sequence[Row], now: float) -> None:
    untold = [row for row in rows if not any(_tells_of(finding, row) for finding in findings)]
    if not untold:
        return
    heading("Static nodes that cannot take jobs")
    for row in untold[:_MOST_ROWS]:
        story = "; ".join(filter(None, [row["reason"], row["remedy"]]))
        say_item(f"{hosts(row['names'])}: {story} (for {duration(now - row['since'])})")
    say_the_rest(len(untold) - _MOST_ROWS, _THE_WHOLE)


def _tells_of(finding: Row, out: Row) -> bool:
    """Whether the finding already says all that this row of nodes would."""
    has_its_words = out["reason"] in finding["text"] and out["remedy"] in finding["text"]
    return has_its_words and set(out["names"]) <= set(finding["names"])


def _show_holds(holds: Sequence[Row], now: float) -> None:
    if holds:
        heading("Nodes on hold, which slurmsync leaves alone")
    for hold in holds:
        nodes = "all nodes" if hold["nodes"] == ALL else hosts(expand(hold["nodes"]))
        end = f"ends {relative(hold['until'], now)}" if hold["until"] else "until released"
        why = f": {hold['why']}" if hold["why"] else ""
        say_item(f"{nodes} (by {hold['owner']}, {end}){why}")


def _show_replacing(nodesets: Mapping[str, dict[str, Any]]) -> None:
    rows = [
        [
            name,
            *(f"{each[key] or 0:,}" for key in ("outdated", "done", "waiting")),
            state_of(each) or "run `slurmsync replace --outdated`",
        ]
        for name, each in nodesets.items()
        if state_of(each) or each["outdated"]
    ]
    if rows:
        heading("Replacing VMs")
        table(["Nodeset", "Outdated", "Replaced", "Waiting", "State"], rows)


def _show_jobs_of_rolls(nodesets: Mapping[str, Row], now: float) -> None:
    def cells(job: Row) -> list[str]:
        drained = "yes" if job["drained"] else "not yet"
        ends = relative(job["ends"], now) if job["ends"] else "no fixed time"
        return [job["id"], job["user"], hosts(job["names"]), drained, ends]

    jobs = [job for each in nodesets.values() for job in each["jobs"] or ()]
    if not jobs:
        return
    jobs.sort(key=lambda job: (not job["drained"], job["ends"] or NEVER))
    heading("Jobs that must end before their VMs are replaced")
    table(["Job", "User", "Nodes", "Drained", "Ends at the latest"], map(cells, jobs[:_MOST_ROWS]))
    say_the_rest(len(jobs) - _MOST_ROWS, _THE_WHOLE)


def _show_waste(waste: Sequence[Row]) -> None:
    """Only what is billed now. What past failures have cost is for `report`."""
    billed = [row for row in waste if row["vms"]]
    if billed:
        say_item(f"Billed, but taking no jobs: {'; '.join(map(_wasted_vms, billed))}.", indent=0)


def _wasted_vms(row: Row) -> str:
    place = f" of {row['nodeset']}" if row["nodeset"] else ""
    price = f", {row['cost_per_hour']:,.2f} an hour" if row["cost_per_hour"] else ""
    cause = _WASTE_IN_WORDS.get(row["cause"], row["cause"])
    return f"{count(row['vms'], 'VM')}{place} ({cause}{price})"
