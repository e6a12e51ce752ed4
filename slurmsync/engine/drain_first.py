"""Takes the steps of a reconfigure. What is at stake is drained before the last look at the jobs.

Slurm has no conditional restart, so a drain is all that keeps a job from slipping in after it.
"""

from slurmsync.engine.knowledge import Knowledge
from slurmsync.engine.nodes.rulebook import drains_for
from slurmsync.engine.session import Session
from slurmsync.features.reconfigure import rules as reconfigure
from slurmsync.features.reconfigure import stakes
from slurmsync.features.reconfigure.old_vms import note_old_vms
from slurmsync.features.reconfigure.state import ReconfigureState
from slurmsync.features.reconfigure.waiting import Plan
from slurmsync.model.action import Action
from slurmsync.model.decision import Decision
from slurmsync.model.finding import FindingKind
from slurmsync.model.hostlists import abridge
from slurmsync.model.layout import Stakes
from slurmsync.model.orders import IN_PART, Change
from slurmsync.reading.both_sides import read_slurm_alone


def drain_and_carry_out(session: Session, plan: Plan) -> None:
    decision, at_stake = plan
    change = decision.steps[0].order
    assert isinstance(change, Change)
    session.act(decision._replace(steps=[]))
    _drain(session, change.hash, at_stake)
    obstacle = "" if session.dry_run else _last_look(session, at_stake)
    if obstacle:
        session.readers.notice(
            FindingKind.CONFIG_WAITS,
            f"The new cluster config is not applied yet, because {obstacle}",
        )
        return
    session.act(Decision(decision.steps))
    if session.dry_run and not change.hash.endswith(IN_PART):  # Nothing would be left waiting.
        session.state.store.update(session.memory.of(ReconfigureState)._replace(leaving={}))


def _drain(session: Session, digest: str, at_stake: Stakes) -> None:
    known = _look_at_slurm(session)
    state = known.state(ReconfigureState)
    if not at_stake.nodes <= state.dropped | state.resizing:
        state = reconfigure.waiting_for(digest, at_stake, "", state, session.readers.now())
    steps = drains_for(at_stake.nodes, known.remembering(state))
    drains = [step for step in steps if step.action is Action.DRAIN]
    session.act(Decision(drains, states=[state]), known)


def _last_look(session: Session, at_stake: Stakes) -> str:
    """Why the change must wait after all, if it must."""
    known = _look_at_slurm(session)
    fleet = known.fleet()
    session.state.store.update(note_old_vms(known.state(ReconfigureState), at_stake.resized, fleet))
    session.save()
    if in_the_way := stakes.in_the_way(at_stake, session.readers.slurm.live_jobs()):
        return str(in_the_way)
    undrained = stakes.open_to_jobs(at_stake, fleet)
    return f"{abridge(undrained, 200)} is not drained yet" if undrained else ""


def _look_at_slurm(session: Session) -> Knowledge:
    known = session.knowledge()
    return known._replace(seen=read_slurm_alone(session.readers, known.seen))
