"""One pass of every nodeset's roll: follow the nodes that have begun, then admit the next."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from slurmsync.features.replace.progress import (
    End,
    Follower,
    Surroundings,
    drain_of_new_vm,
    mark_left,
)
from slurmsync.features.replace.state import Replacement, ReplaceState, Roll, Stage, turns_in
from slurmsync.features.replace.turns import Queue, waits_for_jobs
from slurmsync.features.replace.wanted import RELAPSE_LIMIT, wanted
from slurmsync.model.cluster import Nodeset
from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.fleet import Fleet
from slurmsync.model.grouping import group
from slurmsync.model.timers import Past

_SEVERAL = 3


def follow_rolls(before: ReplaceState, fleet: Fleet, around: Surroundings) -> ReplaceState:
    state = before
    if state.replacements or state.relapses:
        state = _advance(state, fleet, around)
    fleet = _knowing(state, fleet)
    by_nodeset = group(wanted(fleet, state).items(), lambda item: fleet.nodeset_name_of(item[0]))
    known, state = state.rolls, state._replace(rolls={})
    for name, nodeset in fleet.cluster.nodesets.items():
        rows = dict(by_nodeset.get(name, ()))
        roll = known.get(name)
        if roll is None or roll.template != nodeset.template:
            roll = Roll(nodeset.template)
        if not (rows or roll.stopped):
            continue
        roll = roll._replace(shared=() if roll.insisted else _shared_rules(rows, nodeset, fleet))
        state = state._replace(rolls={**state.rolls, name: roll})
        admitted = Queue(nodeset, rows, _knowing(state, fleet), state, around).admit()
        replacements = {**state.replacements, **admitted}
        roll = _with_pace(roll, _begun_among(rows, replacements), before.replacements, fleet)
        state = state._replace(replacements=replacements, rolls={**state.rolls, name: roll})
    return state


def _knowing(state: ReplaceState, fleet: Fleet) -> Fleet:
    return fleet.with_claims(fleet.claims._replace(turns=turns_in(state.replacements)))


def _begun_among(names: Iterable[str], rows: Mapping[str, Replacement]) -> dict[str, Replacement]:
    return {name: rows[name] for name in names if name in rows and rows[name].has_begun}


def _with_pace(
    roll: Roll, active: Mapping[str, Replacement], before: Mapping[str, Replacement], fleet: Fleet
) -> Roll:
    """A hold, a queue or the brake can keep a node at one stage for ever, and others behind it."""
    if any(name not in before or before[name].leg is not row.leg for name, row in active.items()):
        roll = roll._replace(moved=fleet.now)
    is_moving = any(
        fleet.now < (roll.moved or 0) + 2 * fleet.settings_of(name).stuck_after
        for name, row in active.items()
        if not waits_for_jobs(name, row, fleet)
    )
    return roll._replace(moving=is_moving and not (roll.stopped or fleet.pause))


def _advance(state: ReplaceState, fleet: Fleet, around: Surroundings) -> ReplaceState:
    follower = Follower(fleet, state, around)
    rolls = {name: _watch_new_vms(roll, fleet) for name, roll in state.rolls.items()}
    rows, acted_on = {}, []
    for name, row in state.replacements.items():
        nodeset = fleet.nodeset_of(name)
        if nodeset is None:
            continue
        roll = rolls.get(nodeset.name) or Roll(nodeset.template)
        after = _unless_stopped(follower.advance(name, row), roll)
        if _a_rule_has_acted(row, after):
            acted_on.append(name)
        if isinstance(after, Replacement):
            rows[name] = after
            continue
        rolls[nodeset.name] = _after_an_end(roll, name, row, after, fleet.now)
        if mark := mark_left(name, row, fleet):
            rows[name] = mark
    relapses = _with_relapses(state.relapses, acted_on, fleet.now)
    return state._replace(replacements=rows, rolls=rolls, relapses=relapses)


def _unless_stopped(row: Replacement | End, roll: Roll) -> Replacement | End:
    """When a roll stops, the nodes that it has drained go back into service."""
    if isinstance(row, End) or not roll.stopped:
        return row
    return End() if row.leg is Stage.DRAINING and not row.drain else row


def _a_rule_has_acted(before: Replacement, after: Replacement | End) -> bool:
    has_left = after.done if isinstance(after, End) else after.leg is Stage.RETURNING
    return bool(before.drain) and before.leg is Stage.DRAINING and has_left


def _with_relapses(
    known: Mapping[str, tuple[Past, ...]], acted_on: Iterable[str], now: Past
) -> dict[str, tuple[Past, ...]]:
    start = now - RELAPSE_LIMIT.within
    relapses = {name: tuple(at for at in times if at > start) for name, times in known.items()}
    for name in acted_on:
        relapses[name] = (*relapses.get(name, ()), now)
    return {name: times for name, times in relapses.items() if times}


def _after_an_end(roll: Roll, name: str, row: Replacement, end: End, now: Past) -> Roll:
    if end.failure:
        roll = _stopped(roll, name, end.failure)
    elif end.came_up and row.template == roll.template:
        fresh = roll.fresh if row.drain else {**roll.fresh, name: now}
        roll = roll._replace(proven=True, fresh=fresh)
    return roll._replace(done=roll.done + 1) if end.done else roll


def _watch_new_vms(roll: Roll, fleet: Fleet) -> Roll:
    """A health check may take some minutes to drain a new VM."""
    fresh = {}
    for name, since in roll.fresh.items():
        node = fleet.nodes.get(name)
        if node and (failure := drain_of_new_vm(name, node, fleet)):
            return _stopped(roll, name, failure)
        if fleet.now < since + fleet.settings_of(name).stuck_after:
            fresh[name] = since
    return roll._replace(fresh=fresh)


def _stopped(roll: Roll, name: str, failure: str) -> Roll:
    return roll._replace(stopped=failure, node=name, proven=False, fresh={})


def _shared_rules(
    rows: Mapping[str, Replacement], nodeset: Nodeset, fleet: Fleet
) -> tuple[str, ...]:
    """The drain rules that match so many nodes that their VMs are unlikely to be the cause."""
    drained = (fleet.nodes[n] for n, row in rows.items() if row.drain and n in fleet.nodes)
    matches = Counter(rule.reason for rule in map(fleet.rule_for, drained) if rule)
    too_many = max(_SEVERAL, nodeset.size // 10)
    return tuple(reason for reason in sorted(matches) if matches[reason] >= too_many)


def findings_of_rolls(state: ReplaceState) -> Iterator[Finding]:
    for name, roll in state.rolls.items():
        if roll.stopped:
            text = f"replacing has stopped in nodeset {name}, after {roll.stopped}"
            yield Finding(FindingKind.ROLL, text, (roll.node,), name)
