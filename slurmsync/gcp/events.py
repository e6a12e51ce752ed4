"""Compute's record of what happened to instances."""

from collections.abc import Iterable, Mapping

from slurmsync.errors import Failure
from slurmsync.gcp.client import Google, Json
from slurmsync.gcp.errors import from_operation
from slurmsync.gcp.listing import Listing, timestamp
from slurmsync.gcp.operations import LIST, created, list_operations
from slurmsync.model.machine import Event, Machine, StopCause

PREEMPTED = "compute.instances.preempted"
HOST_ERROR = "compute.instances.hostError"
_CAUSES = {
    PREEMPTED: StopCause.PREEMPTION,
    HOST_ERROR: StopCause.HOST,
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

    fields = f"items({_OF_STOPS})"
    calls = {
        machine: google.prepare(LIST, fields=f"{fields},nextPageToken", **question(machine))
        for machine in since
    }
    answers: dict[Machine, list[Event] | Failure] = {}
    for machine, reply in google.batch(calls).items():
        if isinstance(reply, Failure):
            answers[machine] = reply
            continue
        has_more = "nextPageToken" in reply  # Even an empty page may lead on.
        pages = google.pages(LIST, fields, **question(machine)) if has_more else [reply]
        try:
            answers[machine] = _events(item for page in pages for item in page.get("items", ()))
        except Failure as failure:
            answers[machine] = failure
    return answers


def list_reboots(google: Google, since: Mapping[str, float]) -> tuple[dict[str, float], Listing]:
    """By instance id: when its VM last lost its memory to a host error or a reset."""
    items, listing = list_operations(google, since, [HOST_ERROR, "reset"], _OF_STOPS)
    reboots: dict[str, float] = {}
    for item in (each for each in items if "error" not in each):
        vm_id, at = str(item.get("targetId")), timestamp(item.get("insertTime")) or 0
        reboots[vm_id] = max(at, reboots.get(vm_id, 0))
    return reboots, listing


def list_creations(
    google: Google, since: Mapping[str, float]
) -> tuple[list[tuple[float, str, str]], Listing]:
    """When each instance was asked for, its name, and Google's error code or "". Oldest first."""
    items, listing = list_operations(google, since, ["insert"], _FIELDS)
    creations = []
    for item in items:
        at = timestamp(item.get("insertTime"))
        error = from_operation(item)
        if at:
            creations.append((at, _name(item), error.code if error else ""))
    return sorted(creations), listing


def _events(items: Iterable[Json]) -> list[Event]:
    events = []
    for item in items:
        cause = _CAUSES.get(item.get("operationType", ""))
        if not cause or "error" in item:  # A stop that failed has stopped nothing.
            continue
        if at := timestamp(item.get("insertTime")):
            instance_id, user = item.get("targetId", ""), item.get("user", "")
            events.append(Event(_name(item), instance_id, cause, at, user, _zone(item)))
    return events


def _name(item: Json) -> str:
    return str(item.get("targetLink", "")).rpartition("/instances/")[2]


def _zone(item: Json) -> str:
    return str(item.get("targetLink", "")).partition("/zones/")[2].partition("/")[0]
