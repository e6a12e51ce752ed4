"""The main duty: bring Slurm's nodes and the cloud's machines into agreement."""

from typing import NamedTuple

from slurmsync.core import brake, dyn, hostlists, leaks, recovery
from slurmsync.core.model import NodeStatus
from slurmsync.core.plan import judge_all, plan, suspends
from slurmsync.core.repair import RETIRED
from slurmsync.core.situation import Situation
from slurmsync.core.steps import Action, Outcome, Step
from slurmsync.core.verdict import Verdict
from slurmsync.core.words import duration
from slurmsync.duties.change_machines import change_machines
from slurmsync.duties.consoles import save_consoles
from slurmsync.duties.context import Context
from slurmsync.duties.jobs import jobs_at_risk, record_losses
from slurmsync.duties.observe import observe, with_suspend_exclusions
from slurmsync.duties.remember import remember
from slurmsync.duties.second_look import SecondLook
from slurmsync.duties.update_nodes import update_nodes
from slurmsync.errors import Failure


class Decision(NamedTuple):
    situation: Situation
    verdicts: dict[str, Verdict]  # Only of the names that are not plainly fine.
    steps: list[Step]


def sync_nodes(context: Context) -> None:
    try:
        situation, _, steps = decide(context)
    except Failure as failure:
        context.memory.braked = {}  # No verdict stands while it cannot be checked.
        raise Failure(f"nothing was changed, because {failure}") from None
    taken = []
    if ready := context.report.sift(steps, context.dry_run):
        ready = save_consoles(context, ready)
        jobs = jobs_at_risk(context, ready)
        look = SecondLook(context, situation, ready)
        returning = [step for step in ready if _brings_back(step)]
        others = [step for step in ready if not _brings_back(step)]
        taken = update_nodes(context, look, others)
        record_losses(context, jobs, taken)
        returning = _with_users_kept_off(context, situation, returning)
        taken += update_nodes(context, look, returning)
        taken += change_machines(context, look, others + returning)
    context.memory.spent = brake.spend(taken, situation)


def _brings_back(step: Step) -> bool:
    return step.action is Action.START or (step.action, step.topic) == (Action.RESUME, "repair")


def _with_users_kept_off(context: Context, situation: Situation, steps: list[Step]) -> list[Step]:
    """Slurm may take a node back the moment it registers, so its reservation comes first."""
    if not (steps and context.settings.has_checks):
        return steps
    from slurmsync.duties.checks import owe_checks

    with context.deadline.share(0.5):
        exposed = owe_checks(context, situation, (step.name for step in steps))
    waiting = [step for step in steps if step.name in exposed]
    context.report.add(waiting, Outcome.WAITING, "it is not reserved for its checks yet")
    return [step for step in steps if step.name not in exposed]


def decide(context: Context) -> Decision:
    """Everything short of acting, which is where `status` and `explain` stop too."""
    situation = observe(context)
    names = situation.unsettled()
    remember(context, situation, names)
    verdicts = judge_all({*names, *situation.closed_names()}, situation)
    if any(map(suspends, verdicts.values())):
        situation = with_suspend_exclusions(context, situation)
        verdicts = judge_all(verdicts, situation)
    steps = _brake(context, situation, plan(verdicts, situation))
    _report(context, situation, verdicts, steps)
    context.situation = situation
    return Decision(situation, verdicts, steps)


def _report(
    context: Context, situation: Situation, verdicts: dict[str, Verdict], steps: list[Step]
) -> None:
    report = context.report
    report.statuses[NodeStatus.unchanged] = len(situation.names()) - len(verdicts)
    report.statuses.update(verdict.status for verdict in verdicts.values())
    for name, verdict in sorted(verdicts.items()):
        if verdict.status is NodeStatus.unknown:
            report.notice(f"unknown: {verdict.why}", [name])
        elif situation.is_dyn(name) and (mismatch := dyn.mismatch_of(name, situation)):
            report.notice(f"dyn: {mismatch}", [name])
        elif (
            (node := situation.snapshot.nodes.get(name))
            and node.is_drained
            and node.reason.startswith(RETIRED)
        ):
            report.notice("drained, because its host's repair failed", [name])
        elif leak := leaks.leak_of(name, situation):
            report.notice(f"leak: {leak.value}", [name])
    if flapping := [step.name for step in steps if step.waiting == recovery.FLAPPING]:
        report.notice(f"left alone for an hour, because {recovery.FLAPPING}", flapping)


def _brake(context: Context, situation: Situation, steps: list[Step]) -> list[Step]:
    if context.options.release_brake:
        context.memory.braked = {}
        return steps
    steps, context.memory.braked, limits = brake.apply_brake(steps, situation)
    window = duration(context.settings.brake_window)
    for risk, limit in limits.items():
        if held := [s.name for s in steps if s.risk is risk and s.waiting == brake.HELD]:
            context.report.error(
                f"the brake holds {len(held):,} {risk.value}, because the limit is {limit:,} in "
                f"{window}: {hostlists.abridge(held, 2000)}. They go ahead once the verdict has "
                f"stood for {window}, or now with `slurmsync --release-brake`"
            )
    return steps
