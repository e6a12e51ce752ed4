"""Follows boots, and counts how they end."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from slurmsync.features.capacity.state import Boot, Tally
from slurmsync.model.boot import BootEnd, BootFailure
from slurmsync.model.counters import sample
from slurmsync.model.fleet import Fleet
from slurmsync.model.grouping import group
from slurmsync.model.machine import Machine, Phase, StopCause
from slurmsync.model.node import Flag, Node
from slurmsync.model.reason import Why
from slurmsync.model.timers import Past
from slurmsync.model.words import printable

_WINDOW = 1800
_WATCHED_WITHIN = 150  # After a longer gap between passes, a boot may be another one.


def follow_boots(
    known: Mapping[str, Boot], fleet: Fleet, cause_of: Callable[[str], StopCause], gap: float
) -> tuple[dict[str, Boot], list[BootEnd]]:
    """The boots to remember, and those that have ended since the last pass."""
    boots, ends = {}, []
    for name in _to_follow(known, fleet):
        node, machine = fleet.nodes[name], fleet.machines.get(name)
        before = known.get(name)
        if failure := _failure_of(node, machine):
            if _is_news(node, before, fleet.now) and cause_of(name) is not StopCause.PREEMPTION:
                ends.append(BootEnd(name, failure, _words_of(node)))
            boots[name] = Boot(node.has(Flag.POWERING_UP), node.reason_time)
        elif node.has(Flag.POWERING_UP):
            boots[name] = _under_way(node, machine, before if gap < _WATCHED_WITHIN else None)
        elif before and before.booting and node.is_up:
            ends.append(BootEnd(name))
    return boots, ends


def _to_follow(known: Iterable[str], fleet: Fleet) -> Iterator[str]:
    def is_unsettled(node: Node, _: Phase | None) -> bool:
        return node.is_down or node.has(Flag.POWERING_UP, Flag.POWERING_DOWN, Flag.INVALID_REG)

    for name in sorted({*fleet.where(is_unsettled), *known}):
        if name in fleet.nodes and fleet.is_managed(name):
            # No boot has failed where the config has outgrown a VM.
            is_outgrown = name in fleet.claims.old_vms and fleet.nodes[name].has(Flag.INVALID_REG)
            if not is_outgrown:
                yield name


def _failure_of(node: Node, machine: Machine | None) -> BootFailure:
    if node.has(Flag.INVALID_REG) and node.is_drained:
        return BootFailure.REJECTED
    if not (node.has(Flag.POWERING_UP) or node.is_off):
        return BootFailure.NONE
    if node.has_timed_out:
        return BootFailure.TIMED_OUT
    return BootFailure(_refusal_of(node, machine))


def _refusal_of(node: Node, machine: Machine | None) -> str:
    if node.has(Flag.POWERING_DOWN) and node.reason.why is Why.REFUSED and not node.reason.then:
        return node.reason.refusal  # Newer resume programs power the node down at once.
    return node.refusal if machine is None or node.reason.refusal else ""


def _is_news(node: Node, before: Boot | None, now: float) -> bool:
    """Whether this failure is recent, and has not been counted."""
    if before and before.failed == node.reason_time:
        return False
    if before and before.booting and before.failed is not None:
        return False  # A refused boot that then times out is still one boot.
    return node.reason_time == 0 or node.reason_time > now - _WINDOW


def _words_of(node: Node) -> str:
    return "" if node.has_timed_out else printable(node.reason.text[:200])


def _under_way(node: Node, machine: Machine | None, before: Boot | None) -> Boot:
    last_slurmd = str(node.slurmd_started)  # With a later one, this is another boot.
    runs = machine is not None and machine.ours and machine.is_running
    has_run = runs or (before is not None and before.ran == last_slurmd)
    return Boot(booting=True, ran=last_slurmd if has_run and not node.is_down else "")


def by_nodeset(ends: Sequence[BootEnd], fleet: Fleet) -> dict[str, list[BootEnd]]:
    groups = group(ends, lambda end: fleet.nodeset_name_of(end.name))
    return {nodeset: alike for nodeset, alike in groups.items() if nodeset}


def tally(
    known: Mapping[str, Sequence[Tally]], ends: Mapping[str, Sequence[BootEnd]], now: Past
) -> dict[str, tuple[Tally, ...]]:
    """How the recent boots of each nodeset ended."""
    tallies = {
        nodeset: tuple(row for row in rows if row.at > now - _WINDOW)
        for nodeset, rows in known.items()
    }
    for nodeset, alike in ends.items():
        failures = [(end.failure, end.words) for end in alike if end.failure]
        cause, words = max(failures, default=(BootFailure.NONE, ""))
        row = Tally(now, len(alike) - len(failures), len(failures), cause, words)
        tallies[nodeset] = (*tallies.get(nodeset, ()), row)
    return {nodeset: rows for nodeset, rows in tallies.items() if rows}


def count_failures(ends: Mapping[str, Sequence[BootEnd]]) -> list[tuple[str, float]]:
    failures = Counter(
        sample("failed_boots_total", nodeset=nodeset, cause=end.failure.value)
        for nodeset, alike in ends.items()
        for end in alike
        if end.failure
    )
    return list(failures.items())
