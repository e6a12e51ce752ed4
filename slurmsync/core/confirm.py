"""Which steps need the cloud's word a second time, and which survive a second look."""

from collections.abc import Sequence
from typing import NamedTuple

from slurmsync.core.causes import loss_of
from slurmsync.core.cluster import Kind
from slurmsync.core.model import Cause, Phase, nodes_sharing
from slurmsync.core.plan import judge_all, plan
from slurmsync.core.situation import Situation
from slurmsync.core.steps import MACHINE_ACTIONS, POWER_DOWNS, Action, Step, group

_HARMFUL = (
    Action.DOWN,
    *POWER_DOWNS,
    Action.REMOVE,
    Action.REPORT_HOST,
    Action.STOP,
    Action.DELETE,
)


class Questions(NamedTuple):
    """For each name that could come to harm, the zones in which to look for its machine."""

    vms: dict[str, list[str]]
    tpus: dict[str, list[str]]
    members: set[str]  # The VMs that may have to be deleted through a group.


def questions(steps: Sequence[Step], situation: Situation) -> Questions:
    ask = Questions({}, {}, set())
    for step in steps:
        invites_jobs = step.action is Action.RESUME and step.machine is not None
        if not (step.action in _HARMFUL or invites_jobs) or _is_sure(step, situation):
            continue
        nodeset, machine = situation.cluster.locate(step.name).nodeset, step.machine
        if machine and machine.is_tpu:
            ask.tpus.update({worker: [machine.zone] for worker in machine.workers})
        elif nodeset and nodeset.kind is Kind.TPU and not machine:
            ask.tpus[step.name] = list(nodeset.zones)
        else:
            ask.vms[step.name] = [machine.zone] if machine else situation.zones_of(nodeset)
            if step.action is Action.DELETE and (
                nodeset.in_group if nodeset else situation.cluster.split
            ):
                ask.members.add(step.name)
    return ask


def _is_sure(step: Step, situation: Situation) -> bool:
    """A VM that stopped after its slurmd last started took that slurmd with it.

    No lag in the listing can make that untrue, so a mass preemption costs no extra reads.
    """
    node, machine = step.node, step.machine
    if step.action is not Action.DOWN or node is None or node.is_booting:
        return False
    ended = machine.stopped if machine and machine.phase is Phase.STOPPED else None
    if (loss := loss_of(step.name, situation)) and loss.cause is Cause.PREEMPTION:
        ended = loss.happened
    return bool(node.slurmd_started and ended and node.slurmd_started < ended)


def still_wanted(steps: Sequence[Step], fresh: Situation) -> list[Step]:
    """The steps that a fresh plan has too, as it has them: a reason may have changed."""
    verdicts = judge_all(
        [name for step in steps for name in nodes_sharing(step.name, step.machine)], fresh
    )
    plans = group((step for step in plan(verdicts, fresh) if not step.waiting), lambda s: s.name)
    not_down_yet = {name for name in plans if plans[name][0].action is Action.DOWN}
    return [
        again
        for step in steps
        for again in plans.get(step.name, ())
        if _identity(again) == _identity(step)
        and (
            step.action not in MACHINE_ACTIONS
            or not_down_yet.isdisjoint(nodes_sharing(step.name, step.machine))
        )
    ]


def _identity(step: Step) -> tuple[object, ...]:
    # A slurmd that started between the looks shows a machine that the cloud's answer predates.
    started = step.node.slurmd_started if step.node else None
    return step.action, step.topic, step.machine.id if step.machine else None, started
