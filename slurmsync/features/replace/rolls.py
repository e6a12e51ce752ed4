"""One pass of every nodeset's roll: follow the nodes that have begun, then admit the next."""

from collections.abc import Iterator, Mapping

from slurmsync.features.replace.groups import drain_groups, find_groups, open_groups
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
    rows = open_groups(_after_stops(state, fleet), fleet, around)
    state = state._replace(replacements=rows)

    by_nodeset = group(wanted(fleet, state).items(), lambda item: fleet.nodeset_name_of(item[0]))
    rolls, queues = {}, {}
    for name, nodeset in fleet.cluster.nodesets.items():
        roll = state.roll_of(nodeset)
        if name in by_nodeset or roll.stopped:
            rolls[name] = roll
            queues[name] = Queue(nodeset, roll, dict(by_nodeset.get(name, ())), fleet, around)
    if queues and not (fleet.pause or around.brake_holds_steps):
        _take_turns(queues, fleet, around)
    for name, queue in queues.items():
        rows |= queue.changed
        stalled = _stalled(rolls[name], queue.why_stalled(), fleet.now)
        rolls[name] = rolls[name]._replace(stalled=stalled)
    return state._replace(replacements=rows, rolls=rolls)


def _take_turns(queues: Mapping[str, Queue], fleet: Fleet, around: Surroundings) -> None:
    """First the nodes that stand drained and empty, then whole jobs, then single nodes."""

    def brake_room() -> int:
        """A roll that set the brake off would page somebody."""
        return limit - sum(queue.going for queue in queues.values())

    limit = around.brake_room()
    for queue in queues.values():
        queue.let_go(brake_room())
    groups = find_groups(around.jobs or (), queues, fleet)
    if limit > 0:
        drain_groups(groups, queues, fleet)
    in_groups = {name for names in groups.values() for name in names}
    for queue in queues.values():
        queue.admit(brake_room(), in_groups)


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
        after = follower.advance(name, row)
        if isinstance(after, Replacement):
            rows[name] = after
            continue
        rolls[nodeset.name] = _after_an_end(roll, name, row, after, fleet.now)
        if left := _left_of(name, row, after, fleet):
            rows[name] = left
    return state._replace(replacements=rows, rolls=rolls)


def _left_of(name: str, row: Replacement, end: End, fleet: Fleet) -> Replacement | None:
    if end.done and row.job:
        return row._replace(back=True, since=fleet.now)
    return mark_left(name, row, fleet)


def _after_stops(state: ReplaceState, fleet: Fleet) -> dict[str, Replacement]:
    """When a roll stops, the nodes that it has drained go back into service."""
    stopped = {name for name, roll in state.rolls.items() if roll.stopped}
    rows = {}
    for name, row in state.replacements.items():
        if row.drain or not row.has_begun or fleet.nodeset_name_of(name) not in stopped:
            rows[name] = row
        elif row.leg is Stage.RETURNING:
            rows[name] = row._replace(job="")
        elif mark := mark_left(name, row, fleet):
            rows[name] = mark
    return rows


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
            text = (
                f"slurmsync has stopped replacing the VMs of nodeset {name}, after "
                f"{roll.stopped}. The remaining nodes keep their old VMs"
            )
            cause = f"replacing has stopped in nodeset {name}, after {roll.stopped}"
            yield Finding(FindingKind.ROLL, text, (roll.node,), name, cause=cause)
        elif roll.stalled and fleet.now >= roll.stalled.since + fleet.settings.of(name).stuck_after:
            text = (
                f"slurmsync cannot go on replacing the VMs of nodeset {name}, because "
                f"{roll.stalled.what}"
            )
            cause = f"replacing in nodeset {name} is held up, since {roll.stalled.what}"
            yield Finding(FindingKind.ROLL, text, subject=name, cause=cause)
