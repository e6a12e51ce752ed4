"""Reads why machines have stopped: from where the last pass left off, then one by one."""

from collections.abc import Iterable

from slurmsync.errors import Failure
from slurmsync.features.nodes import stops as causes
from slurmsync.gcp.errors import ApiError
from slurmsync.gcp.events import list_stops, stops_of
from slurmsync.model.error import ErrorKind
from slurmsync.model.finding import FindingKind
from slurmsync.model.machine import StopCause
from slurmsync.model.observation import Event, Observation, Unread
from slurmsync.model.situation import Situation
from slurmsync.model.step import group
from slurmsync.reading.readers import Readers


def with_stops(readers: Readers, situation: Situation) -> Observation:
    if not (since := causes.to_ask_about(situation)):
        return situation.seen
    sweeps, machines = causes.sweeps(since, situation), situation.machines
    with readers.deadline.share(0.2):
        events, listing = list_stops(readers.google, sweeps)
    by_id, by_name = group(events, lambda e: e.target_id), group(events, lambda e: e.name)
    stops: dict[str, tuple[Event, ...]] = {}
    for name in since:
        found = by_id.get(machines[name].id, ()) if name in machines else by_name.get(name, ())
        zones = causes.zones_of(name, situation)
        covered = all(
            sweeps.get(z, since[name] + 1) <= since[name] and listing.covers(z) for z in zones
        )
        if covered or (name in machines and _settles_it(found, machines[name].started)):
            stops[name] = tuple(found)
    # Without the permission, no narrower question would fare better.
    refused = {name for name in since if listing.fault is ErrorKind.NEEDS_PERSON}
    left = [name for name in since if name not in stops and name in machines]
    problem = listing.problem()
    if left and listing.fault is not ErrorKind.THROTTLED:
        newest = sorted(left, key=lambda name: (-since[name], name))[: causes.MOST_QUESTIONS]
        with readers.deadline.share(0.2):
            answers = stops_of(readers.google, {machines[name]: since[name] for name in newest})
        for machine, answer in answers.items():
            if not isinstance(answer, Failure):
                stops[machine.name] = tuple(answer)
                continue
            problem = problem or str(answer)
            if isinstance(answer, ApiError) and answer.fault is not ErrorKind.THROTTLED:
                refused.add(machine.name)
    unread = {name: Unread(since[name], name in refused) for name in since if name not in stops}
    if problem and unread:
        readers.error(FindingKind.GOOGLE, f"cannot learn why VMs stopped: {problem}")
    return situation.seen._replace(stops=stops, unread_stops=unread)


def _settles_it(events: Iterable[Event], started: float | None) -> bool:
    """Even in a listing that was cut short. A shutdown from inside may follow any other cause."""
    return any(
        event.cause is not StopCause.GUEST and event.at >= (started or 0) for event in events
    )
