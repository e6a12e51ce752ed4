"""The decision table: from a node and its machine to a status, and why. First match wins."""

from collections.abc import Iterator

from slurmsync.features.health.troubles import Trouble, in_trouble_since
from slurmsync.features.nodes import stops as causes
from slurmsync.features.nodes.restarts import is_preserved
from slurmsync.model.cluster import Place
from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.machine import Machine, Mark, Phase, StopCause
from slurmsync.model.node import HALTED, Flag, Node, NodeStatus
from slurmsync.model.situation import Situation
from slurmsync.model.step import Action, Risk
from slurmsync.model.verdict import Verdict, leave

_ACTIONS = {
    NodeStatus.preempted: Action.DOWN,
    NodeStatus.terminated: Action.DOWN,
    NodeStatus.unbacked: Action.DOWN,
    NodeStatus.power_down: Action.POWER_DOWN,
    NodeStatus.restore: Action.RESUME,
    NodeStatus.resume: Action.POWER_UP,
}


def candidates(situation: Situation) -> Iterator[str]:
    """All but the nodes that are up on a running machine of ours, or dynamic and plainly off."""

    def is_off(node: Node, phase: Phase | None) -> bool:
        busy = (
            node.has(Flag.POWERING_DOWN, Flag.INVALID_REG, Flag.NOT_RESPONDING)
            or node.is_drained
            or node.has_jobs
        )
        return phase is None and node.is_off and not (busy or node.is_down)

    def is_plain(node: Node, phase: Phase | None) -> bool:
        runs = phase is Phase.RUNNING and node.is_up
        return node.has_known_state and (runs or is_off(node, phase))

    yield from situation.where(lambda node, phase: not is_plain(node, phase))
    yield from situation.static.intersection(situation.where(is_off))
    yield from (name for name, machine in situation.machines.items() if not machine.ours)
    yield from (*situation.without_node, *situation.unclear)


def classify(name: str, situation: Situation) -> Verdict:
    verdict = _classify_alone(name, situation)
    if verdict.status is NodeStatus.orphan:
        for worker in situation.machines[name].workers:
            if _classify_alone(worker, situation).status is not NodeStatus.orphan:
                return leave("its TPU also backs a node that is in use")
        return verdict._replace(risk=Risk.DELETE)
    if verdict.status in HALTED and _needs_no_down(situation.nodes[name], situation):
        return verdict
    action = _ACTIONS.get(verdict.status)
    return verdict._replace(action=action) if action else verdict


def unknown_finding(name: str, verdict: Verdict, situation: Situation) -> Finding:
    """A delete is advised only for a VM of ours that was read clearly, and has no node."""
    node, machine = situation.pair(name)
    subject = f"unknown: {verdict.why}"
    is_stray = node is None and machine and machine.ours and name not in situation.unclear
    cure = "; delete the VM if nobody wants it" if is_stray else ""
    return Finding(FindingKind.UNKNOWN, subject + cure, subject=subject)


def _classify_alone(name: str, situation: Situation) -> Verdict:
    node, machine = situation.pair(name)
    place = situation.place(name)
    if why := situation.why_not_managed(name):
        return leave(why)
    if machine and machine.id in situation.memory.strangers:
        return Verdict(
            NodeStatus.unknown, f"{situation.memory.strangers[machine.id]}, so it is kept"
        )
    if machine and not machine.ours:
        why = f"the {machine.noun} of that name is not labelled as this cluster's compute node"
        return Verdict(NodeStatus.unknown if place.defined else NodeStatus.unchanged, why)
    if name in situation.unclear:
        return Verdict(NodeStatus.unknown, situation.unclear[name])
    if node is None:
        return _without_node(machine, place)
    if not node.has_known_state:
        return _unknown(node, machine)
    if machine is None:
        if not situation.sees_all_of(place.nodeset):
            return leave("its VM was not listed, but part of the cloud could not be read")
        if place.nodeset is None and node.has_jobs:
            # It may run on a TPU, or in a region, that only its nodeset would have led us to.
            return Verdict(NodeStatus.unknown, "it has jobs, but no nodeset and no VM that we see")
        return _without_machine(name, node, situation)
    return _with_both(name, node, machine, situation)


