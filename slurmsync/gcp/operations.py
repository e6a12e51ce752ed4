"""Lists Compute's operations, and asks how our own are getting on. Nothing waits for one."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta, timezone
from functools import partial

from slurmsync.errors import Failure
from slurmsync.gcp.client import Call, Google, Json
from slurmsync.gcp.errors import from_operation
from slurmsync.gcp.listing import Listing, timestamp
from slurmsync.model.action import Action
from slurmsync.model.error import ErrorKind
from slurmsync.model.grouping import group
from slurmsync.model.request import Operation, Progress

LIST = "compute.zoneOperations.list"
_GET_OF_TPU = "tpu.projects.locations.operations.get"
_FIELDS = "status,insertTime,httpErrorStatusCode,error/errors(code,message)"
_WORTH_A_LISTING = 20  # With more operations than this in a zone, one listing is cheaper.
_MOST_READS = 200
_BRIEF = (Action.START, Action.DELETE)  # These end soon, so a listing need not reach far back.
# Google writes Pacific time. In its winter offset a lower bound holds even if compared as text.
_PACIFIC = timezone(timedelta(hours=-8))


def created(operator: str, moment: float) -> str:
    """Only this field is indexed. Without it, a filter goes through all that are kept."""
    zone = _PACIFIC if operator == ">" else timezone(timedelta(hours=-7))
    bound = datetime.fromtimestamp(moment, zone).isoformat(timespec="milliseconds")
    return f'(creationTimestamp {operator} "{bound}")'


def list_operations(
    google: Google, since: Mapping[str, float], kinds: Iterable[str], fields: str
) -> tuple[list[Json], Listing]:
    """Side by side in each zone, from its own time on."""

    def in_zone(zone: str) -> list[Json]:
        query = f"({wanted}) AND {created('>', since[zone])}"
        return [item for _, item in listing.read_scope(google, LIST, {"zone": zone}, fields, query)]

    listing = Listing()
    wanted = " OR ".join(f'(operationType = "{kind}")' for kind in kinds)
    zones = [google.transport.host.start(partial(in_zone, zone)) for zone in sorted(since)]
    return [item for zone in zones for item in zone.result()], listing


def check_operations(
    google: Google, operations: Iterable[Operation], skew: float
) -> dict[str, Progress | Failure]:
    """By id. Many in one zone are listed, and of the others only the oldest are read."""
    running = {each.id: each for each in operations if each.id and not each.finished}
    # The TPU API names an operation by its whole path, and takes no batches.
    of_compute = {name: each for name, each in running.items() if not name.startswith("projects/")}
    of_tpus = running.keys() - of_compute.keys()
    replies = _list_where_many(google, of_compute, skew)
    unlisted = [each for name, each in of_compute.items() if name not in replies]
    replies |= _read_oldest(google, unlisted)
    replies |= _read_tpu_operations(google, of_tpus)
    return {name: _progress(reply) for name, reply in replies.items()}


def _list_where_many(
    google: Google, running: Mapping[str, Operation], skew: float
) -> dict[str, Json | Failure]:
    brief = (each for each in running.values() if each.action in _BRIEF)
    since = {}
    for location, operations in group(brief, lambda each: each.location).items():
        if len(operations) > _WORTH_A_LISTING and _scope_of(location) == "zone":
            since[location] = min(each.sent for each in operations) - skew - 120
    kinds = [action.value for action in _BRIEF]
    items, _ = list_operations(google, since, kinds, f"name,{_FIELDS}")
    return {item["name"]: item for item in items if item.get("name") in running}


def _read_oldest(google: Google, operations: Iterable[Operation]) -> dict[str, Json | Failure]:
    oldest = sorted(operations, key=lambda each: (each.sent, each.id))[:_MOST_READS]
    return google.batch({each.id: read_operation(google, each) for each in oldest})


def _read_tpu_operations(google: Google, names: Iterable[str]) -> dict[str, Json | Failure]:
    replies: dict[str, Json | Failure] = {}
    for name in sorted(names):
        try:
            replies[name] = google.call(_GET_OF_TPU, name=name, fields="done,error")
        except Failure as failure:
            replies[name] = failure
    return replies


def read_operation(google: Google, operation: Operation) -> Call:
    scope = _scope_of(operation.location)
    where = {scope: operation.location, "operation": operation.id}
    return google.prepare(f"compute.{scope}Operations.get", fields=_FIELDS, **where)


def _scope_of(location: str) -> str:
    return "region" if location[-1:].isdigit() else "zone"  # us-east1, us-east1-b.


def _progress(reply: Json | Failure) -> Progress | Failure:
    if isinstance(reply, Failure):
        # Google forgets finished operations, after as little as an hour.
        return Progress(done=True) if reply.fault is ErrorKind.GONE else reply
    failure = from_operation(reply)
    done = reply.get("status") == "DONE" or reply.get("done", False)
    return Progress(done, failure.error if failure else None, timestamp(reply.get("insertTime")))
