"""The decision table: from a node and its machine to a status, and why. First match wins."""

from typing import NamedTuple

from slurmsync.core.cluster import Kind, Place
from slurmsync.core.hostlists import is_safe_name
from slurmsync.core.model import Machine, Node, NodeStatus, Phase
from slurmsync.core.recovery import is_preserved
from slurmsync.core.situation import Situation

_KNOWN_BASES = frozenset({"IDLE", "ALLOCATED", "MIXED", "DOWN"})


class Verdict(NamedTuple):
    status: NodeStatus
    why: str


def _leave(why: str) -> Verdict:
    return Verdict(NodeStatus.unchanged, why)


def classify(name: str, situation: Situation) -> Verdict:
    verdict = _classify_alone(name, situation)
    if verdict.status is NodeStatus.orphan:
        for worker in situation.snapshot.machines[name].workers:
            if _classify_alone(worker, situation).status is not NodeStatus.orphan:
                return _leave("its TPU also backs a node that is in use")
    return verdict


def _classify_alone(name: str, situation: Situation) -> Verdict:
    snapshot = situation.snapshot
    node, machine = snapshot.nodes.get(name), snapshot.machines.get(name)
    place = situation.cluster.locate(name)
    if verdict := _not_ours(name, node, machine, place, situation):
        return verdict
    if name in snapshot.unclear:
        return Verdict(NodeStatus.unknown, snapshot.unclear[name])
    if node is None:
        return _without_node(machine, place)
    if node.base not in _KNOWN_BASES or not is_safe_name(node.name):
        return _unknown(node, machine)
    if machine is None:
        if not situation.sees_all_of(place.nodeset):
            return _leave("its VM was not listed, but part of the cloud could not be read")
        if place.nodeset is None and node.has_jobs:
            # It may run on a TPU, or in a region, that only its nodeset would have led us to.
            return Verdict(NodeStatus.unknown, "it has jobs, but no nodeset and no VM that we see")
        return _without_machine(node, place, situation)
    return _with_both(node, machine, situation)


def _not_ours(
    name: str, node: Node | None, machine: Machine | None, place: Place, situation: Situation
) -> Verdict | None:
    if not name.startswith(situation.cluster.name + "-"):
        return _leave("its name lacks this cluster's prefix")
    if place.nodeset and place.nodeset.kind in (Kind.GKE, Kind.DYN):
        return _leave(f"{place.nodeset.kind.value} nodes are left to whatever makes them")
    if node and not node.has("CLOUD", "DYNAMIC_NORM"):
        return _leave("it is not a cloud node")
    if node and "CLOUD" not in node.flags and place.nodeset is None:
        return _leave("it registered itself and is in no nodeset, as login nodes do")
    if machine and not machine.ours:
        why = f"the {machine.noun} of that name is not labelled as this cluster's compute node"
        return Verdict(NodeStatus.unknown if place.defined else NodeStatus.unchanged, why)
    return None


def _unknown(node: Node | None, machine: Machine | None) -> Verdict:
    in_slurm = f"Slurm says {node.state}" if node else "Slurm has no such node"
    in_cloud = f"its {machine.noun} is {machine.status or 'blank'}" if machine else "it has no VM"
    return Verdict(NodeStatus.unknown, f"{in_slurm} and {in_cloud}")


def _without_node(machine: Machine | None, place: Place) -> Verdict:
    # A node that Slurm hides looks just like one that does not exist.
    if place.defined:
        return _leave("the config defines it but Slurm does not list it, so nothing is concluded")
    if machine is None or machine.phase is Phase.STOPPING:
        return _leave("it is in neither Slurm nor the config")
    if machine.phase is Phase.RUNNING:
        why = f"its {machine.noun} runs, but it is in neither Slurm nor the config"
        return Verdict(NodeStatus.orphan, why)
    return _unknown(None, machine)


