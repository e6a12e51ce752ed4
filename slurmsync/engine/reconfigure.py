"""Takes the steps of a reconfigure. What is at stake is drained before the last look at the jobs.

Slurm has no conditional restart, so a drain is all that keeps a job from slipping in after it.
"""

from slurmsync.engine.nodes.read import read_slurm_alone
from slurmsync.engine.nodes.rulebook import judge_all
from slurmsync.engine.session import Session
from slurmsync.features.nodes.steps import steps_for
from slurmsync.features.reconfigure import old_vms, stakes
from slurmsync.features.reconfigure import rules as reconfigure
from slurmsync.features.reconfigure.read_stakes import Plan
from slurmsync.model.decision import Decision
from slurmsync.model.finding import FindingKind
from slurmsync.model.hostlists import abridge
from slurmsync.model.layout import Stakes
from slurmsync.model.memory import Memory
from slurmsync.model.orders import IN_PART, Change
from slurmsync.model.situation import Situation
from slurmsync.model.step import Action


def drain_and_carry_out(session: Session, before: Memory, plan: Plan) -> None:
    decision, at_stake = plan
    change = decision.steps[0].order
    assert isinstance(change, Change)
    session.act(before, decision._replace(steps=[]))
    _drain(session, change.hash, at_stake)
    obstacle = "" if session.dry_run else _last_look(session, at_stake)
    if obstacle:
        session.readers.notice(FindingKind.CONFIG_WAITS, f"the new config waits, since {obstacle}")
        return
    session.act(session.memory, Decision(session.memory, decision.steps))
    if session.dry_run and not change.hash.endswith(IN_PART):  # Nothing would be left waiting.
        session.state.store.memory = session.memory._replace(leaving={})


def _drain(session: Session, digest: str, at_stake: Stakes) -> None:
    readers, store = session.readers, session.state.store
    seen = read_slurm_alone(readers, session.observe())
    if not Situation(seen, session.memory).leaving >= at_stake.nodes:
        store.memory = reconfigure.waiting_for(digest, at_stake, "", session.memory, readers.now())
    situation = Situation(seen, session.memory).narrowed(at_stake.nodes)
    steps = steps_for(judge_all(situation), situation)
    drains = [step for step in steps if step.action is Action.DRAIN]
    session.act(session.memory, Decision(session.memory, drains), seen)


def _last_look(session: Session, at_stake: Stakes) -> str:
    """Why the change must wait after all, if it must."""
    readers = session.readers
    situation = Situation(read_slurm_alone(readers, session.observe()), session.memory)
    session.state.store.memory = old_vms.note(at_stake.resized, situation)
    session.save()
    if in_the_way := stakes.in_the_way(at_stake, readers.slurm.live_jobs()):
        return str(in_the_way)
    undrained = stakes.open_to_jobs(at_stake, situation)
    return f"{abridge(undrained, 200)} is not drained yet" if undrained else ""
