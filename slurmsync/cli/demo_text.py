"""The demo's story: what was wrong, what each pass did, and what came of it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from slurmsync.cli import report_text
from slurmsync.cli.terminal import facts, heading, hosts, say, say_item, table, time_of_day
from slurmsync.model.action import Action
from slurmsync.model.step import Outcome
from slurmsync.notify.sentences import sentence

Row = Mapping[str, Any]


def show_before(cluster: Row) -> None:
    say("A made-up cluster. Slurm and Google Cloud are simulated; slurmsync is real.")
    say("A node's status is `unchanged` unless Slurm and Google disagree about it.")
    heading("1. What is wrong")
    _show_nodes(cluster["nodes"], "Why these nodes need attention:")


def show_passes(passes: Sequence[Row]) -> None:
    heading("2. What slurmsync does, in one pass every minute")
    earlier: Sequence[Row] = ()
    for number, each in enumerate(passes, 1):
        news = [step for step in each["steps"] if step not in earlier]  # The others still wait.
        facts(_under(f"Pass {number}", [*map(_in_words, news)]))
        earlier = each["steps"]
    if not earlier:
        facts([(f"Pass {len(passes)}", "Nothing is left to do")])


def show_after(cluster: Row, is_settled: bool) -> None:
    heading("3. The cluster afterwards")
    title = "slurmsync leaves these for a person to decide:" if is_settled else "Still wrong:"
    _show_nodes(cluster["nodes"], title)


def show_report(report: Row) -> None:
    heading("4. What the failures cost, from `slurmsync report`")
    report_text.show_briefly(report)


def show_what_to_try() -> None:
    say()
    say("Next, try `slurmsync demo status`. `slurmsync demo --help` has more to try.")


def _show_nodes(nodes: Sequence[Row], title_of_troubles: str) -> None:
    keys = "name", "slurm", "vm", "job", "status"
    rows = ([str(node[key] or "-") for key in keys] for node in nodes)
    table(["Node", "Slurm state", "VM state", "Job", "Status"], rows)
    troubled = [node for node in nodes if node["why"]]
    if troubled:
        say()
        say(title_of_troubles)
    for node in troubled:
        say_item(f"{node['name']}: {node['why']}")


def _in_words(step: Row) -> str:
    """Without its why, which the story has told beside the nodes."""
    action, outcome = Action(step["action"]), Outcome(step["outcome"])
    text = sentence(action, outcome, hosts(step["names"]), "", "").rstrip(": ")
    return f"{text}, until {time_of_day(step['until'])}" if step["until"] else text


def _under(label: str, texts: Sequence[str]) -> Iterator[tuple[str, str]]:
    for index, text in enumerate(texts):
        yield ("" if index else label), text