def _unknown(node: Node | None, machine: Machine | None) -> Verdict:
    in_slurm = f"Slurm says {node.state}" if node else "Slurm has no such node"
    in_cloud = f"its {machine.noun} is {machine.status or 'blank'}" if machine else "it has no VM"
    return Verdict(NodeStatus.unknown, f"{in_slurm} and {in_cloud}")


def _without_node(machine: Machine | None, place: Place) -> Verdict:
    # A node that Slurm hides looks just like one that does not exist.
    if place.defined:
        return leave("the config defines it but Slurm does not list it, so nothing is concluded")
    if machine is None or machine.phase is Phase.STOPPING:
        return leave("it is in neither Slurm nor the config")
    if machine.phase is Phase.RUNNING:
        why = f"its {machine.noun} runs, but it is in neither Slurm nor the config"
        return Verdict(NodeStatus.orphan, why)
    return _unknown(None, machine)


def _without_machine(name: str, node: Node, situation: Situation) -> Verdict:
    if node.is_booting:
        words = f"{node.refusal} ({node.reason.text:.200})" if node.refusal else ""
        failed = words or (node.is_down_by_us and "the loss of its VM")
        if failed and not node.has(Flag.POWERED_DOWN) and not node.is_rebooting:
            # Slurm would keep the node from every job until ResumeTimeout.
            return Verdict(NodeStatus.power_down, f"its boot has failed, after {failed}")
        boot, nodeset = situation.memory.boots.get(name), situation.nodeset_of(name)
        same_boot = boot and boot.ran == str(node.slurmd_started) and node.has(Flag.POWERING_UP)
        if same_boot and not (node.is_down or (nodeset and nodeset.in_group)):
            return _absent(node, "its VM ran, but has gone before its slurmd registered")
        return leave("it is powering up, and its VM is the resume program's to create")
    if node.is_up:
        if node.has(Flag.POWER_DOWN) and not node.has_jobs:
            return leave("Slurm is about to power it down")
        if _needs_no_down(node, situation):
            return _recycled_without_a_down(node, situation)
        if why := causes.DELETES.get(causes.cause_of(name, situation)):  # It was seen to go.
            return _lost(node, Verdict(NodeStatus.unbacked, why))
        return _absent(node, "it is up in Slurm but has no VM")
    if node.has(Flag.COMPLETING) and not node.is_down:
        return _absent(node, "jobs are completing but it has no VM")

    # Each remaining action clears or overrides a drain, and cancels a reboot.
    if situation.drained_by_person(node):
        return leave("a person drained it")
    if node.is_rebooting:
        return leave("a reboot is under way")
    if node.has(Flag.POWERING_DOWN):
        return Verdict(NodeStatus.restore, "it is powering down and its VM is already gone")
    if node.has(Flag.POWER_DOWN):
        return leave("Slurm is about to power it down")
    if not node.has(Flag.POWERED_DOWN):
        return Verdict(NodeStatus.power_down, "it is DOWN and has no VM")
    if node.has_jobs and not node.is_down:
        return leave("a job was just placed on it, and Slurm is about to power it up")
    if node.has(Flag.INVALID_REG):
        # Slurm refuses `resume` here, but accepts it while the node is powering down.
        return Verdict(NodeStatus.power_down, "its registration was invalid and its VM is gone")
    if node.is_down:
        return Verdict(NodeStatus.restore, "it is DOWN and powered down, with no VM")
    if node.is_drained and not node.is_drained_by_us:
        return Verdict(NodeStatus.restore, "Slurm drained it for a fault of a VM that is gone")
    if situation.place(name).static:
        return Verdict(NodeStatus.resume, "it is a static node and is powered down")
    if node.has(Flag.NOT_RESPONDING) and not node.is_drained:
        # No ping ever clears that flag from a node that is off, but powering it down does.
        why = "it is off but counts as not responding, so after a reload it would take no jobs"
        return Verdict(NodeStatus.power_down, why)
    return leave("it is powered down and has no VM")


