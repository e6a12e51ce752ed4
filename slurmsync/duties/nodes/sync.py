"""The main duty: bring Slurm's nodes and the cloud's machines into agreement."""

from typing import NamedTuple

from slurmsync.core import brake, hostlists, recovery
from slurmsync.core.model import HALTED, NodeStatus
from slurmsync.core.notices import notice_about
from slurmsync.core.plan import judge_all, plan, suspends
from slurmsync.core.situation import Situation
from slurmsync.core.steps import Action, Outcome, Step, Topic
from slurmsync.core.verdict import Verdict
from slurmsync.core.words import duration
from slurmsync.duties.context import Context
from slurmsync.duties.jobs import jobs_at_risk, record_losses
from slurmsync.duties.nodes.change_machines import change_machines
from slurmsync.duties.nodes.consoles import save_consoles
from slurmsync.duties.nodes.observe import observe, with_suspend_exclusions
from slurmsync.duties.nodes.remember import remember
from slurmsync.duties.nodes.second_look import SecondLook
from slurmsync.duties.nodes.update_nodes import update_nodes
from slurmsync.errors import Failure


class Decision(NamedTuple):
    situation: Situation
    verdicts: dict[str, Verdict]  # Only of the names that are not plainly fine.
    steps: list[Step]


def sync_nodes(context: Context) -> None:
    try:
        situation, verdicts, steps = decide(context)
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
        exposed = _keep_users_off(context, situation, verdicts, taken + returning)
        waiting = [step for step in returning if step.name in exposed]
        context.report.add(waiting, Outcome.WAITING, "it is not reserved for its checks yet")
        returning = [step for step in returning if step.name not in exposed]
        taken += update_nodes(context, look, returning)
        taken += change_machines(context, look, others + returning)
    else:
        _keep_users_off(context, situation, verdicts, [s for s in steps if not s.waiting])
    context.memory.spent = brake.spend(taken, situation)


def _brings_back(step: Step) -> bool:
    return step.action is Action.START or (step.action, step.topic) == (Action.RESUME, Topic.REPAIR)


def _keep_users_off(
    context: Context, situation: Situation, verdicts: dict[str, Verdict], steps: list[Step]
) -> set[str]:
    """Reserve the nodes that may come back on the same machine. Return those that lack that.

    Google or a person may start the machine too, and Slurm takes a node back as it registers.
    """
    if not context.settings.has_checks:
        return set()
    from slurmsync.duties.toolkit.checks import owe_checks

    names = {s.name for s in steps if _brings_back(s) or (s.action is Action.DOWN and s.machine)}
    for name, verdict in verdicts.items():
        if verdict.status in HALTED and situation.snapshot.nodes[name].is_down:
            names.add(name)
    with context.deadline.share(0.5):
        return owe_checks(context, situation, names)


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
        if notice := notice_about(name, verdict, situation):
            report.notice(notice, [name])
    for nodeset in sorted(context.settings.nodesets.keys() - context.cluster.nodesets.keys()):
        report.notice(f"the settings name a nodeset that the config lacks: {nodeset}")
    if flapping := [step.name for step in steps if step.waiting == recovery.FLAPPING]:
        report.notice(f"left alone for an hour, because {recovery.FLAPPING}", flapping)


def _brake(context: Context, situation: Situation, steps: list[Step]) -> list[Step]:
    if context.options.release_brake:
        context.memory.braked = {}
        return steps
    steps, context.memory.braked, limits = brake.apply_brake(steps, situation)
    window = duration(context.settings.brake_window)
    for risk, limit in limits.items():
        if held := [s.name for s in steps if s.risk is risk and s.waiting == brake.BRAKED]:
            context.report.error(
                f"the brake holds {len(held):,} {risk.value}, because the limit is {limit:,} in "
                f"{window}: {hostlists.abridge(held, 2000)}. They go ahead once the verdict has "
                f"stood for {window}, or now with `slurmsync --release-brake`"
            )
    return steps
