"""Asks Slurm what its list of nodes does not show. Each question is put only if a node needs it."""

from collections.abc import Callable
from functools import cache
from typing import TypeVar

from slurmsync.errors import Failure
from slurmsync.features.health.state import MOST_JOBS, HealthReading, HealthState, Trouble
from slurmsync.model.finding import FindingKind
from slurmsync.model.fleet import Fleet
from slurmsync.model.grouping import group
from slurmsync.model.hostlists import expand
from slurmsync.model.job import JobDetails, PartitionState
from slurmsync.model.node import Flag, Node
from slurmsync.model.reason import OURS, Why
from slurmsync.model.settings import Cure
from slurmsync.reading.readers import Readers
from slurmsync.slurm.commands import Slurm

# Of a pending job that more nodes would help.
_WAITS_FOR_NODES = (
    "None",
    "Resources",
    "Priority",
    "ReqNodeNotAvail",
    "Nodes required",
    "Partition",
)
_T = TypeVar("_T")


def read_health(readers: Readers, state: HealthState, fleet: Fleet) -> HealthReading:
    def ask(what: str, question: Callable[[], _T], otherwise: _T) -> _T:
        try:
            return question()
        except Failure as failure:
            readers.error(FindingKind.SLURM, f"cannot learn {what}: {failure}")
            return otherwise

    slurm, partitions = readers.slurm, cache(readers.slurm.partitions)
    was_barred = {
        n: w.outage.words for n, w in state.outages.items() if w.trouble is Trouble.BARRED
    }
    closed = ask("which partitions are up", lambda: _closed(partitions, fleet), was_barred)
    long_out = _long_out(state, fleet) | closed.keys() | set(fleet.claims.worked_on or ())
    return HealthReading(
        ask("which jobs are completing", lambda: _turning_over(slurm, state, fleet), frozenset()),
        closed,
        ask("which jobs wait", lambda: _waiting_jobs(slurm, partitions, long_out), {}),
        ask("the RebootProgram", lambda: _has_reboot_program(slurm, fleet), None),
    )


def _turning_over(slurm: Slurm, state: HealthState, fleet: Fleet) -> frozenset[str]:
    """Either an epilog hangs, or every pass has met another short job's."""
    start = fleet.now - fleet.settings.soonest_stuck
    completing = fleet.where(lambda node, _: node.is_up and node.has(Flag.COMPLETING))
    known = state.troubles
    for_long = {name for name in completing if name in known and known[name].since <= start}
    lately, hung = set[str](), set[str]()
    for is_completing, ended, nodes in slurm.ends_of_jobs() if for_long else ():
        if ended > start:
            lately.update(expand(nodes))
        elif is_completing:
            hung.update(expand(nodes))
    return frozenset((lately & for_long) - hung)


def _closed(partitions: Callable[[], list[PartitionState]], fleet: Fleet) -> dict[str, str]:
    """A partition that is draining still starts the jobs that it has."""
    idle = fleet.static.intersection(fleet.where(lambda node, _: node.is_up and not node.has_jobs))
    found = partitions() if idle else []
    closed = {
        name: f"partition {each.name} is {each.state}"
        for each in found
        if each.state in ("DOWN", "INACTIVE")
        for name in idle.intersection(expand(each.nodes))
    }
    others = (each for each in found if closed and each.state not in ("DOWN", "INACTIVE"))
    still_open = {name for each in others for name in expand(each.nodes)}
    return {name: closed[name] for name in sorted(closed.keys() - still_open)}


def _long_out(state: HealthState, fleet: Fleet) -> set[str]:
    start = fleet.now - fleet.settings.soonest_stuck
    overdue = (
        n for n, watch in state.outages.items() if watch.since <= start and not watch.is_excused
    )
    return fleet.static.intersection(overdue)


def _waiting_jobs(
    slurm: Slurm, partitions: Callable[[], list[PartitionState]], names: set[str]
) -> dict[str, tuple[str, ...]]:
    """By node: the jobs that ask for it, or for any node of one of its partitions."""
    jobs = slurm.job_details() if names else []
    pending = filter(_waits_for_nodes, jobs)
    waiting: dict[str, list[str]] = {}
    for (wants, among), alike in group(pending, lambda job: (job.wants, job.partitions)).items():
        lists = [wants] if wants else [p.nodes for p in partitions() if p.name in among.split(",")]
        ids = list(dict.fromkeys(job.id for job in alike))[:MOST_JOBS]
        for name in names.intersection(name for each in lists for name in expand(each)):
            waiting.setdefault(name, []).extend(ids)
    return {name: tuple(sorted(ids, key=int)[:MOST_JOBS]) for name, ids in waiting.items()}


def _waits_for_nodes(job: JobDetails) -> bool:
    """After each failed boot, a job that lost a node is in Slurm's wait after a requeue."""
    is_requeued = job.reason in ("BeginTime", "Reservation") and OURS in job.comment
    return job.state == "PENDING" and (is_requeued or job.reason.startswith(_WAITS_FOR_NODES))


def _has_reboot_program(slurm: Slurm, fleet: Fleet) -> bool | None:
    idle = fleet.where(lambda node, phase: phase and node.is_drained and not node.has_jobs)
    is_needed = any(_may_be_rebooted(fleet.nodes[name], fleet) for name in idle)
    return bool(slurm.config().get("RebootProgram")) if is_needed else None


def _may_be_rebooted(node: Node, fleet: Fleet) -> bool:
    rule = fleet.rule_for(node)
    return rule.action is Cure.REBOOT if rule else node.reason.why is Why.FAILED_CHECK
