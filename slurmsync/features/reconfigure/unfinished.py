"""Plans the rest of a change that was interrupted, or its roll-back. Neither may end a job."""

from pathlib import Path

from slurmsync.errors import Failure
from slurmsync.features.reconfigure import rules as reconfigure
from slurmsync.features.reconfigure import stakes
from slurmsync.features.reconfigure.read_stakes import layouts_of, of_the_controller
from slurmsync.features.reconfigure.state import ReconfigureState
from slurmsync.features.reconfigure.waiting import Plan
from slurmsync.model.decision import Decision
from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.orders import CONTROLLER, Change
from slurmsync.reading.readers import Readers

_PINGS = 3


def plan_unfinished(readers: Readers, change: Change, state: ReconfigureState) -> Plan:
    links, now = change.new_templates, readers.googles_now()
    state = reconfigure.with_new_templates(state, links, readers.cluster, now)
    plan = _plan(readers, change, state)
    return plan._replace(decision=plan.decision._replace(states=[state]))


def _plan(readers: Readers, change: Change, state: ReconfigureState) -> Plan:
    def taking(change: Change) -> Plan:
        return Plan(Decision(reconfigure.steps_of(change)))

    if change.daemon != CONTROLLER:
        return taking(reconfigure.carried_on(change, "", ""))
    if readers.slurm.answers(tries=_PINGS):
        if change.slow_after and not _has_missed_its_restart(readers, change):
            return taking(reconfigure.once_it_is_back(change))
        change = change._replace(slow_after="")
        if change.hash:
            return _beside_jobs(readers, change, state)
        return taking(reconfigure.carried_on(change, "", ""))
    if readers.slurm.has_a_process():
        return Plan(
            Decision(findings=[Finding(FindingKind.NEW_CONFIG, reconfigure.STILL_STARTING)])
        )
    if not change.hash:  # A topology. No reload reaches a dead controller.
        change = change._replace(reload_only=False, slow_after="")
        return taking(reconfigure.carried_on(change, "", ""))
    old, new = layouts_of(change, Path(readers.cluster.output_dir))
    forward, back = stakes.between(old, new), stakes.between(new, old)
    return taking(reconfigure.without_an_answer(change, forward, back))


def _has_missed_its_restart(readers: Readers, change: Change) -> bool:
    """A `systemctl restart` that hung or failed may never have reached it. Its nodes show that."""
    if change.slow_after != "restart" or not change.hash or change.failure or change.standby:
        return False
    old, new = layouts_of(change, Path(readers.cluster.output_dir))
    listed = {node.name for node in readers.slurm.nodes().nodes.values()}
    is_missing_nodes = bool(new.nodes.keys() - old.nodes.keys() - listed)
    return is_missing_nodes or bool(of_the_controller(readers, new, old).nodes)


def _beside_jobs(readers: Readers, change: Change, state: ReconfigureState) -> Plan:
    old, new = layouts_of(change, Path(readers.cluster.output_dir))
    try:
        forward, back = of_the_controller(readers, new, old), of_the_controller(readers, old, new)
        jobs = readers.slurm.live_jobs()
    except Failure as failure:
        raise Failure(f"it waits until Slurm says where jobs run: {failure}") from None
    harm_forward = stakes.in_the_way(forward, jobs)
    # A standby runs no job, and is better alive on the old files than dead on the new.
    harm_back = None if change.standby else stakes.in_the_way(back, jobs)
    if harm_back and (waiting := reconfigure.backs_off(change.hash, state, readers.now())):
        return Plan(waiting)
    change = reconfigure.carried_on(change, str(harm_forward or ""), str(harm_back or ""))
    decision = Decision(reconfigure.steps_of(change))
    if change.standby or not change.daemon:
        return Plan(decision)
    return Plan(decision, back if change.failure else forward)
