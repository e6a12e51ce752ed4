"""Whose turn it is: within the nodeset's budget, idle nodes first, and the first alone."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from slurmsync.features.capacity.rests import Ending
from slurmsync.features.health.troubles import takes_jobs
from slurmsync.features.replace import progress
from slurmsync.features.replace.wanted import RELAPSE_WINDOW, may_begin, wanted
from slurmsync.gate import brake
from slurmsync.model.cluster import Nodeset
from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.memory import Memory, Replacement, Roll, Stage, Template
from slurmsync.model.node import Flag
from slurmsync.model.orders import CHECKS
from slurmsync.model.settings import Cure
from slurmsync.model.situation import Situation
from slurmsync.model.step import Risk

_SEVERAL = 3


def follow(situation: Situation, endings: Sequence[Ending]) -> Memory:
    situation, before = situation.remembering(templates=templates(situation)), situation.memory
    if situation.memory.replacements or situation.memory.relapses:
        situation = situation.knowing(_advance(situation, endings))
    memory, rows = situation.memory, wanted(situation)
    rolls, begun = {}, dict(memory.replacements)
    for name, nodeset in situation.cluster.nodesets.items() if rows or memory.rolls else ():
        own = {each: rows[each] for each in rows if situation.nodeset_of(each) == nodeset}
        roll = memory.rolls.get(name)
        if roll is None or roll.template != nodeset.template:
            roll = Roll(nodeset.template)
        if own or roll.stopped:
            roll = rolls[name] = roll._replace(
                shared=() if roll.insisted else _shared(own, nodeset, situation)
            )
            begun |= _admit(
                own, roll, nodeset, situation.remembering(rolls=rolls, replacements=begun)
            )
            active = {n: begun[n] for n in own if n in begun and begun[n].leg is not Stage.WAITING}
            rolls[name] = _with_pace(roll, active, before, situation)
    return memory._replace(replacements=begun, rolls=rolls)


def _with_pace(
    roll: Roll, active: Mapping[str, Replacement], before: Memory, situation: Situation
) -> Roll:
    """A hold, a queue or the brake can keep a node on one leg for ever, and others behind it."""
    legs = {name: row.leg for name, row in before.replacements.items()}
    if any(legs.get(name) is not row.leg for name, row in active.items()):
        roll = roll._replace(moved=situation.now)
    moving = any(
        situation.now < (roll.moved or 0) + 2 * situation.settings_of(name).stuck_after
        for name, row in active.items()
        if not _waits_for_jobs(name, row, situation)
    )
    return roll._replace(moving=moving and not (roll.stopped or situation.pause))


def templates(situation: Situation) -> dict[str, Template]:
    links, known = (
        {n.template for n in situation.cluster.nodesets.values()},
        situation.memory.templates,
    )
    fresh = {link: Template(at, situation.now) for link, at in situation.seen.templates.items()}
    return {link: row for link, row in {**known, **fresh}.items() if link in links}


def _advance(situation: Situation, endings: Sequence[Ending]) -> Memory:
    memory, failures = situation.memory, {each.name: each for each in endings if each.failure}
    start = situation.now - RELAPSE_WINDOW
    relapses = {name: tuple(t for t in ts if t > start) for name, ts in memory.relapses.items()}
    rows, rolls = {}, {name: _watch(roll, situation) for name, roll in memory.rolls.items()}
    for name, row in memory.replacements.items():
        if (nodeset := situation.nodeset_of(name)) is None:
            continue
        roll = rolls.get(nodeset.name) or Roll(nodeset.template)
        now = progress.advance(name, row, failures, situation)
        if isinstance(now, Replacement) and now.leg is Stage.DRAINING and roll.stopped:
            now = now if now.drain else progress.End()
        acted = now.leg is Stage.RETURNING if isinstance(now, Replacement) else now.done
        if row.drain and row.leg is Stage.DRAINING and acted:
            relapses[name] = (*relapses.get(name, ()), situation.now)
        if isinstance(now, Replacement):
            rows[name] = now
            continue
        if mark := progress.mark_left(name, row, situation):
            rows[name] = mark
        if now.failure:
            roll = _stopped(roll, name, now.failure)
        elif now.came_up and row.template == roll.template:
            fresh = roll.fresh if row.drain else {**roll.fresh, name: situation.now}
            roll = roll._replace(proven=True, fresh=fresh)
        rolls[nodeset.name] = roll._replace(done=roll.done + 1) if now.done else roll
    relapses = {name: times for name, times in relapses.items() if times}
    return memory._replace(replacements=rows, rolls=rolls, relapses=relapses)


def _watch(roll: Roll, situation: Situation) -> Roll:
    """A health check may take some minutes to drain a new VM."""
    fresh = {}
    for name, since in roll.fresh.items():
        node = situation.nodes.get(name)
        if node and (failure := progress.drain_of_new_vm(name, node, situation)):
            return _stopped(roll, name, failure)
        if situation.now < since + situation.settings_of(name).stuck_after:
            fresh[name] = since
    return roll._replace(fresh=fresh)


def _stopped(roll: Roll, name: str, failure: str) -> Roll:
    return roll._replace(stopped=failure, node=name, proven=False, fresh={})


def _shared(
    rows: Mapping[str, Replacement], nodeset: Nodeset, situation: Situation
) -> tuple[str, ...]:
    rules = (
        situation.rule_for(situation.nodes[n])
        for n in rows
        if rows[n].drain and n in situation.nodes
    )
    matched = Counter(rule.reason for rule in rules if rule)
    return tuple(r for r in sorted(matched) if matched[r] >= max(_SEVERAL, nodeset.size // 10))


def nodes_out(nodeset: Nodeset, situation: Situation) -> set[str]:
    """For whatever reason. A dynamic node that is off, or on its way up or down, is not."""
    out = set()
    for name in situation.cluster.node_names(nodeset):
        node, machine = situation.pair(name)
        if node is None:
            continue
        if node.is_up:
            steady = node._replace(flags=node.flags - {Flag.COMPLETING})
            is_out = not takes_jobs(steady, machine.phase if machine else None)
        else:
            is_out = name in situation.static or node.is_down or node.is_drained
        if is_out or name + CHECKS in (situation.seen.reservations or ()):
            out.add(name)
    return out


def _waits_for_jobs(name: str, row: Replacement, situation: Situation) -> bool:
    node = situation.nodes.get(name)
    return row.leg is Stage.DRAINING and node is not None and node.has_jobs


def _admit(
    rows: Mapping[str, Replacement], roll: Roll, nodeset: Nodeset, situation: Situation
) -> dict[str, Replacement]:
    """Those that begin now, and a first that gives way to one with no job."""

    def turn(name: str) -> tuple[object, ...]:
        has_jobs = situation.nodes[name].has_jobs
        return not rows[name].drain, has_jobs, name not in situation.static, len(name), name

    if roll.stopped or situation.pause or situation.memory.braked:
        return {}
    budget = situation.settings.of(nodeset.name).replace_at_once.of(nodeset.size)
    active = {name: row for name, row in rows.items() if row.leg is not Stage.WAITING}
    out, begun = nodes_out(nodeset, situation) | active.keys(), dict[str, Replacement]()
    # A roll that set the brake off would page somebody.
    draining = sum(row.leg is Stage.DRAINING for row in situation.memory.replacements.values())
    room = min(budget - len(active), brake.room(Risk.DELETE, situation) - draining)
    ready = (n for n in rows if n not in active and room > 0 and may_begin(n, rows[n], situation))
    ahead = {name: row for name, row in active.items() if row.cure is Cure.REPLACE}
    is_taken = not all(_waits_for_jobs(name, row, situation) for name, row in ahead.items())
    for name in sorted(ready, key=turn):
        row, node = rows[name], situation.nodes[name]
        goes_alone = row.cure is Cure.REPLACE and not roll.proven
        if room <= 0 or (name not in out and len(out) >= budget):
            continue
        if goes_alone:
            if is_taken or (ahead and node.has_jobs):
                continue
            is_taken = True
            begun |= {n: each._replace(leg=Stage.WAITING, first=False) for n, each in ahead.items()}
        room -= 1
        out.add(name)
        begun[name] = row._replace(
            leg=Stage.DRAINING,
            since=situation.now,
            slurmd=node.slurmd_started,
            first=goes_alone and len(rows) > 1,
        )
    return begun


def findings(situation: Situation) -> Iterator[Finding]:
    for name, roll in situation.memory.rolls.items():
        if roll.stopped:
            text = f"replacing has stopped in nodeset {name}, after {roll.stopped}"
            yield Finding(FindingKind.ROLL, text, (roll.node,), name)
