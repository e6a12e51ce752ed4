"""One pass of every nodeset's roll: follow the nodes that have begun, then admit the next."""

from collections.abc import Iterator

from slurmsync.features.replace.progress import (
    End,
    Follower,
    Surroundings,
    drain_of_new_vm,
    mark_left,
)
from slurmsync.features.replace.state import Replacement, ReplaceState, Roll, Stage
from slurmsync.features.replace.turns import Queue
from slurmsync.features.replace.wanted import wanted
from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.fleet import Fleet
from slurmsync.model.grouping import group
from slurmsync.model.timers import FirstSeen, Past


def follow_rolls(state: ReplaceState, fleet: Fleet, around: Surroundings) -> ReplaceState:
    state = _advance(state, fleet, around)
    by_nodeset = group(wanted(fleet, state).items(), lambda item: fleet.nodeset_name_of(item[0]))
    known, state = state.rolls, state._replace(rolls={})
    for name, nodeset in fleet.cluster.nodesets.items():
        rows = dict(by_nodeset.get(name, ()))
        roll = known.get(name)
        if roll is None or roll.template != nodeset.template:
            roll = Roll(nodeset.template)
        if not (rows or roll.stopped):
            continue
        queue = Queue(nodeset, roll, rows, fleet, around)
        admitted = queue.admit(sum(row.leg is Stage.DRAINING for row in state.begun.values()))
        why = "" if admitted else queue.why_stalled()
        roll = roll._replace(stalled=_stalled(roll, why, fleet.now))
        replacements = {**state.replacements, **admitted}
        state = state._replace(replacements=replacements, rolls={**state.rolls, name: roll})
    return state


def _stalled(roll: Roll, why: str, now: Past) -> FirstSeen | None:
    """The timer goes on when the cause changes."""
    return FirstSeen(why, roll.stalled.since if roll.stalled else now) if why else None


def _advance(state: ReplaceState, fleet: Fleet, around: Surroundings) -> ReplaceState:
    follower, begun = Follower(fleet, around), state.begun
    rolls = {name: _watch_new_vms(roll, fleet) for name, roll in state.rolls.items()}
    rows = {}
    for name, row in state.replacements.items():
        nodeset = fleet.nodeset_of(name)
        if nodeset is None or not (row.marked or name in begun):
            continue
        roll = rolls.get(nodeset.name) or Roll(nodeset.template)
        after = _unless_stopped(follower.advance(name, row), roll)
        if isinstance(after, Replacement):
            rows[name] = after
            continue
        rolls[nodeset.name] = _after_an_end(roll, name, row, after, fleet.now)
        if mark := mark_left(name, row, fleet):
            rows[name] = mark
    return state._replace(replacements=rows, rolls=rolls)


def _unless_stopped(row: Replacement | End, roll: Roll) -> Replacement | End:
    """When a roll stops, the nodes that it has drained go back into service."""
    if isinstance(row, End) or not roll.stopped:
        return row
    return End() if row.leg is Stage.DRAINING and not row.drain else row


def _after_an_end(roll: Roll, name: str, row: Replacement, end: End, now: Past) -> Roll:
    if end.failure:
        roll = _stopped(roll, name, end.failure)
    elif end.came_up and row.template == roll.template:
        roll = roll._replace(proven=True, fresh={**roll.fresh, name: now})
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


def findings_of_rolls(state: ReplaceState, fleet: Fleet) -> Iterator[Finding]:
    for name, roll in state.rolls.items():
        if roll.stopped:
            text = f"replacing has stopped in nodeset {name}, after {roll.stopped}"
            yield Finding(FindingKind.ROLL, text, (roll.node,), name)
        elif roll.stalled and fleet.now >= roll.stalled.since + fleet.settings.of(name).stuck_after:
            text = f"replacing in nodeset {name} is held up, since {roll.stalled.what}"
            yield Finding(FindingKind.ROLL, text, subject=name)
