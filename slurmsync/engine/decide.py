"""The one decision. A pass, a dry run, `status`, `explain` and `replay` all come through here."""

from collections.abc import Callable

from slurmsync.engine.nodes import plan as nodes
from slurmsync.features.checks import rules as checks
from slurmsync.features.delete_queue import rules as deletes
from slurmsync.features.flex_start import rules as groups
from slurmsync.features.holds import rules as holds
from slurmsync.features.jobs import rules as jobs
from slurmsync.features.maintenance import rules as maintenance
from slurmsync.features.placement import rules as placement
from slurmsync.features.topology import rules as topology
from slurmsync.gate import brake, clocks, guards, quotas
from slurmsync.model.decision import Decision
from slurmsync.model.memory import Duty, Memory
from slurmsync.model.observation import Observation
from slurmsync.model.situation import Situation

PLANS: dict[Duty, Callable[[Situation], Decision]] = {
    Duty.NODES: nodes.plan,
    Duty.JOBS: jobs.plan,
    Duty.HOLDS: holds.plan,
    Duty.PLACEMENT: placement.plan,
    Duty.MAINTENANCE: maintenance.plan,
    Duty.CHECKS: checks.plan,
    Duty.DELETES: deletes.plan,
    Duty.GROUPS: groups.plan,
    Duty.TOPOLOGY: topology.plan,
}


def decide(observation: Observation, memory: Memory) -> Decision:
    decision = Decision(memory)
    for duty in observation.duties:
        decision = decision.then(decide_for(duty, observation, decision))
    return decision


def decide_for(duty: Duty, observation: Observation, so_far: Decision) -> Decision:
    """One duty's part. A pass acts on each part before it reads for the next."""
    memory = clocks.steady(so_far.memory, observation.now, observation.skew)
    situation = Situation(observation, memory, so_far.steps)
    part = PLANS[duty](situation)
    steps = guards.hands_off(part.steps, situation.holds, situation.pause)
    if duty is Duty.NODES:  # Only a verdict carries a risk.
        part = part._replace(steps=[]).then(brake.apply(steps, situation.knowing(part.memory)))
        steps = list(part.steps)
    return part._replace(steps=quotas.ration(steps, situation.knowing(part.memory)))
