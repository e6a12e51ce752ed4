"""Sends no more requests than Google has lately taken, and those that matter most first."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

from slurmsync.gate.actions import NEEDS
from slurmsync.model.action import Wait
from slurmsync.model.error import ErrorKind
from slurmsync.model.machine import region_of
from slurmsync.model.orders import Policy
from slurmsync.model.request import Operation, Requests
from slurmsync.model.step import Result, Step

THROTTLED = "Google's rate limit for such requests is reached"
_BEYOND = 20  # Sent over the limit, to learn whether it has been raised.


def ration(
    steps: Sequence[Step], requests: Requests, urgent: Callable[[], Collection[str]]
) -> Sequence[Step]:
    """`urgent` gives the nodes that go first, beside those that have jobs."""
    ready = [step for step in steps if _is_ready_request(step)]
    if len(ready) <= _BEYOND:
        return steps
    first = urgent()
    ready.sort(key=lambda step: not (step.name in first or (step.node and step.node.has_jobs)))
    running = _in_flight(requests)
    room = {kind: max(0, most - running[kind]) + _BEYOND for kind, most in requests.limits.items()}
    others = [step for step in steps if not _is_ready_request(step)]
    return [*others, *(_within(room, ready) if room else ready)]


def _within(room: Mapping[str, int], steps: Iterable[Step]) -> Iterator[Step]:
    used = Counter[str]()
    for step in steps:
        kind = _kind_of(step)
        used[kind] += 1
        is_beyond = kind in room and used[kind] > room[kind]
        yield step.wait(Wait.THROTTLED, THROTTLED) if is_beyond else step


def learn_limits(requests: Requests, outcomes: Iterable[Result]) -> Mapping[str, int]:
    """The limit is what is in flight at a refusal. It is forgotten once more has been taken."""
    throttled = (r for r in outcomes if r.error and r.error.fault is ErrorKind.THROTTLED)
    refused = {_kind_of(result.step) for result in throttled}
    if not (refused or requests.limits):
        return requests.limits
    running = _in_flight(requests)
    limits = {kind: most for kind, most in requests.limits.items() if running[kind] <= most}
    return limits | {kind: running[kind] for kind in refused}


def _is_ready_request(step: Step) -> bool:
    return not step.waiting and NEEDS[step.action].is_request


def _kind_of(step: Step) -> str:
    """Google counts each type of operation in each region."""
    zone = step.machine.zone if step.machine else ""
    region = step.order.region if isinstance(step.order, Policy) else region_of(zone)
    return f"{step.action.value} {region}"


def _in_flight(requests: Requests) -> Counter[str]:
    def kind_of(operation: Operation) -> str:
        is_region = operation.location[-1:].isdigit()
        region = operation.location if is_region else region_of(operation.location)
        return f"{operation.action.value} {region}"

    operations = (*requests.operations.values(), *requests.repairs.values())
    return Counter(kind_of(operation) for operation in operations if not operation.finished)
