"""The main duty: bring Slurm's nodes and the cloud's machines into agreement."""

from slurmsync.core import brake, hostlists
from slurmsync.core.classify import Verdict
from slurmsync.core.model import NodeStatus
from slurmsync.core.plan import classify_all, plan
from slurmsync.core.situation import Situation
from slurmsync.core.steps import Step
from slurmsync.core.words import duration
from slurmsync.duties.change_machines import change_machines
from slurmsync.duties.context import Context
from slurmsync.duties.follow import follow_operations
from slurmsync.duties.observe import observe, with_suspend_exclusions
from slurmsync.duties.second_look import SecondLook
from slurmsync.duties.update_nodes import update_nodes
from slurmsync.errors import Failure


def sync_nodes(context: Context) -> None:
    try:
        situation = observe(context)
    except Failure as failure:
        context.memory.braked = {}  # No verdict stands while it cannot be checked.
        raise Failure(f"nothing was changed, because {failure}") from None
    follow_operations(context, situation)
    situation, verdicts, steps = decide(context, situation)
    context.report.statuses.update(verdict.status for verdict in verdicts.values())
    for name, verdict in verdicts.items():
        if verdict.status is NodeStatus.unknown:
            context.report.notice(f"unknown: {verdict.why}", [name])

    if ready := context.report.sift(steps, context.dry_run):
        look = SecondLook(context, situation, ready)
        taken = update_nodes(context, look, ready) + change_machines(context, look, ready)
        context.memory.spent = brake.spend(taken, situation)
    else:
        context.memory.spent = brake.recent(situation)


def decide(
    context: Context, situation: Situation
) -> tuple[Situation, dict[str, Verdict], list[Step]]:
    verdicts = classify_all(situation.names(), situation)
    if to_power_down := [n for n, v in verdicts.items() if v.status is NodeStatus.power_down]:
        situation = with_suspend_exclusions(context, situation)
        verdicts |= classify_all(to_power_down, situation)
    return situation, verdicts, _brake(context, situation, plan(verdicts, situation))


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
