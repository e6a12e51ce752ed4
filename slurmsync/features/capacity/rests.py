"""Breaks loops: counts how boots end, and rests a nodeset that keeps failing."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from slurmsync.features.nodes import stops as causes
from slurmsync.model.cluster import Nodeset
from slurmsync.model.error import ErrorKind
from slurmsync.model.machine import Machine, Phase, StopCause
from slurmsync.model.memory import Boot, Rest, Tally, added
from slurmsync.model.node import Flag, Node
from slurmsync.model.reason import Why, parse_reason
from slurmsync.model.settings import NodeSettings
from slurmsync.model.situation import Situation
from slurmsync.model.step import group
from slurmsync.model.words import printable

_SCARCITY = (ErrorKind.STOCKOUT.value, ErrorKind.QUOTA.value)
_WINDOW = 1800
_LONGEST_REST = 1800
_PROBE_PATIENCE = 600  # No job may want the one open node, as when all of them need two.
_GRUDGE = 7200  # A nodeset that fails again this soon rests for longer.


class Ending(NamedTuple):
    """How one boot, or one restart in place, ended."""

    name: str
    failure: str = ""
    words: str = ""


def follow_boots(situation: Situation) -> tuple[dict[str, Boot], list[Ending]]:
    """The boots to remember, and those that have ended since the last pass."""
    boots, endings, known = {}, [], situation.memory.boots
    unsettled = situation.where(
        lambda node, _: (
            node.is_down or node.has(Flag.POWERING_UP, Flag.POWERING_DOWN, Flag.INVALID_REG)
        )
    )
    for name in sorted({*unsettled, *known}):
        (node, machine), boot = situation.pair(name), known.get(name)
        if node is None or not situation.is_managed(name):
            continue
        if name in situation.memory.old_vms and node.has(Flag.INVALID_REG):
            continue  # No boot has failed: the config has outgrown this VM.
        booting = node.has(Flag.POWERING_UP)
        if failure := _failure_of(node, machine):
            # A refused boot that then times out is still one boot.
            same = boot and (
                boot.failed == node.reason_time or (boot.booting and boot.failed is not None)
            )
            recent = node.reason_time == 0 or node.reason_time > situation.now - _WINDOW
            if recent and not same and causes.cause_of(name, situation) is not StopCause.PREEMPTION:
                words = "" if node.has_timed_out else printable(node.reason.text[:200])
                endings.append(Ending(name, failure, words))
            boots[name] = Boot(booting, node.reason_time)
        elif booting:
            # After a long gap, or with a later slurmd, this may be another boot.
            joined, watched = str(node.slurmd_started), situation.memory.clocks["last"].gap < 150
            runs = machine and machine.ours and machine.phase is Phase.RUNNING
            ran = not node.is_down and (runs or (watched and boot and boot.ran == joined))
            boots[name] = Boot(booting, ran=joined if ran else "")
        elif boot and boot.booting and node.is_up:
            endings.append(Ending(name))
    return boots, endings


def _failure_of(node: Node, machine: Machine | None) -> str:
    if node.has(Flag.INVALID_REG) and node.is_drained:
        return "VMs that Slurm rejects"
    if not (node.has(Flag.POWERING_UP) or node.is_off):
        return ""
    if node.has_timed_out:
        return "boots that timed out"
    if node.has(Flag.POWERING_DOWN) and node.reason.why is Why.REFUSED and not node.reason.then:
        return node.reason.refusal  # Newer resume programs power the node down at once.
    return node.refusal if machine is None or node.reason.refusal else ""


def tally(endings: Sequence[Ending], situation: Situation) -> dict[str, tuple[Tally, ...]]:
    """Recent endings by nodeset. A nodeset with no failures is not worth remembering."""
    start = situation.now - _WINDOW
    tallies = {
        name: tuple(row for row in rows if row.at > start)
        for name, rows in situation.memory.tallies.items()
    }
    for name, alike in _by_nodeset(endings, situation).items():
        failures = [ending[1:] for ending in alike if ending.failure]
        worst = max(failures, default=("", ""))
        row = Tally(situation.now, len(alike) - len(failures), len(failures), *worst)
        tallies[name] = (*tallies.get(name, ()), row)
    return {name: rows for name, rows in tallies.items() if rows}


def with_failures(
    totals: Mapping[str, float], endings: Sequence[Ending], situation: Situation
) -> Mapping[str, float]:
    for name, alike in _by_nodeset(endings, situation).items():
        for cause, number in Counter(each.failure for each in alike if each.failure).items():
            totals = added(totals, "failed_boots_total", number, nodeset=name, cause=cause)
    return totals


def resumed_by_people(situation: Situation) -> dict[str, Rest]:
    """The rests, with the nodes whose drain has gone though no power-down has cleared it."""
    rests = dict(situation.memory.rests)
    for name, reason in situation.memory.drained.items():
        node, nodeset = situation.nodes.get(name), situation.nodeset_of(name)
        if not (node and nodeset and nodeset.name in rests) or node.is_drained or node.is_down:
            continue
        if parse_reason(reason).why is Why.RESTING and not node.has(Flag.POWERING_DOWN):
            rest = rests[nodeset.name]
            rests[nodeset.name] = rest._replace(opened=(*rest.opened, name))
    return rests


def lacks_capacity(name: str, situation: Situation) -> bool:
    """Whether this node's nodeset has lately been refused VMs, which is a finding of its own."""
    nodeset, memory = situation.nodeset_of(name), situation.memory
    if nodeset is None:
        return False
    lately = [*memory.tallies.get(nodeset.name, ()), memory.rests.get(nodeset.name)]
    return any(row and row.cause in _SCARCITY for row in lately)


