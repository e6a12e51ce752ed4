"""The parts of `status` that operators and ordinary users both see."""

from collections.abc import Mapping, Sequence
from typing import Any

from slurmsync.cli.terminal import heading, say, styled, table
from slurmsync.features.health.view import COLUMNS
from slurmsync.model.grouping import group
from slurmsync.model.hostlists import abridge
from slurmsync.model.words import relative

_STYLES = {
    "up": "green",
    "recovering": "yellow",
    "resting": "yellow",
    "stuck": "red",
    "critical": "red",
    "warning": "yellow",
}


def show_last_pass(status: Mapping[str, Any], now: float) -> None:
    succeeded, attempted = status["last_success"], status["last_attempt"]
    line = "no pass has succeeded"
    if succeeded:
        line = f"the last successful pass was {relative(succeeded, now)}"
    if attempted != succeeded:
        line += f"; the last pass, {relative(attempted, now)}, failed"
    say(f"Cluster {status['cluster']}: {line}.", "green" if status["healthy"] else "red")


def show_nodesets(nodesets: Mapping[str, Mapping[str, int]]) -> None:
    def cells(counts: Mapping[str, int]) -> list[Any]:
        return [styled(f"{n:,}", _STYLES.get(key, "")) if n else "-" for key, n in counts.items()]

    if nodesets:
        say()
        titles = [word.capitalize() for word in ("nodeset", "wanted", *COLUMNS)]
        table(titles, ([name, *cells(counts)] for name, counts in nodesets.items()))


def show_findings(findings: Sequence[Mapping[str, Any]], now: float) -> None:
    for is_routine, alike in group(findings, lambda each: each["severity"] == "info").items():
        heading("Being handled" if is_routine else "Needs a person")
        for each in alike:
            names = f"{abridge(each['names'], 200)}: " if each["names"] else ""
            say(names + each["text"], _STYLES.get(each["severity"], ""), indent=2)
            since = relative(each["since"], now)
            say(f"{each['severity'].capitalize()}, opened {since}. {each['cure']}.", indent=4)
