"""What the journal says, with each intent folded into its outcome."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from slurmsync.gate.guards import GUARDS
from slurmsync.model import hostlists
from slurmsync.model.hold import ALL
from slurmsync.model.step import Action, Outcome
from slurmsync.model.words import count
from slurmsync.state import rows
from slurmsync.state.journal import Journal
from slurmsync.state.lines import Line

_ROUTINE = (Action.DELETE_POLICY, Action.PLACE)
_KEPT = [action.value for action in Action if GUARDS[action].final and action not in _ROUTINE]
# Quotes inside a value are escaped, so nobody's text can match.
LASTING = re.compile(
    f'"action":"(?:{"|".join(_KEPT)})"|"topic":"(?:pause|brake)"'.encode()
    + b'|"topic":"(?!preempted)[a-z]+","action":"down"'
)


class _Shape(NamedTuple):
    time: float
    name: str
    action: str
    outcome: str
    why: str
    detail: str = ""
    record: str = ""
    intent: float = 0
    evidence: Mapping[str, str] = {}


class History(NamedTuple):
    lines: list[Line]
    begins: float | None  # The oldest line's time.
    whole_since: float | None  # If older lines have gone, from when on none has.
    problem: str


def read_history(journal: Journal, names: Collection[str] | None, since: float) -> History:
    check, skipped, firsts = rows.decoder(_Shape), 0, dict[Path, float]()
    lines: dict[object, Line] = {}
    for path in journal.paths:
        for line in journal.read([path]):
            try:
                time, name, action, outcome, *_ = check(line)
                is_intent = outcome == Outcome.SENDING.value
                many = hostlists.expand(name) if line.pop("hostlist", 0) else [name]
            except ValueError:
                skipped += 1
                continue
            firsts.setdefault(path, time)
            answers = line.pop("intent", None)
            for each in many if time >= since else ():
                if names is None or each in names or each == ALL:
                    lines.pop((answers, action, each), None)
                    key = (time, action, each) if is_intent else object()
                    lines[key] = line | {"name": each}
    times = list(firsts.values())
    whole = [firsts[path] for path in journal.paths[1:] if path in firsts]
    trimmed = journal.paths[0].exists() and whole
    problem = f"skipped {count(skipped, 'damaged line')} of the journal" if skipped else ""
    return History(
        [*lines.values()], times[0] if times else None, whole[0] if trimmed else None, problem
    )
