"""SuspendExcStates. Slurm applies it to its idle timer only, not to an explicit power_down."""

from slurmsync.model.node import Flag
from slurmsync.model.situation import Situation
from slurmsync.model.verdict import Verdict, leave

_TRUSTED_FOR = 900


def unsuspendable(situation: Situation) -> frozenset[str] | None:
    """As just read; or as lately read, if Slurm is too slow to be asked in every pass."""
    if situation.seen.unsuspendable is None and situation.seen.slurm_is_slow:
        for states, read in situation.memory.unsuspendable.items():
            if situation.now < read + _TRUSTED_FOR:
                return frozenset(states.split())
    return situation.seen.unsuspendable


def honour(name: str, verdict: Verdict, situation: Situation) -> Verdict:
    node = situation.nodes.get(name)
    if node is None or not verdict.suspends:
        return verdict
    states = {node.base, *node.flags} - ({Flag.DRAIN} if node.is_drained_by_us else set())
    if excluded := states.intersection(unsuspendable(situation) or ()):
        return leave(f"{verdict.why}, but SuspendExcStates lists {min(excluded)}", verdict.notice)
    return verdict
