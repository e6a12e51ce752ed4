"""SuspendExcStates. Slurm applies it to its idle timer only, not to an explicit power_down."""

from collections.abc import Iterable

from slurmsync.gate.state import ExcStatesReading, KnownExcStates
from slurmsync.model.fleet import Fleet
from slurmsync.model.node import Flag, Node
from slurmsync.model.timers import Past
from slurmsync.model.verdict import Verdict, leave

_TRUSTED_FOR = 900


def remember_exc_states(known: KnownExcStates, read: ExcStatesReading, now: Past) -> KnownExcStates:
    if read.unsuspendable is None:
        return known
    return KnownExcStates({" ".join(sorted(read.unsuspendable)): now})


def exc_states(
    known: KnownExcStates, read: ExcStatesReading, fleet: Fleet
) -> frozenset[str] | None:
    """As just read; or as lately read, if Slurm is too slow to be asked in every pass."""
    if read.unsuspendable is None and fleet.seen.slurm_is_slow:
        for states, read_at in known.unsuspendable.items():
            if fleet.now < read_at + _TRUSTED_FOR:
                return frozenset(states.split())
    return read.unsuspendable


def honour_exc_states(verdict: Verdict, node: Node | None, listed: Iterable[str]) -> Verdict:
    if node is None or not verdict.suspends:
        return verdict
    states = {node.base, *node.flags} - ({Flag.DRAIN} if node.is_drained_by_us else set())
    if excluded := states.intersection(listed):
        return leave(f"{verdict.why}, but SuspendExcStates lists {min(excluded)}", verdict.notice)
    return verdict
