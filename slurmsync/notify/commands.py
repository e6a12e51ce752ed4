"""Puts a finding's names into its text, and into its commands so that they work when pasted."""

import re
import shlex
from collections.abc import Sequence

from slurmsync.model.finding import THE_JOB, THE_NODE, THE_VM
from slurmsync.model.hostlists import abridge, compress

_COMMAND = re.compile(r"`(?:slurmsync|scontrol|scancel) [^`]*`")
_LONGEST_HOSTLIST = 300
_NOUNS = {THE_NODE: "node", THE_VM: "VM", THE_JOB: "job"}
_MOST_JOBS = 20


def with_names(text: str, names: Sequence[str], width: int | None = 500) -> str:
    """Such as "Node c-n-3 takes no jobs", from "The node takes no jobs"."""
    text = ready_to_paste(text, names)
    if not names:
        return text
    listed = abridge(names, width) if width else compress(names)
    for opening, noun in _NOUNS.items():
        if text.startswith(f"{opening} "):
            which = _jobs(names) if opening == THE_JOB else listed
            return _subject(noun, len(set(names)), which) + text.removeprefix(opening)
    return f"{text.removesuffix('.')}. Affected: {listed}"


def is_about_each(text: str) -> bool:
    """Whether it speaks of one node or job, and not of them all together."""
    return text.startswith(tuple(f"{opening} " for opening in _NOUNS))


def _subject(noun: str, number: int, which: str) -> str:
    if number == 1:
        return f"{noun[0].upper()}{noun[1:]} {which}"
    return f"Each of {number:,} {noun}s ({which})"


def _jobs(ids: Sequence[str]) -> str:
    return ", ".join(ids[:_MOST_JOBS]) + (", ..." if len(ids) > _MOST_JOBS else "")


def ready_to_paste(text: str, names: Sequence[str]) -> str:
    """NODE and JOBID become the first of the names, and NODES all of them."""

    def fill(placeholder: re.Match[str]) -> str:
        if placeholder[0] != "NODES":
            return shlex.quote(names[0]) if names else placeholder[0]
        hostlist = compress(names)
        return shlex.quote(hostlist) if 0 < len(hostlist) <= _LONGEST_HOSTLIST else "--all"

    return _COMMAND.sub(lambda found: re.sub(r"\b(NODES?|JOBID)(?![A-Z])", fill, found[0]), text)
