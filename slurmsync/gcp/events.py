"""Compute's record of what happened to instances."""

from collections.abc import Iterable, Mapping
from functools import partial

from slurmsync.errors import Failure
from slurmsync.gcp.client import Google, Json
from slurmsync.gcp.errors import from_operation
from slurmsync.gcp.listing import Listing, timestamp
from slurmsync.gcp.operations import LIST, created, list_operations
from slurmsync.model.machine import Machine, StopCause
from slurmsync.model.observation import Event

PREEMPTED = "compute.instances.preempted"
_CAUSES = {
    PREEMPTED: StopCause.PREEMPTION,
    "compute.instances.hostError": StopCause.HOST,
    "compute.instances.terminateOnHostMaintenance": StopCause.HOST,
    "compute.instances.guestTerminate": StopCause.GUEST,
    "compute.instances.deferredStop": StopCause.RUN_LIMIT,
    "compute.instances.deferredDelete": StopCause.RUN_LIMIT,
    "stop": StopCause.PERSON,
    "suspend": StopCause.PERSON,
}
_FIELDS = "targetLink,insertTime,error/errors/code"
_OF_STOPS = f"{_FIELDS},operationType,targetId,user"
_LISTED_LATE = 300


def list_stops(
    google: Google, since: Mapping[str, float], kinds: Iterable[str] = _CAUSES
) -> tuple[list[Event], Listing]:
    """`since` has a time for each zone."""
    items, listing = list_operations(google, since, kinds, _OF_STOPS)
    return _events(items), listing


def stops_of(
    google: Google, since: Mapping[Machine, float]
) -> dict[Machine, list[Event] | Failure]:
    """A question for each machine, which is cheap however much has happened since it stopped."""

    def question(machine: Machine) -> dict[str, str]:
        terms = [created(">", since[machine]), f'(targetId = "{machine.id}")']
        if machine.stopped and machine.stopped > (machine.started or 0):
            terms.append(created("<", machine.stopped + _LISTED_LATE))
        return {"zone": machine.zone, "filter": " AND ".join(terms)}

    fields, answers = f"items({_OF_STOPS})", dict[Machine, list[Event] | Failure]()
    ask = partial(google.prepare, LIST, fields=f"{fields},nextPageToken")
    for machine, reply in google.batch({each: ask(**question(each)) for each in since}).items():
        try:
            if isinstance(reply, Failure):
                raise reply
            more = "nextPageToken" in reply  # Even an empty page may lead on.
            pages = google.pages(LIST, fields, **question(machine)) if more else [reply]
            answers[machine] = _events(item for page in pages for item in page.get("items", ()))
        except Failure as failure:
            answers[machine] = failure
    return answers


def list_creations(
    google: Google, since: Mapping[str, float]
) -> tuple[list[tuple[float, str, str]], Listing]:
    """When each instance was asked for, its name, and Google's error code or "". Oldest first."""
    items, listing = list_operations(google, since, ["insert"], _FIELDS)
    found = ((timestamp(item.get("insertTime")), item, from_operation(item)) for item in items)
    return sorted((at, _name(item), e.code if e else "") for at, item, e in found if at), listing


def _events(items: Iterable[Json]) -> list[Event]:
    return [
        Event(_name(item), item.get("targetId", ""), cause, at, item.get("user", ""), _zone(item))
        for item in items
        if (cause := _CAUSES.get(item.get("operationType", "")))
        if "error" not in item  # A stop that failed has stopped nothing.
        if (at := timestamp(item.get("insertTime")))
    ]


def _name(item: Json) -> str:
    return str(item.get("targetLink", "")).rpartition("/instances/")[2]


def _zone(item: Json) -> str:
    return str(item.get("targetLink", "")).partition("/zones/")[2].partition("/")[0]
