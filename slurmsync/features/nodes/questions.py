"""Which of Compute's operations to read, to learn why machines have stopped."""

from collections.abc import Mapping

from slurmsync.features.nodes.state import Loss
from slurmsync.features.nodes.stops import MOST_QUESTIONS, RUN_IS_OVER, Stops, ended_run
from slurmsync.model.fleet import Fleet
from slurmsync.model.machine import Machine, Phase, StopCause
from slurmsync.model.node import Node

_ASK_AGAIN_FOR = 300  # An event may be listed a little after it happened.
_LOOK_BACK = 1800
_LEAD = 300  # By how much an event may come before the status that it brings.


def to_ask_about(stops: Stops, last_look: float | None) -> dict[str, float]:
    """Each name with the time after which its event must be."""

    def may_have_ended(node: Node, phase: Phase | None) -> bool:
        return phase in RUN_IS_OVER or (phase is None and (node.is_up or node.is_down))

    fleet = stops.fleet
    return {
        name: _earliest_event(name, stops, last_look)
        for name in (*fleet.where(may_have_ended), *fleet.without_node)
        if ended_run(name, fleet) and _is_open(stops.loss_of(name), fleet.now)
    }


def _is_open(loss: Loss | None, now: float) -> bool:
    if loss is None or loss.unread:
        return True
    may_be_outweighed = loss.cause in (StopCause.UNKNOWN, StopCause.GUEST)
    return may_be_outweighed and now < loss.noticed + _ASK_AGAIN_FOR


def _earliest_event(name: str, stops: Stops, last_look: float | None) -> float:
    """By Google's clock."""
    fleet, loss = stops.fleet, stops.loss_of(name)
    node, machine = fleet.pair(name)
    furthest = fleet.cloud_now - _LOOK_BACK
    if loss and loss.after:
        return loss.after if machine else max(loss.after, furthest)
    last_seen_well = None if loss else _if_recent(last_look, fleet)
    stopped = _stopped_before(last_seen_well, machine)
    if stopped:
        return stopped - _LOOK_BACK
    if last_seen_well and not (node and node.has_timed_out):
        return last_seen_well - _LEAD
    return furthest


def _if_recent(moment: float | None, fleet: Fleet) -> float | None:
    """A time of this host's, by Google's clock."""
    ago = fleet.now - moment if moment else _LOOK_BACK
    return fleet.cloud_now - ago if 0 <= ago < _LOOK_BACK else None


def _stopped_before(moment: float | None, machine: Machine | None) -> float | None:
    if not (machine and machine.is_stopped and machine.stopped):
        return None
    return machine.stopped if moment is None or machine.stopped < moment else None


def zones_to_ask(name: str, fleet: Fleet) -> list[str]:
    machine = fleet.machines.get(name)
    return [machine.zone] if machine else fleet.zones_of(fleet.nodeset_of(name))


def zones_to_list(since: Mapping[str, float], fleet: Fleet) -> dict[str, float]:
    """From when to list each zone's events. Old stops, if they are few, are asked about singly."""
    recent = fleet.cloud_now - _LOOK_BACK - _LEAD
    old = [name for name in since if since[name] < recent and name in fleet.machines]
    old.sort(key=since.__getitem__)
    zones: dict[str, float] = {}
    for name in since.keys() - old[:MOST_QUESTIONS]:
        for zone in zones_to_ask(name, fleet):
            zones[zone] = min(since[name], zones.get(zone, since[name]))
    return zones