def _needs_no_down(node: Node, situation: Situation) -> bool:
    """Whether it has no job, and a drain that later passes act on.

    A DOWN must repeat the drain's reason, and could write it over one that a person just set.
    Those passes would then act on a node that is the person's.
    """
    if not (node.is_up and node.is_drained) or node.is_drained_by_us:
        return False
    if node.has_jobs or node.is_rebooting:
        return False
    return situation.rule_for(node) is not None or not situation.drained_by_person(node)


def _recycled_without_a_down(node: Node, situation: Situation) -> Verdict:
    if situation.drained_by_person(node):
        return leave("it has no VM, and its drain rule has yet to act")
    return Verdict(NodeStatus.power_down, "it is drained and has no VM", risk=Risk.ABSENCE)


def _absent(node: Node, why: str) -> Verdict:
    return _lost(node, Verdict(NodeStatus.unbacked, why, risk=Risk.ABSENCE))


def _lost(node: Node, verdict: Verdict) -> Verdict:
    if node.is_rebooting and not node.has_jobs:
        return leave("a reboot is under way")
    return verdict


def _with_both(name: str, node: Node, machine: Machine, situation: Situation) -> Verdict:
    its = f"its {machine.noun}"
    if machine.phase is Phase.UNKNOWN:
        return _unknown(node, machine)
    if machine.phase is Phase.RUNNING:
        return _running(node, machine)
    if machine.mark is Mark.PENDING_STOP:
        return leave(f"{its} still runs, in a graceful shutdown")
    if machine.mark is Mark.PARKED and is_preserved(machine, situation):
        if node.is_booting or node.is_off:
            return _without_preserved_tpu(name, node, situation)
    elif node.has(Flag.POWERED_DOWN, Flag.POWERING_DOWN):
        return leave(f"it is powered down, or about to be, and {its} is {machine.phase.value}")
    # Beside a booting node, a machine that is going away is the previous one of that name.
    if machine.phase is Phase.STARTING or (node.is_booting and machine.phase is not Phase.STOPPED):
        return leave(f"{its} is {machine.phase.value}")
    if machine.phase is Phase.REPAIRING:
        since = in_trouble_since(name, Trouble.REPAIRING, situation)
        why, grace = (
            f"{its} is under repair in {machine.zone}",
            situation.settings_of(name).repair_grace,
        )
        return _lost(node, Verdict(NodeStatus.terminated, why, not_before=since + grace))
    cause = causes.cause_of(name, situation)
    status = NodeStatus.preempted if cause is StopCause.PREEMPTION else NodeStatus.terminated
    return _lost(node, Verdict(status, causes.story(name, cause, situation)))


def _running(node: Node, machine: Machine) -> Verdict:
    its = f"its {machine.noun}"
    if not (node.is_booting or node.has_jobs or node.is_rebooting):
        if node.has(Flag.POWERED_DOWN):
            return Verdict(NodeStatus.orphan, f"{its} runs, but the node is powered down")
        # Only with ReturnToService=2 does Slurm take such a node back by itself.
        answers = not node.has(
            Flag.NOT_RESPONDING, Flag.INVALID_REG, Flag.POWER_DOWN, Flag.POWERING_DOWN
        )
        if node.is_down_by_us and node.has_joined(machine) and answers:
            return Verdict(NodeStatus.restore, f"{its} is back, and only our DOWN keeps it out")
    return leave(f"{its} is running")


def _without_preserved_tpu(name: str, node: Node, situation: Situation) -> Verdict:
    """Stopped is how a preserved TPU is absent: the resume program starts it."""
    verdict = _without_machine(name, node, situation)
    if verdict.status is NodeStatus.resume:
        return verdict
    if verdict.status is NodeStatus.restore and node.has(Flag.POWERED_DOWN):
        return Verdict(NodeStatus.restore, "it is out of service, with its preserved TPU stopped")
    return leave("its preserved TPU is stopped until the resume program starts it")
