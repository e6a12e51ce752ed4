"""Compute's record of what happened to instances."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta, timezone

from slurmsync.core.model.machine import Cause
from slurmsync.core.model.observation import Event
from slurmsync.gcp.client import Google, Json
from slurmsync.gcp.errors import from_operation
from slurmsync.gcp.listing import Listing, timestamp

PREEMPTED = "compute.instances.preempted"
_CAUSES = {
    PREEMPTED: Cause.PREEMPTION,
    "compute.instances.hostError": Cause.HOST,
    "compute.instances.terminateOnHostMaintenance": Cause.HOST,
    "compute.instances.guestTerminate": Cause.GUEST,
    "stop": Cause.PERSON,
    "suspend": Cause.PERSON,
}
# Google writes Pacific time. In its winter offset a bound holds even if compared as text.
_PACIFIC = timezone(timedelta(hours=-8))


def list_stops(
    google: Google, since: float, kinds: Iterable[str] = _CAUSES
) -> tuple[list[Event], Listing]:
    listing = Listing()
    events = [
        Event(name, item.get("targetId", ""), cause, at, item.get("user", ""))
        for name, at, item in _read(google, listing, kinds, since, "operationType,targetId,user")
        if (cause := _CAUSES.get(item.get("operationType", "")))
    ]
    return events, listing


def list_creations(google: Google, since: float) -> tuple[list[tuple[float, str, str]], Listing]:
    """When each instance was asked for, its name, and Google's error code or "". Oldest first."""
    listing = Listing()
    found = _read(google, listing, ["insert"], since, "error/errors/code")
    errors = ((at, name, from_operation(item)) for name, at, item in found)
    return sorted((at, name, error.code if error else "") for at, name, error in errors), listing


def _read(
    google: Google, listing: Listing, kinds: Iterable[str], since: float, fields: str
) -> Iterator[tuple[str, float, Json]]:
    wanted = " OR ".join(f'(operationType="{kind}")' for kind in kinds)
    bound = datetime.fromtimestamp(since, _PACIFIC).isoformat(timespec="milliseconds")
    query = f'({wanted}) AND (insertTime>"{bound}")'
    method = "compute.globalOperations.aggregatedList"
    for _, item in listing.read(
        google, method, "operations", f"targetLink,insertTime,{fields}", query
    ):
        _, is_instance, name = item.get("targetLink", "").rpartition("/instances/")
        if is_instance and (at := timestamp(item.get("insertTime"))):
            yield name, at, item
