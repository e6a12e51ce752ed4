"""The one decision. A pass, a dry run, `status`, `explain` and `replay` all come through here."""

from collections.abc import Sequence

from slurmsync.engine.features import FEATURES, NODES, STATES, module_of, parts_for
from slurmsync.engine.knowledge import Knowledge
from slurmsync.engine.nodes.plan import plan_nodes
from slurmsync.features.jobs.state import JobsState
from slurmsync.gate import clocks
from slurmsync.gate.brake import Brake
from slurmsync.gate.guards import guard
from slurmsync.gate.quotas import ration
from slurmsync.gate.state import BrakeState, Timing
from slurmsync.model.decision import Decision
from slurmsync.model.fleet import Fleet
from slurmsync.model.request import Requests
from slurmsync.model.step import Step


def decide(known: Knowledge) -> tuple[Decision, Knowledge]:
    """For all the duties that have read. Also returns what is known afterwards."""
    decision = Decision()
    for duty in known.seen.duties:
        part, known = decide_for(duty, known, decision.steps)
        decision = decision.then(part)
    return decision, known


def decide_for(duty: str, known: Knowledge, planned: Sequence[Step]) -> tuple[Decision, Knowledge]:
    """One duty's part. A pass acts on each part before it reads for the next."""
    known = _with_steady_timers(known)
    fleet = known.fleet()
    if duty == NODES:
        part, known = plan_nodes(known, fleet, planned)
    else:
        feature = next(each for each in FEATURES if each.duty == duty)
        part = module_of(feature, "rules").plan(
            fleet, *parts_for(feature.plans_with, known, planned)
        )
        known = known.after(part)
    return _through_the_gate(duty, part, known, fleet.with_claims(known.claims()))


def _with_steady_timers(known: Knowledge) -> Knowledge:
    now, before = known.seen.now, known.state(Timing)
    timing, shift = clocks.tick(before, now, known.seen.skew)
    known = known.remembering(timing)
    if before.clocks and not shift:
        return known
    return known.remembering(
        *(clocks.with_timers_moved(known.state(k), shift, now) for k in STATES)
    )


def _through_the_gate(
    duty: str, part: Decision, known: Knowledge, fleet: Fleet
) -> tuple[Decision, Knowledge]:
    """The guards, the pause and holds, the brake, and the quotas. The executor does the rest."""

    def urgent() -> set[str]:
        return fleet.static | known.state(JobsState).nodes_that_jobs_wait_for()

    brake = Brake(known.state(BrakeState), fleet, "" if duty == NODES else duty)
    part = part._replace(steps=[], states=[], counts=[]).then(brake.apply(guard(part.steps, fleet)))
    known = known.after(part)
    return part._replace(steps=ration(part.steps, known.state(Requests), urgent)), known
