"""Whose turn it is: within the nodeset's budget, idle nodes first, and the first alone."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from slurmsync.core.model.cluster import Nodeset
from slurmsync.core.model.finding import About, Finding
from slurmsync.core.model.memory import Leg, Memory, Replacement, Roll, Template
from slurmsync.core.model.node import Flag
from slurmsync.core.model.orders import CHECKS
from slurmsync.core.model.settings import Cure
from slurmsync.core.model.situation import Situation
from slurmsync.core.model.step import Risk
from slurmsync.core.recovery.rests import Ending
from slurmsync.core.recovery.troubles import takes_jobs
from slurmsync.core.replacing import progress
from slurmsync.core.replacing.wanted import RELAPSE_WINDOW, may_begin, wanted
from slurmsync.core.safety import brake

_SEVERAL = 3


def follow(situation: Situation, endings: Sequence[Ending]) -> Memory:
    situation = situation.remembering(templates=templates(situation))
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
    return memory._replace(replacements=begun, rolls=rolls)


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
    rows, rolls = {}, dict(memory.rolls)
    for name, row in memory.replacements.items():
        if (nodeset := situation.nodeset_of(name)) is None:
            continue
        roll = rolls.get(nodeset.name) or Roll(nodeset.template)
        now = progress.advance(name, row, failures, situation)
        if (
            isinstance(now, Replacement)
            and now.leg is Leg.DRAINING
            and roll.stopped
            and not now.drain
        ):
            now = progress.step_back(now)
        acted = now.leg is Leg.RETURNING if isinstance(now, Replacement) else now.done
        if row.drain and row.leg is Leg.DRAINING and acted:
            relapses[name] = (*relapses.get(name, ()), situation.now)
        if isinstance(now, Replacement):
            rows[name] = now
        elif now.failure:
            rolls[nodeset.name] = roll._replace(stopped=now.failure, node=name, proven=False)
        else:
            rolls[nodeset.name] = roll._replace(
                done=roll.done + now.done, proven=roll.proven or now.came_up
            )
    relapses = {name: times for name, times in relapses.items() if times}
    return memory._replace(replacements=rows, rolls=rolls, relapses=relapses)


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


def _admit(
    rows: Mapping[str, Replacement], roll: Roll, nodeset: Nodeset, situation: Situation
) -> dict[str, Replacement]:
    """Those that begin now."""

    def turn(name: str) -> tuple[object, ...]:
        has_jobs = situation.nodes[name].has_jobs
        return not rows[name].drain, has_jobs, name not in situation.static, len(name), name

    if roll.stopped or situation.pause or situation.memory.braked:
        return {}
    budget = situation.settings.of(nodeset.name).replace_at_once.of(nodeset.size)
    active = {name: row for name, row in rows.items() if row.leg is not Leg.WAITING}
    out, begun = nodes_out(nodeset, situation) | active.keys(), dict[str, Replacement]()
    # A roll that set the brake off would page somebody.
    draining = sum(row.leg is Leg.DRAINING for row in situation.memory.replacements.values())
    room = min(budget - len(active), brake.room(Risk.DELETE, situation) - draining)
    ready = (n for n in rows if n not in active and room > 0 and may_begin(n, rows[n], situation))
    for name in sorted(ready, key=turn):
        row, others = rows[name], (*active.values(), *begun.values())
        goes_alone = row.cure is Cure.REPLACE and not roll.proven
        if len(begun) >= room or (name not in out and len(out) >= budget):
            continue
        if not (goes_alone and any(each.cure is Cure.REPLACE for each in others)):
            out.add(name)
            begun[name] = row._replace(
                leg=Leg.DRAINING,
                since=situation.now,
                slurmd=situation.nodes[name].slurmd_started,
                first=goes_alone and len(rows) > 1,
            )
    return begun


def findings(situation: Situation) -> Iterator[Finding]:
    for name, roll in situation.memory.rolls.items():
        if roll.stopped:
            text = f"replacing has stopped in nodeset {name}, after {roll.stopped}"
            yield Finding(About.ROLL, text, (roll.node,), name)
