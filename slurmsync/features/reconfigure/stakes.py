"""Which jobs a change of Slurm's files would end, and whether any could still slip in.

Slurm ends the jobs that run on, or wait for, a node or a partition that goes. It also aborts those
that run on a node whose cores or GPUs change. More memory or threads make it reject the VM.
"""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

from slurmsync.model.fleet import Fleet
from slurmsync.model.hostlists import abridge, expand
from slurmsync.model.job import LiveJob
from slurmsync.model.layout import Layout, Resources, Stakes
from slurmsync.model.node import Flag, Node

_MOST_JOBS_NAMED = 20


class InTheWay(NamedTuple):
    """The jobs that a change would end, and where they are."""

    jobs: tuple[str, ...]
    nodes: frozenset[str]
    partitions: frozenset[str]

    def __str__(self) -> str:
        where = f"on {abridge(self.nodes, 200)}" if self.nodes else ""
        where = where or f"in partition {min(self.partitions)}"
        named, more = self.jobs[:_MOST_JOBS_NAMED], len(self.jobs) - _MOST_JOBS_NAMED
        rest = f" and {more:,} more" if more > 0 else ""
        return f"it would end the jobs {where} (job {', '.join(named)}{rest})"


def between(before: Layout, after: Layout) -> Stakes:
    """Of a controller that runs on `before`."""
    staying = before.nodes.keys() & after.nodes.keys()
    return Stakes(
        dropped=frozenset(before.nodes.keys() - staying),
        resized=frozenset(n for n in staying if before.nodes[n].differs_from(after.nodes[n])),
        partitions=before.partitions - after.partitions,
    )


def unlike(running: Mapping[str, Resources], after: Layout) -> frozenset[str]:
    """The nodes on which the running controller allocates other resources than these files give."""
    shared = running.keys() & after.nodes.keys()
    return frozenset(n for n in shared if running[n].differ_from(after.nodes[n].resources))


def not_in(after: Layout, nodes: Mapping[str, Node]) -> frozenset[str]:
    """The cloud nodes that Slurm has now, whatever files they came from, and these files lack."""
    configured = (
        n for n, node in nodes.items() if node.has(Flag.CLOUD) and not node.has(Flag.DYNAMIC)
    )
    return frozenset(name for name in configured if nodes[name].name not in after.nodes)


def in_the_way(stakes: Stakes, jobs: Iterable[LiveJob]) -> InTheWay | None:
    nodes_at_stake, ids, nodes, partitions = stakes.nodes, [], set[str](), set[str]()
    names_in = cache(expand)  # The tasks of an array share their hostlists.
    for job in jobs:
        its_nodes = nodes_at_stake.intersection(names_in(job.nodes))
        its_nodes |= stakes.dropped.intersection(names_in(job.wants))
        its_partitions = stakes.partitions.intersection(job.partitions)
        if its_nodes or its_partitions:
            ids.append(job.id)
            nodes |= its_nodes
            partitions |= its_partitions
    return InTheWay(tuple(ids), frozenset(nodes), frozenset(partitions)) if ids else None


def open_to_jobs(stakes: Stakes, fleet: Fleet) -> set[str]:
    """The nodes at stake on which a job could start. Those that others make are never drained."""

    def is_open(name: str) -> bool:
        if name in fleet.unclear:
            return True
        node = fleet.nodes.get(name)
        if node is None or not fleet.is_managed(name):
            return False
        return not (node.is_drained or node.is_down_by_person)

    return set(filter(is_open, stakes.nodes))
