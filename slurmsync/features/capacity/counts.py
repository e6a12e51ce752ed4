"""Adds up how the boots of each nodeset have ended: lately, and in a row."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from slurmsync.features.capacity.state import WINDOW, Streak, Tally
from slurmsync.model.boot import BootEnd, BootFailure
from slurmsync.model.cluster import Nodeset
from slurmsync.model.counters import sample
from slurmsync.model.fleet import Fleet
from slurmsync.model.node import Flag, Node
from slurmsync.model.timers import Past


def tally(known: Sequence[Tally], ends: Sequence[BootEnd], now: Past) -> tuple[Tally, ...]:
    """How the recent boots of one nodeset ended."""
    rows = tuple(row for row in known if row.at > now - WINDOW)
    if not ends:
        return rows
    failed, worst = sum(bool(end.failure) for end in ends), gravest(ends)
    return (*rows, Tally(now, len(ends) - failed, failed, worst.failure, worst.words))


def gravest(ends: Sequence[BootEnd]) -> BootEnd:
    """The one to tell of: a failure if there is any, and first one that a person must mend."""
    return max(ends, key=lambda end: (end.failure.is_a_mistake, end.failure, end.words))


def follow_streak(
    streak: Streak | None, ends: Sequence[BootEnd], nodeset: Nodeset, fleet: Fleet
) -> Streak | None:
    """The failures since a VM of the nodeset last worked, however long ago that was."""
    failures = [end for end in ends if end.failure]
    if failures:
        worst = gravest(failures)
        streak = streak or Streak(fleet.now, fleet.now, 0, worst.failure)
        streak = streak._replace(cause=worst.failure, words=worst.words)
    if streak is None:
        return None
    if _is_broken(streak, ends, nodeset, fleet):
        # Nothing shows which came first, so one of these failures may have come last.
        return streak._replace(first=fleet.now, last=fleet.now, failed=1) if failures else None
    if not failures:
        return streak
    return streak._replace(last=fleet.now, failed=streak.failed + len(failures))


def _is_broken(streak: Streak, ends: Sequence[BootEnd], nodeset: Nodeset, fleet: Fleet) -> bool:
    if streak.cause is BootFailure.JOB_FAULT:
        nodes = (node for _, node in _nodes_of(nodeset, fleet))
        if any(map(_has_just_ended_its_job, nodes)):
            return True
    return has_worked(nodeset, streak.cause, streak.last, ends, fleet)


def _has_just_ended_its_job(node: Node) -> bool:
    return node.has(Flag.POWERING_DOWN) and bool(node.slurmd_started) and not node.reason.text


def has_worked(
    nodeset: Nodeset, cause: BootFailure, since: float, ends: Sequence[BootEnd], fleet: Fleet
) -> bool:
    """Whether a VM has got past `cause` after that time, even if no pass saw it boot.

    A prolog or an epilog fails only with a job, so there the node must have powered down again.
    """
    needs_a_job = cause is BootFailure.JOB_FAULT and nodeset.exclusive
    if not needs_a_job and any(not end.failure for end in ends):
        return True
    failed = {end.name for end in ends if end.failure}
    for name, node in _nodes_of(nodeset, fleet):
        if node.booted > since and name not in failed:
            is_in_service = node.is_up and not node.was_rejected
            if node.is_off or (is_in_service and not needs_a_job):
                return True
    return False


def _nodes_of(nodeset: Nodeset, fleet: Fleet) -> Iterator[tuple[str, Node]]:
    names = fleet.cluster.node_names(nodeset)
    return ((name, fleet.nodes[name]) for name in names if name in fleet.nodes)


def count_failures(ends: Mapping[str, Sequence[BootEnd]]) -> list[tuple[str, float]]:
    failures = Counter(
        sample("failed_boots_total", nodeset=nodeset, cause=end.failure.value)
        for nodeset, alike in ends.items()
        for end in alike
        if end.failure
    )
    return list(failures.items())
