"""The parts of `status` that operators and ordinary users both see."""

from collections.abc import Mapping
from typing import Any

from slurmsync.cli.terminal import Styled, say, styled, table
from slurmsync.model.words import relative

# Every count of a nodeset but `wanted` and `up`, the gravest first.
_OTHER_NODES = {
    "stuck": Styled("stuck", "red"),
    "out": Styled("down or drained", "yellow"),
    "resting": Styled("drained after failed starts", "yellow"),
    "recovering": Styled("recovering", "yellow"),
    "held": Styled("on hold"),
    "booting": Styled("booting"),
    "off": Styled("powered down"),
}


def show_last_pass(status: Mapping[str, Any], now: float) -> None:
    succeeded, attempted = status["last_success"], status["last_attempt"]
    line = "slurmsync has had no successful pass"
    if succeeded:
        line = f"slurmsync's last successful pass was {relative(succeeded, now)}"
    if attempted != succeeded:
        line += f"; the last pass, {relative(attempted, now)}, failed"
    say(f"Cluster {status['cluster']}: {line}.", "green" if status["healthy"] else "red")


def show_nodesets(nodesets: Mapping[str, Mapping[str, int]]) -> None:
    if not nodesets:
        return
    headings = ["Nodeset", "Should be up", "Up", "Other nodes"]
    rows = [
        [
            styled(name),
            styled(f"{counts['wanted']:,}"),
            styled(f"{counts['up']:,}"),
            _others(counts),
        ]
        for name, counts in nodesets.items()
    ]
    has_other_nodes = any(row[-1].text for row in rows)
    columns = len(headings) if has_other_nodes else len(headings) - 1
    say()
    table(headings[:columns], (row[:columns] for row in rows))


def _others(counts: Mapping[str, int]) -> Styled:
    """Such as "1 stuck, 5 powered down", in the colour of the gravest."""
    present = [(counts[key], words) for key, words in _OTHER_NODES.items() if counts.get(key)]
    text = ", ".join(f"{number:,} {words.text}" for number, words in present)
    return Styled(text, present[0][1].style if present else "")
