"""The steps that lift all that is ours from Slurm. The original never would."""

from collections.abc import Iterable, Iterator, Mapping

from slurmsync.features.checks.chain import is_link
from slurmsync.features.jobs.first_claim import unclaim
from slurmsync.model import pins
from slurmsync.model.action import Action, Topic
from slurmsync.model.decision import Decision
from slurmsync.model.finding import THE_NODE, Finding, FindingKind
from slurmsync.model.fleet import Fleet
from slurmsync.model.grouping import group
from slurmsync.model.job import ENDED, JobDetails, OwnJob, Reservation
from slurmsync.model.node import Node
from slurmsync.model.orders import CHECKS, MAINTENANCE, Cancel, Order, Reserve
from slurmsync.model.reason import Why
from slurmsync.model.step import Step


def plan(fleet: Fleet, reservations: Mapping[str, Reservation], jobs: Iterable[OwnJob]) -> Decision:
    def step(action: Action, name: str, order: Order = None) -> Step:
        why = "the original takes over"
        return Step(action, name, Topic.HAND_BACK, why, fleet.nodes.get(name), order=order)

    nodes = fleet.nodes
    steps = [step(Action.UNDRAIN, name) for name in nodes if _is_to_be_lifted(nodes[name])]
    steps += (step(Action.CANCEL, name, order) for name, order in _checks_to_cancel(jobs))
    steps += (
        step(Action.UNRESERVE, each.nodes, Reserve(key))
        for key, each in reservations.items()
        if _is_ours(key, each) and each.nodes in nodes
    )
    steps += (step(Action.PLACE, name) for name in nodes if pins.is_ours(nodes[name].topology))
    return Decision(steps, list(_left_for_people(nodes)))


def end_claims(claimed: Iterable[str], jobs: Iterable[JobDetails]) -> Decision:
    by_id, why = {job.id: job for job in jobs}, "the original takes over"
    return Decision([unclaim(name, by_id.get(name), why, Topic.HAND_BACK) for name in claimed])


def _checks_to_cancel(jobs: Iterable[OwnJob]) -> Iterator[tuple[str, Cancel]]:
    checks = (job for job in jobs if job.state not in ENDED and is_link(job))
    for name, chain in group(checks, lambda job: job.node).items():
        # The newest first, or it would take a cancelled check for a failed one.
        yield name, Cancel(tuple(sorted((job.id for job in chain), key=int, reverse=True)))


def _is_to_be_lifted(node: Node) -> bool:
    """No job should be sent to a host whose fault Google has announced."""
    return node.is_drained_by_us and node.reason.why is not Why.FAULT_NOTICE


def _is_ours(key: str, reservation: Reservation) -> bool:
    node = reservation.nodes
    return key in (node + CHECKS, node + MAINTENANCE) and reservation.is_like_ours_on(node)


def _left_for_people(nodes: Mapping[str, Node]) -> Iterator[Finding]:
    faulty = tuple(
        name
        for name, node in nodes.items()
        if node.is_drained and node.reason.is_ours and not _is_to_be_lifted(node)
    )
    if faulty:
        text = (
            f"{THE_NODE} stays drained for a fault. When that is fixed, run "
            "`scontrol update nodename=NODE state=resume`"
        )
        cause = "stays drained for a fault, until you resume it"
        yield Finding(FindingKind.DRAINED, text, faulty, cause=cause)
