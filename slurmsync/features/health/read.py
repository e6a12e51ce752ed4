"""Reads whether nodes that are always COMPLETING have an epilog that hangs."""

from slurmsync.errors import Failure
from slurmsync.features.health.state import CompletingReading, HealthState
from slurmsync.model.finding import FindingKind
from slurmsync.model.fleet import Fleet
from slurmsync.model.hostlists import expand
from slurmsync.model.node import Flag
from slurmsync.reading.readers import Readers


def read_completing(readers: Readers, state: HealthState, fleet: Fleet) -> CompletingReading:
    """Either an epilog hangs, or every pass has met another short job's."""
    start = fleet.now - fleet.settings.soonest_stuck
    completing = fleet.where(lambda node, _: node.is_up and node.has(Flag.COMPLETING))
    known = state.troubles
    for_long = {name for name in completing if name in known and known[name].since <= start}
    if not for_long:
        return CompletingReading()
    try:
        ends = readers.slurm.ends_of_jobs()
    except Failure as failure:
        readers.error(FindingKind.SLURM, f"cannot learn which jobs are completing: {failure}")
        return CompletingReading()
    lately, hung = set[str](), set[str]()
    for is_completing, ended, nodes in ends:
        if ended > start:
            lately.update(expand(nodes))
        elif is_completing:
            hung.update(expand(nodes))
    return CompletingReading(frozenset((lately & for_long) - hung))
