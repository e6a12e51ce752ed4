"""Which steps need the cloud's word a second time, and which survive a second look."""

from collections.abc import Sequence
from typing import NamedTuple

from slurmsync.engine.nodes.rulebook import judge_all
from slurmsync.features.nodes import table
from slurmsync.features.nodes.steps import steps_for
from slurmsync.features.nodes.stops import DELETES, MOST_QUESTIONS, loss_of
from slurmsync.gate.guards import GUARDS, Look
from slurmsync.model.cluster import Kind
from slurmsync.model.decision import Decision
from slurmsync.model.machine import Phase, nodes_sharing
from slurmsync.model.node import NodeStatus
from slurmsync.model.situation import Situation
from slurmsync.model.step import MACHINE_ACTIONS, Action, Outcome, Result, Step, group


class Questions(NamedTuple):
    """For each name that could come to harm, the zones in which to look for its machine."""

    vms: dict[str, list[str]]
    tpus: dict[str, list[str]]
    going: set[str]  # Of those, the ones to be removed: their metadata says whose they are.
    listed: dict[str, list[str]]  # Absent VMs beyond the most that are read one by one.


_MOST_READS = 400


def questions(steps: Sequence[Step], situation: Situation) -> Questions:
    ask, reads = Questions({}, {}, set(), {}), 0
    is_a_wave = len(situation.memory.losses) > MOST_QUESTIONS  # Its starts need all of the quota.
    # A listing that lags lacks the newest VMs, so those are the ones to read directly.
    for step in sorted(steps, key=lambda step: -((step.node and step.node.slurmd_started) or 0)):
        look = GUARDS[step.action].look
        asks = look is Look.BOTH or (look is Look.KNOWN_MACHINE and step.machine)
        asks = asks or (not is_a_wave and _may_have_run_again(step, situation))
        if not asks or is_sure(step, situation):
            continue
        nodeset, machine = situation.nodeset_of(step.name), step.machine
        if machine and machine.is_tpu:
            ask.tpus.update({worker: [machine.zone] for worker in machine.workers})
        elif nodeset and nodeset.kind is Kind.TPU and not machine:
            ask.tpus[step.name] = list(nodeset.zones)
        elif machine:
            ask.vms[step.name] = [machine.zone]
        else:
            reads += len(zones := situation.zones_of(nodeset))
            (ask.vms if reads <= _MOST_READS else ask.listed)[step.name] = zones
        if machine and GUARDS[step.action].final:
            ask.going.add(step.name)
    return ask


def _may_have_run_again(step: Step, situation: Situation) -> bool:
    """Since an earlier pass read its cause, it may have started and been stopped by a person."""
    is_vm = step.machine is not None and not step.machine.is_tpu
    return step.action is Action.START and is_vm and step.name not in situation.seen.stops


def is_sure(step: Step, situation: Situation) -> bool:
    """A VM that stopped after its slurmd last started took that slurmd with it.

    No lag in the listing can make that untrue, so a mass preemption costs no extra reads.
    """
    node, machine = step.node, step.machine
    if step.action is not Action.DOWN or node is None or node.is_booting:
        return False
    ended = machine.stopped if machine and machine.phase is Phase.STOPPED else None
    if (loss := loss_of(step.name, situation)) and loss.cause in DELETES:
        ended = loss.happened
    return bool(node.slurmd_started and ended and node.slurmd_started < ended)


def is_as_judged(step: Step, fresh: Situation) -> bool:
    """Whether the rules would be given just what they gave this step for. A TPU has more nodes."""
    node, machine = fresh.pair(step.name)
    if not (node and step.node) or (machine and machine.is_tpu) or step.name in fresh.unclear:
        return False
    # Our own DOWN, once it is read back, has a time on its reason.
    return machine == step.machine and node == step.node._replace(reason_time=node.reason_time)


def confirm(steps: Sequence[Step], fresh: Situation) -> Decision:
    """The steps that the rules still give, as they now give them; and why the rest are skipped."""
    fresh = fresh.narrowed(
        name for step in steps for name in nodes_sharing(step.name, step.machine)
    )
    verdicts = judge_all(fresh)
    plans = group((s for s in steps_for(verdicts, fresh) if not s.waiting), lambda s: s.name)
    not_down_yet = {name for name in plans if plans[name][0].action is Action.DOWN}
    kept, skipped, findings = [], [], []
    for step in steps:
        again = [each for each in plans.get(step.name, ()) if _identity(each) == _identity(step)]
        if not step.judged:  # A duty's own drain or undrain. Another's drain stays as it is.
            node, lifts = fresh.nodes.get(step.name), step.action is Action.UNDRAIN
            free = node and (node.is_drained_by_us if lifts else not node.is_drained)
            again = [step._replace(node=node)] if free else []
        sharing = nodes_sharing(step.name, step.machine) if step.action in MACHINE_ACTIONS else ()
        if again and not_down_yet.isdisjoint(sharing):
            kept += again
            continue
        now = verdicts.get(step.name) or table.classify(step.name, fresh)
        same = now.status.value == step.topic.value or not step.judged
        found = "its node or machine is not as planned" if same else now.why
        skipped.append(Result(step, Outcome.SKIPPED, f"at a second look, {found}"))
        could_be_read = step.name not in fresh.unclear  # A failed read is an error of its own.
        if now.status is NodeStatus.unknown and could_be_read:
            findings.append(
                table.unknown_finding(step.name, now, fresh)._replace(names=(step.name,))
            )
    return Decision(fresh.memory, kept, findings, skipped)


def _identity(step: Step) -> tuple[object, ...]:
    # A slurmd that started between the looks shows a machine that the cloud's answer predates.
    started = step.node.slurmd_started if step.node else None
    return step.action, step.topic, step.machine.id if step.machine else None, started
