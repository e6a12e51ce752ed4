"""Reads why machines have stopped: from where the last pass left off, then one by one."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from slurmsync.errors import Failure
from slurmsync.features.nodes.questions import to_ask_about, zones_to_ask, zones_to_list
from slurmsync.features.nodes.state import StopsReading, Unread
from slurmsync.features.nodes.stops import MOST_QUESTIONS, Stops
from slurmsync.gcp.errors import ApiError
from slurmsync.gcp.events import list_stops, stops_of
from slurmsync.gcp.listing import Listing
from slurmsync.model.error import ErrorKind
from slurmsync.model.finding import FindingKind
from slurmsync.model.fleet import Fleet
from slurmsync.model.grouping import group
from slurmsync.model.machine import Event, StopCause
from slurmsync.reading.readers import Readers


class _Answers(NamedTuple):
    events: dict[str, tuple[Event, ...]]
    refused: set[str]
    problem: str


def read_stops(readers: Readers, stops: Stops, last_look: float | None) -> StopsReading:
    fleet = stops.fleet
    since = to_ask_about(stops, last_look)
    if not since:
        return StopsReading()
    events, listing = _by_zone(readers, since, fleet)
    left = {name: since[name] for name in since if name not in events and name in fleet.machines}
    answers = _Answers({}, set(), "")
    if left and listing.fault is not ErrorKind.THROTTLED:
        answers = _one_by_one(readers, left, fleet)
    events |= answers.events

    # Without the permission, no narrower question would fare better.
    refused = since.keys() if listing.fault is ErrorKind.NEEDS_PERSON else answers.refused
    unread = {name: Unread(since[name], name in refused) for name in since if name not in events}
    problem = listing.problem() or answers.problem
    if problem and unread:
        readers.error(FindingKind.GOOGLE, f"cannot learn why VMs stopped: {problem}")
    return StopsReading(events, unread)


def _by_zone(
    readers: Readers, since: Mapping[str, float], fleet: Fleet
) -> tuple[dict[str, tuple[Event, ...]], Listing]:
    """The events of those machines for which the zones' listings are enough."""

    def is_covered(name: str) -> bool:
        return all(
            zone in starts and starts[zone] <= since[name] and listing.covers(zone)
            for zone in zones_to_ask(name, fleet)
        )

    starts = zones_to_list(since, fleet)
    with readers.deadline.share(0.2):
        listed, listing = list_stops(readers.google, starts)
    by_id = group(listed, lambda event: event.target_id)
    by_node = group(listed, lambda event: event.name)
    events = {}
    for name in since:
        vm = fleet.machines.get(name)
        found = by_id.get(vm.id, ()) if vm else by_node.get(name, ())
        if is_covered(name) or (vm and _settles_it(found, vm.started)):
            events[name] = tuple(found)
    return events, listing


def _one_by_one(readers: Readers, since: Mapping[str, float], fleet: Fleet) -> _Answers:
    newest = sorted(since, key=lambda name: (-since[name], name))[:MOST_QUESTIONS]
    with readers.deadline.share(0.2):
        answers = stops_of(readers.google, {fleet.machines[name]: since[name] for name in newest})
    events, refused, problem = {}, set(), ""
    for machine, answer in answers.items():
        if not isinstance(answer, Failure):
            events[machine.name] = tuple(answer)
            continue
        problem = problem or str(answer)
        if isinstance(answer, ApiError) and answer.fault is not ErrorKind.THROTTLED:
            refused.add(machine.name)
    return _Answers(events, refused, problem)


def _settles_it(events: Iterable[Event], started: float | None) -> bool:
    """Even in a listing that was cut short. A shutdown from inside may follow any other cause."""
    return any(
        event.cause is not StopCause.GUEST and event.at >= (started or 0) for event in events
    )
