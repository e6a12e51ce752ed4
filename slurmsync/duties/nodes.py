"""The main duty: bring Slurm's nodes and the cloud's machines into agreement."""

from typing import NamedTuple

from slurmsync.core import brake, hostlists, leaks, recovery
from slurmsync.core.model import NodeStatus
from slurmsync.core.plan import judge_all, plan
from slurmsync.core.situation import Situation
from slurmsync.core.steps import POWER_DOWNS, Step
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
        taken = update_nodes(context, look, ready)
        record_losses(context, jobs, taken)
        taken += change_machines(context, look, ready)
    context.memory.spent = brake.spend(taken, situation)


def decide(context: Context) -> Decision:
    """Everything short of acting, which is where `status` and `explain` stop too."""
    situation = observe(context)
    names = situation.unsettled()
    remember(context, situation, names)
    verdicts = judge_all({*names, *situation.closed_names()}, situation)
    if any(step.action in POWER_DOWNS for step in plan(verdicts, situation)):
        situation = with_suspend_exclusions(context, situation)
        verdicts = judge_all(verdicts, situation)
    steps = _brake(context, situation, plan(verdicts, situation))
    _report(context, situation, verdicts, steps)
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
