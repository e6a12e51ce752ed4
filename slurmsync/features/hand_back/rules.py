"""Lifts all that is ours from Slurm. The original never would."""

from slurmsync.features.checks import chain as check_chain
from slurmsync.features.topology import rules as topology
from slurmsync.model.decision import Decision
from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.job import ENDED
from slurmsync.model.orders import CHECKS, MAINTENANCE, Cancel, Reserve
from slurmsync.model.situation import Situation
from slurmsync.model.step import Action, Step, Topic, group

_WHY = "the original takes over"


def plan(situation: Situation) -> Decision:
    def step(action: Action, name: str, order: object = None) -> Step:
        return Step(action, name, Topic.HAND_BACK, _WHY, nodes.get(name), order=order)

    nodes, seen = situation.nodes, situation.seen
    steps = [step(Action.UNDRAIN, name) for name in nodes if nodes[name].is_drained_by_us]
    checks = (j for j in seen.check_jobs if j.state not in ENDED and check_chain.is_link(j))
    for name, jobs in group(checks, lambda job: job.node).items():
        # The newest first, or it would take a cancelled check for a failed one.
        ids = sorted((job.id for job in jobs), key=int, reverse=True)
        steps.append(step(Action.CANCEL, name, Cancel(tuple(ids))))
    for key, each in (seen.reservations or {}).items():
        ours = key in (each.nodes + CHECKS, each.nodes + MAINTENANCE) and each.nodes in nodes
        if ours and each.is_like_ours_on(each.nodes):
            steps.append(step(Action.UNRESERVE, each.nodes, Reserve(key)))
    steps += (step(Action.PLACE, name) for name in nodes if topology.is_pinned(nodes[name]))

    faulty = tuple(
        name
        for name, node in nodes.items()
        if node.is_drained and node.reason.is_ours and not node.is_drained_by_us
    )
    findings = (
        [Finding(FindingKind.DRAINED, "stays drained for a fault, until you resume it", faulty)]
        if faulty
        else []
    )
    if situation.memory.leaving:
        findings.append(
            Finding(
                FindingKind.CONFIG_WAITS,
                "a new config waits for jobs; the original will end them for it",
            )
        )
    memory = situation.memory._replace(
        rests={}, leaving={}, old_vms={}, checks={}, replacements={}, rolls={}
    )
    return Decision(memory, steps, findings)
