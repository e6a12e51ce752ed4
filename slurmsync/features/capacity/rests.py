"""Rests a nodeset whose boots keep failing, then tries one node, then reopens all."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from slurmsync.features.capacity.counts import (
    count_failures,
    follow_streak,
    gravest,
    has_worked,
    tally,
)
from slurmsync.features.capacity.state import CapacityState, Rest, Streak, Tally
from slurmsync.model.boot import BootEnd, BootFailure
from slurmsync.model.cluster import Nodeset
from slurmsync.model.decision import Decision
from slurmsync.model.fleet import Fleet
from slurmsync.model.grouping import group
from slurmsync.model.node import Flag
from slurmsync.model.reason import Why, parse_reason
from slurmsync.model.settings import NodeSettings
from slurmsync.model.timers import Past

Row = TypeVar("Row")
_LONGEST_REST = 1800
_PROBE_PATIENCE = 600  # No job may want the one open node, as when all of them need two.
_REMEMBERED_FOR = 7200  # A nodeset that fails again this soon rests for longer.


def follow_rests(state: CapacityState, ends: Sequence[BootEnd], fleet: Fleet) -> Decision:
    """`ends` has the boots and restarts that have ended since the last pass."""
    ends_in = group(ends, lambda end: fleet.nodeset_name_of(end.name))
    ends_in.pop("", None)
    tallies, streaks, rests = {}, {}, {}
    for name, nodeset in fleet.cluster.nodesets.items():
        if fleet.seen.has_begun.get(name) is False:
            continue  # No boot can work before its reservation begins, so none tells anything.
        rows, streak, rest = _follow(state, nodeset, ends_in.get(name, []), fleet)
        if rows:
            tallies[name] = rows
        if streak:
            streaks[name] = streak
        if rest and not _is_forgotten(rest, nodeset, fleet.now):
            rests[name] = rest
    state = state._replace(tallies=tallies, streaks=streaks, rests=rests)
    return Decision(states=[state], counts=count_failures(ends_in))


def _follow(
    state: CapacityState, nodeset: Nodeset, ends: Sequence[BootEnd], fleet: Fleet
) -> tuple[tuple[Tally, ...], Streak | None, Rest | None]:
    name, now = nodeset.name, fleet.now
    rest = state.rests.get(name)
    if rest and any(end.failure for end in ends):
        rest = rest._replace(last_failure=now)
    ends = [end for end in ends if not (rest and _is_from_before(end, rest))]
    rows = tally(state.tallies.get(name, ()), ends, now)
    if rest and rest.is_resting:
        rest = _while_resting(rest, nodeset, ends, fleet)
        return rows, None, _with_proof(rest, nodeset, ends, fleet)
    streak = follow_streak(state.streaks.get(name), ends, nodeset, fleet)
    recent = state._replace(tallies={name: rows}).since_its_rest(name)
    if streak and _keeps_failing(streak, recent, fleet.settings.of(name).rest_after, now):
        rounds = rest.rounds + 1 if rest else 1
        return rows, None, Rest(now, rounds, streak.cause, words=streak.words)
    return rows, streak, rest and _with_proof(rest, nodeset, ends, fleet)


def _is_from_before(end: BootEnd, rest: Rest) -> bool:
    """Whether the boot was already under way when the nodeset was first tried again."""
    tried = rest.probing or rest.reopened
    if tried is None or end.began is None or end.name in rest.opened:
        return False
    return end.began <= tried


def _keeps_failing(streak: Streak, recent: Sequence[Tally], rest_after: int, now: float) -> bool:
    if rest_after == 0 or streak.last < now:
        return False
    # Boots that end between the same two passes have no order, so they alone make no row.
    if streak.failed >= rest_after and streak.first < now:
        return True
    # A few bad boots among thousands are no loop. One for one is: a quota with room for half.
    failed = sum(row.failed for row in recent)
    worked = sum(row.worked for row in recent)
    return failed >= rest_after and 2 * failed >= worked


def _while_resting(rest: Rest, nodeset: Nodeset, ends: Sequence[BootEnd], fleet: Fleet) -> Rest:
    settings = fleet.settings.of(nodeset.name)
    if not settings.rest_after:
        return _reopened(rest, fleet.now)._replace(unproven=False)
    if resumed := [end for end in ends if end.name in rest.opened]:
        failed_again = {end.name for end in resumed if end.failure}
        if not failed_again:
            return _reopened(rest, fleet.now)
        rest = rest._replace(opened=tuple(n for n in rest.opened if n not in failed_again))
    if rest.probing is not None:
        return _during_the_trial(rest, nodeset, ends, fleet)
    if fleet.now < rest_ends(rest, settings):
        return rest
    probe = rest.breaker.trying_one_of(_off(nodeset, fleet)).node
    return rest._replace(probe=probe, probing=fleet.now)


def _during_the_trial(rest: Rest, nodeset: Nodeset, ends: Sequence[BootEnd], fleet: Fleet) -> Rest:
    # Only the probe is sure to have begun its boot after the rest.
    if failures := [end for end in ends if end.failure and end.name == rest.probe]:
        worst = gravest(failures)
        return Rest(fleet.now, rest.rounds + 1, worst.failure, words=worst.words)
    probe = fleet.nodes.get(rest.probe)
    if probe is None or _is_proven(rest, nodeset, ends, fleet):
        return _reopened(rest, fleet.now)
    if probe.is_up and rest.cause is not BootFailure.JOB_FAULT:
        return _reopened(rest, fleet.now)
    has_had_its_time = fleet.now >= (rest.probing or 0) + _PROBE_PATIENCE and not probe.is_booting
    return _reopened(rest, fleet.now) if has_had_its_time else rest


def _reopened(rest: Rest, now: Past) -> Rest:
    return rest._replace(reopened=now, probe="", unproven=True)


def _with_proof(rest: Rest, nodeset: Nodeset, ends: Sequence[BootEnd], fleet: Fleet) -> Rest:
    if rest.unproven and _is_proven(rest, nodeset, ends, fleet):
        return rest._replace(unproven=False)
    return rest


def _is_proven(rest: Rest, nodeset: Nodeset, ends: Sequence[BootEnd], fleet: Fleet) -> bool:
    since = max(rest.last_failure or rest.since, rest.probing or 0)
    return has_worked(nodeset, rest.cause, since, ends, fleet)


def _is_forgotten(rest: Rest, nodeset: Nodeset, now: float) -> bool:
    if rest.reopened is None or now < rest.reopened + _REMEMBERED_FOR:
        return False
    # A shortage passes by itself, and with no static node and no job, no boot will ever show that.
    is_untested = now >= (rest.last_failure or 0) + _REMEMBERED_FOR and not nodeset.static
    return not rest.unproven or (rest.cause.is_shortage and is_untested)


def _off(nodeset: Nodeset, fleet: Fleet) -> list[str]:
    """The nodes that could be tried, the static ones first."""

    def is_free(name: str) -> bool:
        node = fleet.nodes.get(name)
        if node is None or not node.is_off:
            return False
        return not (fleet.drained_by_person(node) or fleet.hold_on(name))

    return list(filter(is_free, fleet.cluster.node_names(nodeset)))


def rest_ends(rest: Rest, settings: NodeSettings) -> float:
    """Each round is twice as long as the one before, up to a limit."""
    doubled = settings.rest_for * (1 << min(rest.rounds - 1, 10))
    return rest.since + min(doubled, max(settings.rest_for, _LONGEST_REST))


def with_nodes_resumed_by_people(state: CapacityState, fleet: Fleet) -> CapacityState:
    """Those are the nodes whose drain has gone, though no power-down has cleared it."""
    rests = dict(state.rests)
    for name, reason in fleet.claims.our_drains.items():
        node, nodeset = fleet.nodes.get(name), fleet.nodeset_name_of(name)
        if node is None or nodeset not in rests or parse_reason(reason).why is not Why.RESTING:
            continue
        if not (node.is_down_or_drained or node.has(Flag.POWERING_DOWN)):
            rests[nodeset] = rests[nodeset]._replace(opened=(*rests[nodeset].opened, name))
    return state._replace(rests=rests)


def end_rests(
    state: CapacityState, is_chosen: Callable[[str], bool]
) -> tuple[CapacityState, list[str]]:
    """A person says that the cause is mended, so the failures are forgotten with their finding."""

    def of_others(table: Mapping[str, Row]) -> dict[str, Row]:
        return {nodeset: row for nodeset, row in table.items() if not is_chosen(nodeset)}

    in_trouble = {name for name, rest in state.rests.items() if rest.is_resting or rest.unproven}
    in_trouble |= {name for name, row in state.streaks.items() if row.cause.is_a_mistake}
    state = state._replace(
        tallies=of_others(state.tallies),
        streaks=of_others(state.streaks),
        rests=of_others(state.rests),
    )
    return state, sorted(filter(is_chosen, in_trouble))