def next_rests(
    endings: Sequence[Ending], tallies: Mapping[str, Sequence[Tally]], situation: Situation
) -> dict[str, Rest]:
    by_nodeset, rests = _by_nodeset(endings, situation), {}
    for name, nodeset in situation.cluster.nodesets.items():
        rest = _next(nodeset, by_nodeset.get(name, []), tallies.get(name, ()), situation)
        if rest and (rest.reopened is None or situation.now < rest.reopened + _GRUDGE):
            rests[name] = rest
    return rests


def rest_ends(rest: Rest, settings: NodeSettings) -> float:
    first = settings.rest_for
    return rest.since + min(first * (1 << min(rest.rounds - 1, 10)), max(first, _LONGEST_REST))


def _next(
    nodeset: Nodeset, endings: Sequence[Ending], tallies: Sequence[Tally], situation: Situation
) -> Rest | None:
    rest, now = situation.memory.rests.get(nodeset.name), situation.now
    rounds, settings = rest.rounds if rest else 0, situation.settings.of(nodeset.name)
    if rest is None or rest.reopened is not None:
        recent = [row for row in tallies if rest is None or row.at > (rest.reopened or 0)]
        failed, worked = sum(row.failed for row in recent), sum(row.worked for row in recent)
        # A few bad boots among thousands are no loop. One for one is: a quota with room for half.
        looping = 0 < settings.rest_after <= failed and 2 * failed >= worked
        if looping and any(ending.failure for ending in endings):
            last = [row for row in recent if row.failed][-1]
            return Rest(now, rounds + 1, last.cause, words=last.words)
        return rest
    if not settings.rest_after:
        return rest._replace(reopened=now, probe="")
    if tried := [ending for ending in endings if ending.name in rest.opened]:
        failed_again = {ending.name for ending in tried if ending.failure}
        rest = rest._replace(opened=tuple(n for n in rest.opened if n not in failed_again))
        if not failed_again:
            return rest._replace(reopened=now, probe="")
    if rest.probing is None:
        if now < rest_ends(rest, settings):
            return rest
        return rest._replace(probe=_choose_probe(nodeset, situation), probing=now)
    if failures := [ending for ending in endings if ending.failure]:
        return Rest(now, rounds + 1, failures[0].failure, words=failures[0].words)
    probe = situation.nodes.get(rest.probe)
    unused = now >= rest.probing + _PROBE_PATIENCE and not (probe and probe.is_booting)
    if endings or unused or probe is None or probe.is_up:
        return rest._replace(reopened=now, probe="")
    return rest


def _choose_probe(nodeset: Nodeset, situation: Situation) -> str:
    """The first node that is off, which is a static one if there is any."""
    for name in situation.cluster.node_names(nodeset):
        node = situation.nodes.get(name)
        if (
            node
            and node.is_off
            and not (situation.drained_by_person(node) or situation.hold_on(name))
        ):
            return name
    return ""


def _by_nodeset(endings: Sequence[Ending], situation: Situation) -> dict[str, list[Ending]]:
    def nodeset(ending: Ending) -> str:
        found = situation.nodeset_of(ending.name)
        return found.name if found else ""

    return {name: alike for name, alike in group(endings, nodeset).items() if name}
