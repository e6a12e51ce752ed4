"""Sends no more requests than Google has lately taken, and those that matter most first."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from slurmsync.model import hostlists
from slurmsync.model.error import ErrorKind
from slurmsync.model.machine import region_of
from slurmsync.model.memory import IncidentState, Memory, Operation
from slurmsync.model.observation import Policy
from slurmsync.model.situation import Situation
from slurmsync.model.step import MACHINE_ACTIONS, PROTECTIONS, Action, Result, Step, Wait

THROTTLED = "Google takes no more such requests for now"
_BEYOND = 20  # Sent over the limit, to learn whether it has been raised.


def ration(steps: Sequence[Step], situation: Situation) -> Sequence[Step]:
    memory = situation.memory
    if sum(map(_is_ready_request, steps)) <= _BEYOND:
        return steps
    first = situation.static.union(
        *(
            hostlists.expand(incident.nodes)
            for incident in memory.incidents.values()
            if incident.state is IncidentState.RECOVERING
        )
    )
    running, rationed = _in_flight(memory), [s for s in steps if not _is_ready_request(s)]
    room = {kind: max(0, most - running[kind]) + _BEYOND for kind, most in memory.limits.items()}
    for step in sorted(
        filter(_is_ready_request, steps),
        key=lambda step: not (step.name in first or (step.node and step.node.has_jobs)),
    ):
        if room and (kind := _kind_of(step)) in room:
            room[kind] -= 1
            step = step.wait(Wait.THROTTLED, THROTTLED) if room[kind] < 0 else step
        rationed.append(step)
    return rationed


def learn(memory: Memory, outcomes: Iterable[Result]) -> Mapping[str, int]:
    """The limit is what is in flight at a refusal. It is forgotten once more has been taken."""
    refused = {
        _kind_of(r.step) for r in outcomes if r.error and r.error.fault is ErrorKind.THROTTLED
    }
    if not (refused or memory.limits):
        return memory.limits
    running = _in_flight(memory)
    limits = {kind: most for kind, most in memory.limits.items() if running[kind] <= most}
    return limits | {kind: running[kind] for kind in refused}


def _is_ready_request(step: Step) -> bool:
    return not step.waiting and step.action in _REQUESTS


_REQUESTS = (*MACHINE_ACTIONS, *PROTECTIONS, Action.DELETE_POLICY)


def _kind_of(step: Step) -> str:
    """Google counts each type of operation in each region."""
    if isinstance(step.order, Operation):
        return _kind(step.order)
    zone = step.machine.zone if step.machine else ""
    region = step.order.region if isinstance(step.order, Policy) else region_of(zone)
    return f"{step.action.value} {region}"


def _kind(operation: Operation) -> str:
    where = operation.location
    return f"{operation.action.value} {where if where[-1:].isdigit() else region_of(where)}"


def _in_flight(memory: Memory) -> Counter[str]:
    tables = memory.operations, memory.policy_operations, memory.repairs
    return Counter(_kind(row) for table in tables for row in table.values() if not row.finished)
