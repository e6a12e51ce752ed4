"""Asks how earlier requests are getting on. Nothing waits for one."""

from collections.abc import Mapping
from typing import NamedTuple

from slurmsync.core.faults import Fault
from slurmsync.core.memory import Operation
from slurmsync.core.steps import Action
from slurmsync.errors import Failure
from slurmsync.gcp.client import Call, Google, Json
from slurmsync.gcp.errors import ApiError, from_operation

_FIELDS = "status,httpErrorStatusCode,error/errors(code,message)"


class Progress(NamedTuple):
    done: bool
    error: ApiError | None = None  # Done does not mean that it worked.
    unreadable: Failure | None = None


def check_operations(google: Google, operations: Mapping[str, Operation]) -> dict[str, Progress]:
    calls = {name: _get(google, operation) for name, operation in operations.items()}
    return {name: _progress(result) for name, result in google.batch(calls).items()}


def _get(google: Google, operation: Operation) -> Call:
    scope = "region" if operation.action == Action.DELETE_POLICY.value else "zone"
    where = {scope: operation.location, "operation": operation.id}
    return google.prepare(f"compute.{scope}Operations.get", fields=_FIELDS, **where)


def _progress(result: Json | Failure) -> Progress:
    if not isinstance(result, Failure):
        return Progress(result.get("status") == "DONE", from_operation(result))
    # Google forgets finished operations, after as little as an hour.
    if isinstance(result, ApiError) and result.fault is Fault.GONE:
        return Progress(done=True)
    return Progress(done=False, unreadable=result)
