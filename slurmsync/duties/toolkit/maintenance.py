"""Follows the cloud's maintenance notices with reservations and jobs."""

from slurmsync.core import checks, maintenance
from slurmsync.core.maintenance import SUFFIX
from slurmsync.core.situation import Situation
from slurmsync.core.steps import Action, Step
from slurmsync.duties.context import Context
from slurmsync.duties.toolkit.checks import owe_checks
from slurmsync.duties.toolkit.one_by_one import take_each
from slurmsync.slurm import reservations

_MINUTES = 180


def follow_maintenance(context: Context, situation: Situation) -> None:
    slurm, memory, nodesets = context.slurm, context.memory, context.cluster.nodesets.values()
    wanted = {
        "reservations": any(each.reserves_maintenance for each in nodesets),
        "maintenance jobs": any(each.takes_maintenance_early for each in nodesets),
    }
    # With the keys switched off, what they made is still cleared away once.
    used, jobs, steps = memory.in_use, {}, []
    if wanted["reservations"] or "reservations" in used:
        steps += maintenance.plan_reservations(reservations.list_reservations(slurm), situation)
    if wanted["maintenance jobs"] or "maintenance jobs" in used:
        jobs = maintenance.jobs_by_node(reservations.list_own_jobs(slurm))
        steps += maintenance.plan_jobs(jobs, situation)
    # A maintenance job may end long before the maintenance, so users are kept off from its start.
    script = context.scripts_dir / "perform_maintenance.sh"
    submitting = [
        s.name for s in steps if s.action is Action.SUBMIT and not s.waiting and script.exists()
    ]
    unchecked = owe_checks(context, situation, [*maintenance.under_way(situation), *submitting])
    known, memory.maintenance = memory.maintenance, maintenance.track(jobs, situation)
    memory.maintenance |= {name: known[name] for name in unchecked if name in known}

    def take(step: Step) -> bool:
        name, nodeset = step.name, context.cluster.locate(step.name).nodeset
        if step.action is Action.RESERVE:
            start = step.machine.maintenance if step.machine else None
            future = start if start and start > context.now() + 1 else None
            reservations.reserve(slurm, name, name + SUFFIX, future, str(_MINUTES))
        elif step.action is Action.UNRESERVE:
            reservations.unreserve(slurm, name + SUFFIX)
        elif step.action is Action.SUBMIT:
            if name in unchecked:
                return False
            # With no limit, it would never fit in before the reservation for the same window.
            words = [f"--time={_MINUTES}", "--time-min=10"]
            if checks.apply_to(name, situation):
                words.append(f"--reservation={name}{checks.SUFFIX}")
            partition = nodeset.partition if nodeset else ""
            reservations.submit(slurm, name, name + SUFFIX, partition, [*words, str(script)])
            memory.maintenance[name] = memory.maintenance[name]._replace(submitted=True)
        else:
            slurm.run("scancel", "--state=PENDING", jobs[name].id)
        return True

    take_each(context, steps, take)
    clean = not (steps or situation.snapshot.unreachable)
    memory.in_use = {key: True for key in wanted if wanted[key] or (key in used and not clean)}
