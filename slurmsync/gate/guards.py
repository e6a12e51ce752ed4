"""The guards that judge every step: people win, never under a job, and no guess about a VM.

A rule asks for what it wants, and need not check any of these.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from slurmsync.gate.hands_off import hands_off
from slurmsync.model.action import POWER_DOWNS, RESETS, Action, Topic, Wait
from slurmsync.model.fleet import Fleet
from slurmsync.model.machine import Machine, Mark, nodes_sharing
from slurmsync.model.node import Node
from slurmsync.model.step import Step
from slurmsync.model.verdict import Verdict

_REMOVE_A_MACHINE = (Action.DELETE, Action.STOP)
_TAKE_A_MACHINE = (*_REMOVE_A_MACHINE, *POWER_DOWNS)
_INTERRUPT = (*RESETS, Action.REBOOT, Action.REPORT_HOST, Action.REMOVE)
_OVERRIDE_A_DRAIN = frozenset(
    {*_TAKE_A_MACHINE, *_INTERRUPT, Action.RESUME, Action.UNDRAIN, Action.POWER_UP}
)
_SET_A_REASON = (Action.DOWN, Action.DRAIN)
_GUARDED = _OVERRIDE_A_DRAIN.union(_SET_A_REASON)


class _Target(NamedTuple):
    """What a step would touch."""

    node: Node | None
    machine: Machine | None
    nodes: list[Node]  # With the other nodes of its TPU, if the step takes the machine away.

    @property
    def machine_runs(self) -> bool:
        """A graceful shutdown may take hours, and its jobs run on."""
        machine = self.machine
        return machine is not None and (machine.is_running or machine.mark is Mark.PENDING_STOP)


def guard(steps: Iterable[Step], fleet: Fleet) -> list[Step]:
    """Put off each step that a guard refuses, or that people have forbidden."""

    def judged(step: Step) -> Step:
        why = "" if step.waiting else refusal(step, fleet)
        return step.wait(Wait.REFUSED, why) if why else step

    return hands_off(map(judged, steps), fleet.holds, fleet.pause)


def refusal(step: Step, fleet: Fleet) -> str:
    """Why the step must not be taken, or ""."""
    if step.action not in _GUARDED:
        return ""
    node, machine = fleet.pair(step.name)
    sharing = nodes_sharing(step.name, machine) if step.action in _TAKE_A_MACHINE else [step.name]
    target = _Target(node, machine, [fleet.nodes[name] for name in sharing if name in fleet.nodes])
    for check in GUARDS:
        if why := check(step, target, fleet):
            return why
    return ""


def is_refused(name: str, verdict: Verdict, fleet: Fleet) -> bool:
    """So that a rule's verdict can give way. A DOWN or a drain only waits, as a step."""
    if verdict.action is None or verdict.action in _SET_A_REASON:
        return False
    return would_refuse(verdict.action, name, verdict.topic or Topic(verdict.status.value), fleet)


def would_refuse(action: Action, name: str, topic: Topic, fleet: Fleet) -> bool:
    """For a rule that has a gentler step to offer instead."""
    return bool(refusal(Step(action, name, topic, ""), fleet))


# People win.


def _persons_drain(step: Step, target: _Target, fleet: Fleet) -> str:
    if step.action not in _OVERRIDE_A_DRAIN or _is_of_no_use_to_people(step, target, fleet):
        return ""
    return "a person drained it" if any(map(fleet.drained_by_person, target.nodes)) else ""


def _persons_down(step: Step, target: _Target, fleet: Fleet) -> str:
    """A DOWN keeps the node's machine for the person. With no machine, the node is recycled."""
    is_guarded = step.action in (*_TAKE_A_MACHINE, *_INTERRUPT, Action.RESUME)
    if not (is_guarded and target.machine) or _is_of_no_use_to_people(step, target, fleet):
        return ""
    loses_a_disk = step.action is Action.DELETE and target.machine.is_stopped

    def is_theirs(node: Node) -> bool:
        if not node.is_down_by_person or node.is_off or fleet.is_handed_over(node):
            return False
        # Under a drain the reason is the drain's, and on a booting node the resume program's.
        return loses_a_disk or not (node.is_drained or node.is_booting)

    return "a person set it DOWN" if any(map(is_theirs, target.nodes)) else ""


def _persons_reason(step: Step, target: _Target, fleet: Fleet) -> str:
    node = target.node
    if step.action not in _SET_A_REASON or node is None or node.reason.text in ("", step.reason):
        return ""
    return "it would replace a person's reason" if fleet.taken_out_by_person(node) else ""


def _maintenance(step: Step, target: _Target, fleet: Fleet) -> str:
    """A report of its host, and the removal of an orphan, have been asked for all the same."""
    disturbs = step.action in (*RESETS, Action.REBOOT, Action.POWER_DOWN) and target.machine_runs
    is_theirs = disturbs and fleet.is_worked_on(step.name)
    return "somebody has it reserved for maintenance" if is_theirs else ""


def _reboot(step: Step, target: _Target, fleet: Fleet) -> str:
    cancels_it = step.action in _OVERRIDE_A_DRAIN and step.action is not Action.UNDRAIN
    if not cancels_it or _is_of_no_use_to_people(step, target, fleet):
        return ""
    return "a reboot is under way" if any(node.is_rebooting for node in target.nodes) else ""


def _is_of_no_use_to_people(step: Step, target: _Target, fleet: Fleet) -> bool:
    """The two machines that go whatever people have set on their nodes."""
    node, machine = target.node, target.machine
    if step.action not in _REMOVE_A_MACHINE or machine is None:
        return False
    if machine.is_running:  # An orphan: Slurm itself has given it up.
        return step.topic is Topic.ORPHAN and all(each.is_off for each in target.nodes)
    is_dead_tpu = machine.is_tpu and machine.is_stopped and not fleet.is_parked(machine)
    return is_dead_tpu and node is not None and not node.is_off  # It has no disk to keep.


# Never under a job.


def _running_job(step: Step, target: _Target, fleet: Fleet) -> str:
    busy = [node for node in target.nodes if node.has_jobs]
    return "it would end a job" if busy and _ends_jobs(step.action, busy, target) else ""


def _ends_jobs(action: Action, busy: Sequence[Node], target: _Target) -> bool:
    if action in (Action.DOWN, Action.POWER_DOWN):  # With no machine, its jobs are lost already.
        return target.machine_runs
    if action is Action.POWER_DOWN_FORCE:  # A job that waits for a boot is requeued.
        return not all(node.is_booting for node in busy)
    if action in _REMOVE_A_MACHINE:
        node, machine = target.node, target.machine
        has_lost_its_jobs = machine and machine.is_stopped and node and not node.is_off
        return not has_lost_its_jobs
    return action in _INTERRUPT


def _booting_job(step: Step, target: _Target, fleet: Fleet) -> str:
    node = target.node
    if step.action is Action.DRAIN and node and node.has_jobs and not (node.is_up or node.is_down):
        return "a drain would end the job that it is booting for"
    return ""


# A failed read is unknown, never empty.


def _unseen_machine(step: Step, target: _Target, fleet: Fleet) -> str:
    gives_it_up = step.action in (Action.DOWN, Action.REMOVE, *_TAKE_A_MACHINE)
    if gives_it_up and target.machine is None and not fleet.would_see(step.name):
        return "its VM was not listed, but part of the cloud could not be read"
    return ""


GUARDS = [
    _persons_drain,
    _persons_down,
    _persons_reason,
    _maintenance,
    _reboot,
    _running_job,
    _booting_job,
    _unseen_machine,
]