def _without_machine(node: Node, place: Place, situation: Situation) -> Verdict:
    if node.is_booting:
        return _leave("it is powering up, and its VM is the resume program's to create")
    if node.is_up:
        if "POWER_DOWN" in node.flags and not node.has_jobs:
            return _leave("Slurm is about to power it down")
        return _lost(node, Verdict(NodeStatus.unbacked, "it is up in Slurm but has no VM"))
    if "COMPLETING" in node.flags and not node.is_down:
        return _lost(node, Verdict(NodeStatus.unbacked, "jobs are completing but it has no VM"))

    # Each remaining action clears or overrides a drain, and cancels a reboot.
    if situation.drained_by_person(node):
        return _leave("a person drained it")
    if node.is_rebooting:
        return _leave("a reboot is under way")
    if "POWERING_DOWN" in node.flags:
        return Verdict(NodeStatus.restore, "it is powering down and its VM is already gone")
    if "POWER_DOWN" in node.flags:
        return _leave("Slurm is about to power it down")
    if "POWERED_DOWN" not in node.flags:
        return _power_down(node, situation, "it is DOWN and has no VM")
    if node.has_jobs and not node.is_down:
        return _leave("a job was just placed on it, and Slurm is about to power it up")
    if "INVALID_REG" in node.flags:
        # Slurm refuses `resume` here, but accepts it while the node is powering down.
        return _power_down(node, situation, "its registration was invalid and its VM is gone")
    if node.is_down:
        return Verdict(NodeStatus.restore, "it is DOWN and powered down, with no VM")
    if node.is_drained:
        return Verdict(NodeStatus.restore, "Slurm drained it for a fault of a VM that is gone")
    if place.static:
        return Verdict(NodeStatus.resume, "it is a static node and is powered down")
    return _leave("it is powered down and has no VM")


def _power_down(node: Node, situation: Situation, why: str) -> Verdict:
    # Slurm applies SuspendExcStates to its idle timer only, not to an explicit power_down.
    if excluded := (situation.unsuspendable or frozenset()) & {node.base, *node.flags}:
        return _leave(f"{why}, but SuspendExcStates lists {min(excluded)}")
    return Verdict(NodeStatus.power_down, why)


def _lost(node: Node, verdict: Verdict) -> Verdict:
    if node.is_rebooting and not node.has_jobs:
        return _leave("a reboot is under way")
    return verdict


def _with_both(node: Node, machine: Machine, situation: Situation) -> Verdict:
    its = f"its {machine.noun}"
    if machine.phase is Phase.UNKNOWN:
        return _unknown(node, machine)
    if machine.phase is Phase.RUNNING:
        idle = not (node.is_booting or node.has_jobs or node.is_rebooting)
        if "POWERED_DOWN" in node.flags and idle:
            return Verdict(NodeStatus.orphan, f"{its} runs, but the node is powered down")
        return _leave(f"{its} is running")
    if machine.status == "STOPPED" and is_preserved(machine, situation):
        if node.is_booting or node.is_off:
            return _without_preserved_tpu(node, machine, situation)
    elif node.has("POWERED_DOWN", "POWERING_DOWN"):
        return _leave(f"it is powered down, or about to be, and {its} is {machine.phase.value}")
    if machine.phase is not Phase.STOPPED:
        return _leave(f"{its} is {machine.phase.value}")
    if machine.spot:
        why = f"its Spot {machine.noun} was preempted in {machine.zone}"
        return _lost(node, Verdict(NodeStatus.preempted, why))
    return _lost(node, Verdict(NodeStatus.terminated, f"{its} stopped in {machine.zone}"))


def _without_preserved_tpu(node: Node, machine: Machine, situation: Situation) -> Verdict:
    """Stopped is how a preserved TPU is absent: the resume program starts it."""
    verdict = _without_machine(node, situation.cluster.locate(machine.name), situation)
    if verdict.status is NodeStatus.resume:
        return verdict
    if verdict.status is NodeStatus.restore and "POWERED_DOWN" in node.flags:
        return Verdict(NodeStatus.restore, "it is out of service, with its preserved TPU stopped")
    return _leave("its preserved TPU is stopped until the resume program starts it")
