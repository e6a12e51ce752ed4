"""Asks how earlier requests are getting on. Nothing waits for one."""

from collections.abc import Mapping
from typing import NamedTuple

from slurmsync.core.faults import Fault
from slurmsync.core.memory import Operation
from slurmsync.errors import Failure
from slurmsync.gcp.client import Call, Google, Json
from slurmsync.gcp.errors import ApiError, from_operation

_GET_OF_TPU = "tpu.projects.locations.operations.get"
_FIELDS = "status,httpErrorStatusCode,error/errors(code,message)"


class Progress(NamedTuple):
    done: bool
    error: ApiError | None = None  # Done does not mean that it worked.
    unreadable: Failure | None = None


def check_operations(google: Google, operations: Mapping[str, Operation]) -> dict[str, Progress]:
    # The TPU API names an operation by its whole path, and takes no batches.
    of_tpus = {name: op for name, op in operations.items() if op.id.startswith("projects/")}
    calls = {name: _get(google, op) for name, op in operations.items() if name not in of_tpus}
    results = google.batch(calls)
    for name, operation in of_tpus.items():
        try:
            results[name] = google.call(_GET_OF_TPU, name=operation.id, fields="done,error")
        except Failure as failure:
            results[name] = failure
    return {name: _progress(result) for name, result in results.items()}


def _get(google: Google, operation: Operation) -> Call:
    scope = "region" if operation.location[-1:].isdigit() else "zone"  # us-east1, us-east1-b.
    where = {scope: operation.location, "operation": operation.id}
    return google.prepare(f"compute.{scope}Operations.get", fields=_FIELDS, **where)


def _progress(result: Json | Failure) -> Progress:
    if not isinstance(result, Failure):
        done = result.get("status") == "DONE" or result.get("done", False)
        return Progress(done, from_operation(result))
    # Google forgets finished operations, after as little as an hour.
    if result.fault is Fault.GONE:
        return Progress(done=True)
    return Progress(done=False, unreadable=result)
