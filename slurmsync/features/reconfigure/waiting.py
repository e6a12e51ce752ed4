"""Whether a new config goes ahead whole, in part, or not yet."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from slurmsync.features.reconfigure import rules as reconfigure
from slurmsync.features.reconfigure import stakes
from slurmsync.features.reconfigure.state import ReconfigureState
from slurmsync.model.cluster import Cluster
from slurmsync.model.decision import Decision
from slurmsync.model.finding import Finding
from slurmsync.model.hostlists import abridge
from slurmsync.model.job import LiveJob
from slurmsync.model.layout import Stakes
from slurmsync.model.node import Node
from slurmsync.model.orders import CONTROLLER, Change


class Plan(NamedTuple):
    decision: Decision
    at_stake: Stakes = Stakes()  # Its steps may go only once these are drained and have no job.


class Obstacles(NamedTuple):
    """What stands in the way of one change."""

    at_stake: Stakes = Stakes()
    why: str = ""  # Empty if nothing does.
    busy: frozenset[str] = frozenset()  # The nodes that it waits for.
    jobs: tuple[LiveJob, ...] = ()


def obstacles_to(
    at_stake: Stakes, nodes: Mapping[str, Node], jobs: tuple[LiveJob, ...]
) -> Obstacles:
    rebooting = frozenset(n for n in at_stake.nodes if n in nodes and nodes[n].is_rebooting)
    if in_the_way := stakes.in_the_way(at_stake, jobs):
        return Obstacles(at_stake, str(in_the_way), rebooting | in_the_way.nodes, jobs)
    # A drain would be cleared as a rebooting node comes back.
    why = f"{abridge(rebooting, 200)} is rebooting" if rebooting else ""
    return Obstacles(at_stake, why, rebooting, jobs)


def obstacles_on_a_standby(
    at_stake: Stakes, nodes: Mapping[str, Node], jobs: tuple[LiveJob, ...], behind: frozenset[str]
) -> Obstacles:
    """It must have the sizes that the jobs have, or it would abort them as it takes over.

    `behind` has the nodes that still have their old size on the controller in charge.
    """
    found = obstacles_to(at_stake._replace(resized=at_stake.resized & behind), nodes, jobs)
    if found.at_stake.resized and not found.why:
        found = found._replace(why="the controller in charge still has the old sizes")
    return found._replace(busy=found.busy | behind)


def must_close_partitions(at_stake: Stakes, cluster: Cluster, is_standby: bool) -> bool:
    """A drained node still takes submissions. Only a partition's own state refuses them."""
    return not (is_standby or at_stake.partitions.isdisjoint(cluster.partitions))


def for_a_standby(change: Change, is_running: bool) -> Change:
    """One that is stopped stays so: a primary would take control back."""
    return change._replace(daemon=CONTROLLER if is_running else "", standby=True)


def why_it_waits(
    state: ReconfigureState, jobs: Iterable[LiveJob], patience: float, now: float
) -> list[Finding]:
    (leaving,) = state.leaving.values()
    findings = [reconfigure.waiting(leaving)]
    if now >= leaving.since + patience:
        findings += reconfigure.pending_on(leaving, jobs)
    return findings
