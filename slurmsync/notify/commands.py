"""Puts a finding's names into the commands that it suggests, so that they work when pasted."""

import re
import shlex
from collections.abc import Sequence

from slurmsync.model.hostlists import compress

_COMMAND = re.compile(r"`(?:slurmsync|scontrol|scancel) [^`]*`")
_LONGEST_HOSTLIST = 300


def ready_to_paste(text: str, names: Sequence[str]) -> str:
    """NODE and JOBID become the first of the names, and NODES all of them."""

    def fill(placeholder: re.Match[str]) -> str:
        if placeholder[0] != "NODES":
            return shlex.quote(names[0]) if names else placeholder[0]
        hostlist = compress(names)
        return shlex.quote(hostlist) if 0 < len(hostlist) <= _LONGEST_HOSTLIST else "--all"

    return _COMMAND.sub(lambda found: re.sub(r"\b(NODES?|JOBID)(?![A-Z])", fill, found[0]), text)
