"""Reads whether the resume program has asked Google for the VMs of booting nodes."""

from collections.abc import Sequence

from slurmsync.features.health.boot_stage import boot_began_after
from slurmsync.features.health.deadlines import Health
from slurmsync.features.nodes.questions import zones_to_ask
from slurmsync.gcp.events import list_creations
from slurmsync.model.finding import FindingKind
from slurmsync.model.hold import NEVER
from slurmsync.reading.readers import Readers


def recent_requests(
    readers: Readers, names: Sequence[str], health: Health, since: float
) -> dict[str, str] | None:
    """Which VMs were asked for, each with Google's error or "". None if that is not known."""
    fleet = health.fleet
    absent = [name for name in names if name not in fleet.machines]
    if not all(map(fleet.would_see, absent)):
        return None
    if not absent:
        return {}
    starts = {name: boot_began_after(name, health, since) for name in absent}
    zones = {zone for name in absent for zone in zones_to_ask(name, fleet)}
    requests, listing = list_creations(readers.google, dict.fromkeys(zones, min(starts.values())))
    if listing.gaps:
        readers.error(FindingKind.GOOGLE, f"cannot list the requests for VMs: {listing.problem()}")
        return None
    return {name: code for at, name, code in requests if at >= starts.get(name, NEVER)}
