"""Asks how earlier requests are getting on. Nothing waits for one."""

from collections.abc import Iterable

from slurmsync.core.model.faults import Fault
from slurmsync.core.model.memory import Operation
from slurmsync.core.model.observation import Progress
from slurmsync.errors import Failure
from slurmsync.gcp.client import Call, Google, Json
from slurmsync.gcp.errors import from_operation

_GET_OF_TPU = "tpu.projects.locations.operations.get"
_FIELDS = "status,httpErrorStatusCode,error/errors(code,message)"


def check_operations(
    google: Google, operations: Iterable[Operation]
) -> dict[str, Progress | Failure]:
    """By id."""
    running = {each.id: each for each in operations if each.id and not each.finished}
    # The TPU API names an operation by its whole path, and takes no batches.
    of_tpus = {name for name in running if name.startswith("projects/")}
    replies = google.batch({n: _get(google, running[n]) for n in running if n not in of_tpus})
    for name in sorted(of_tpus):
        try:
            replies[name] = google.call(_GET_OF_TPU, name=name, fields="done,error")
        except Failure as failure:
            replies[name] = failure
    return {name: _progress(reply) for name, reply in replies.items()}


def _get(google: Google, operation: Operation) -> Call:
    scope = "region" if operation.location[-1:].isdigit() else "zone"  # us-east1, us-east1-b.
    where = {scope: operation.location, "operation": operation.id}
    return google.prepare(f"compute.{scope}Operations.get", fields=_FIELDS, **where)


def _progress(reply: Json | Failure) -> Progress | Failure:
    if isinstance(reply, Failure):
        # Google forgets finished operations, after as little as an hour.
        return Progress(done=True) if reply.fault is Fault.GONE else reply
    failure = from_operation(reply)
    done = reply.get("status") == "DONE" or reply.get("done", False)
    return Progress(done, failure.error if failure else None)
