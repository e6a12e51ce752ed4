"""Brings the features' states up to date with what was read, before any node is judged."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from slurmsync.engine.knowledge import Knowledge
from slurmsync.engine.nodes.rulebook import Rulebook
from slurmsync.features.capacity.boots import follow_boots
from slurmsync.features.capacity.rests import follow_rests, with_nodes_resumed_by_people
from slurmsync.features.checks.state import ChecksState
from slurmsync.features.health.outages import follow_outages
from slurmsync.features.health.state import HealthState, WasteState
from slurmsync.features.health.waste import follow_waste
from slurmsync.features.nodes.progress import follow_requests
from slurmsync.features.nodes.state import NodesState, StopsReading
from slurmsync.features.nodes.stops import count_preemptions, learn_losses
from slurmsync.features.reconfigure.state import ReconfigureState
from slurmsync.features.repair.state import RepairsReading
from slurmsync.features.replace.state import ReplaceState, RollJobsReading, TemplatesReading
from slurmsync.gate import clocks, foreign_vms
from slurmsync.gate.brake import Brake, after_no_look
from slurmsync.gate.state import BrakeState, ExcStatesReading, KnownExcStates, Ownership, Timing
from slurmsync.gate.suspend_exc_states import remember_exc_states
from slurmsync.model.action import Risk
from slurmsync.model.boot import BootEnd
from slurmsync.model.decision import Decision
from slurmsync.model.fleet import Fleet
from slurmsync.model.job import ReservationsReading
from slurmsync.model.request import ProgressReading, Requests
from slurmsync.model.timers import Past

if TYPE_CHECKING:
    from slurmsync.features.replace.progress import Surroundings


def remember(known: Knowledge, fleet: Fleet) -> tuple[Decision, Rulebook]:
    """Each stage builds on those before it. The decision has what has come of earlier requests."""
    book = Rulebook(_after_a_look(known), fleet)
    book = Rulebook(book.known.after(_take_in_the_reading(book)), fleet)

    requests, restarts = _follow_requests(book)
    boots, ends = _follow_boots(book, restarts)
    book = Rulebook(book.known.after(requests.then(boots)), fleet)
    book = Rulebook(book.known.remembering(_follow_rolls(book, ends)), fleet)
    book = Rulebook(book.known.remembering(_follow_health(book, ends)), fleet)
    waste = follow_waste(book.known.state(WasteState), book.health, book.known.state(Timing).gap)
    return requests, Rulebook(book.known.remembering(waste), fleet)


def _after_a_look(known: Knowledge) -> Knowledge:
    """Nothing has lasted while no pass was looking."""
    now, settings = Past(known.seen.now), known.seen.settings
    timing, were_away = clocks.after_a_look(known.state(Timing), now, settings.pass_interval)
    if not were_away:
        return known.remembering(timing)
    return known.remembering(
        timing,
        after_no_look(known.state(BrakeState), settings),
        known.state(HealthState)._replace(troubles={}),
        known.state(ChecksState).with_timers_reset(now),
    )


def _take_in_the_reading(book: Rulebook) -> Decision:
    known, fleet = book.known, book.fleet
    losses = learn_losses(book.stops, known.reading(StopsReading), known.state(Requests).operations)
    zone_sizes = dict(Counter(vm.zone for vm in fleet.machines.values() if not vm.workers))
    ownership = Ownership(
        drained={name: fleet.claims.our_drains[name] for name in fleet.our_drains},
        strangers=foreign_vms.still_there(fleet.claims.foreign_vms, fleet),
    )
    states: list[NamedTuple] = [
        known.state(NodesState)._replace(losses=losses, zone_sizes=zone_sizes),
        with_nodes_resumed_by_people(book.capacity, fleet),
        ownership,
        remember_exc_states(
            known.state(KnownExcStates), known.reading(ExcStatesReading), fleet.now
        ),
    ]
    if fleet.claims.old_vms:
        from slurmsync.features.reconfigure.old_vms import follow_old_vms

        states.append(follow_old_vms(known.state(ReconfigureState), fleet))
    return Decision(states=states, counts=count_preemptions(book.stops, losses))


def _follow_requests(book: Rulebook) -> tuple[Decision, list[BootEnd]]:
    known, progress = book.known, book.known.reading(ProgressReading)
    decision, restarts = follow_requests(
        book.stops, known.state(NodesState), known.state(Requests), progress
    )
    if book.repairs_are_on:
        from slurmsync.features.repair.progress import follow_repairs

        requests = known.after(decision).state(Requests)
        decision = decision.then(
            follow_repairs(requests, known.reading(RepairsReading), progress, book.fleet)
        )
    return decision, restarts


def _follow_boots(book: Rulebook, restarts: list[BootEnd]) -> tuple[Decision, list[BootEnd]]:
    gap = book.known.state(Timing).gap
    capacity, ends = follow_boots(book.capacity, book.fleet, book.stops.cause_of, gap)
    return follow_rests(capacity, ends + restarts, book.fleet), ends


def _follow_health(book: Rulebook, ends: Sequence[BootEnd]) -> HealthState:
    state = follow_outages(book.health, ends)
    if not (
        state.outages or state.healing or state.rebooted or state.relapses or state.shared_faults
    ):
        return state
    from slurmsync.features.health.remedies.plan import Circumstances, follow_remedies

    rolls = book.known.state(ReplaceState).rolls
    without_new_vms = {*book.capacity.resting, *(name for name in rolls if rolls[name].stopped)}
    around = Circumstances(book.known.state(Requests), ends, without_new_vms)
    return follow_remedies(state, book.health.classifier, around)


def _follow_rolls(book: Rulebook, ends: Sequence[BootEnd]) -> ReplaceState:
    state, templates = book.known.state(ReplaceState), book.known.reading(TemplatesReading)
    is_asked_for = any(each.replace_outdated for each in book.fleet.settings.every)
    if not (any(state) or any(templates) or is_asked_for or book.fleet.claims.old_vms):
        return state
    from slurmsync.features.replace.rolls import follow_rolls
    from slurmsync.features.replace.wanted import with_templates

    state = with_templates(state, templates, book.fleet)
    return follow_rolls(state, book.fleet, surroundings_of_rolls(book, ends))


def surroundings_of_rolls(book: Rulebook, ends: Sequence[BootEnd] = ()) -> "Surroundings":
    from slurmsync.features.replace.progress import Surroundings

    known, brake = book.known, book.known.state(BrakeState)
    return Surroundings(
        book.health.classifier.trouble_of,
        boot_ends=ends,
        reservations=known.reading(ReservationsReading).reservations,
        brake_holds_steps=bool(brake.braked),
        brake_room=partial(Brake(brake, book.fleet).room, Risk.DELETE),
        gap=known.state(Timing).gap,
        jobs=known.reading(RollJobsReading).roll_jobs,
    )
