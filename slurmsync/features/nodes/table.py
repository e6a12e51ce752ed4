"""The decision table: from a node and its machine to a status, and why. The first match wins."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from slurmsync.features.nodes.stops import DELETES, Stops
from slurmsync.model.action import Action, Risk
from slurmsync.model.cluster import Place
from slurmsync.model.finding import THE_NODE, Finding, FindingKind
from slurmsync.model.fleet import Fleet
from slurmsync.model.machine import Machine, Mark, Phase, StopCause
from slurmsync.model.node import HALTED, Flag, Node, NodeStatus
from slurmsync.model.verdict import Verdict, leave

_ACTIONS = {
    NodeStatus.preempted: Action.DOWN,
    NodeStatus.terminated: Action.DOWN,
    NodeStatus.unbacked: Action.DOWN,
    NodeStatus.power_down: Action.POWER_DOWN,
    NodeStatus.restore: Action.RESUME,
    NodeStatus.resume: Action.POWER_UP,
}


class DecisionTable(NamedTuple):
    fleet: Fleet
    stops: Stops
    vm_ran_in_this_boot: Callable[[str, Node], bool]
    under_repair_since: Callable[[str], float]

    def candidates(self) -> Iterator[str]:
        """All but the nodes that are up on a machine of ours, or dynamic and plainly off."""
        fleet = self.fleet
        yield from fleet.where(lambda node, phase: not _is_plain(node, phase))
        yield from fleet.static.intersection(fleet.where(_is_plainly_off))
        yield from (name for name, machine in fleet.machines.items() if not machine.ours)
        yield from (*fleet.without_node, *fleet.unclear)

    def classify(self, name: str) -> Verdict:
        verdict = self._classify_alone(name)
        if verdict.status is NodeStatus.orphan:
            workers = self.fleet.machines[name].workers
            if any(self._classify_alone(each).status is not NodeStatus.orphan for each in workers):
                return leave("its TPU also backs a node that is in use")
            return verdict._replace(risk=Risk.DELETE)
        if verdict.status in HALTED and self._needs_no_down(self.fleet.nodes[name]):
            return verdict
        action = _ACTIONS.get(verdict.status)
        return verdict._replace(action=action) if action else verdict

    def _classify_alone(self, name: str) -> Verdict:
        if verdict := self._if_not_ours_to_judge(name):
            return verdict
        node, machine = self.fleet.pair(name)
        if node is None:
            return _without_node(machine, self.fleet.place(name))
        if not node.has_known_state:
            return _unknown(node, machine)
        if machine:
            return self._with_machine(name, node, machine)
        if not self.fleet.would_see(name):
            return leave("its VM was not listed, but part of the cloud could not be read")
        if self.fleet.nodeset_of(name) is None and node.has_jobs:
            # It may run on a TPU, or in a region, that only its nodeset would have led us to.
            return Verdict(NodeStatus.unknown, "it has jobs, but no nodeset and no VM that we see")
        return self._without_machine(name, node)

    def _if_not_ours_to_judge(self, name: str) -> Verdict | None:
        fleet, machine = self.fleet, self.fleet.machines.get(name)
        if why := fleet.why_not_managed(name):
            return leave(why)
        if machine and machine.id in fleet.claims.foreign_vms:
            why = f"{fleet.claims.foreign_vms[machine.id]}, so it is kept"
            return Verdict(NodeStatus.unknown, why)
        if machine and not machine.ours:
            why = f"the {machine.noun} of that name is not labelled as this cluster's compute node"
            return Verdict(NodeStatus.unknown, why) if fleet.place(name).defined else leave(why)
        if name in fleet.unclear:
            return Verdict(NodeStatus.unknown, fleet.unclear[name])
        return None

    # A node with no machine.

    def _without_machine(self, name: str, node: Node) -> Verdict:
        if node.is_booting:
            return self._booting_without_machine(name, node)
        if node.is_up:
            return self._up_without_machine(name, node)
        if node.has(Flag.COMPLETING) and not node.is_down:
            return _absent(node, "jobs are completing but it has no VM")
        # Each remaining action would clear or override a drain, and cancel a reboot.
        if self.fleet.drained_by_person(node):
            return leave("a person drained it")
        if node.is_rebooting:
            return leave("a reboot is under way")
        if node.has(Flag.POWERING_DOWN):
            return Verdict(NodeStatus.restore, "it is powering down and its VM is already gone")
        if node.has(Flag.POWER_DOWN):
            return leave("Slurm is about to power it down")
        if not node.has(Flag.POWERED_DOWN):
            return Verdict(NodeStatus.power_down, "it is DOWN and has no VM")
        return _powered_down(node, self.fleet.place(name).static)

    def _booting_without_machine(self, name: str, node: Node) -> Verdict:
        failure = _why_its_boot_failed(node)
        if failure and not node.has(Flag.POWERED_DOWN) and not node.is_rebooting:
            # Slurm would keep the node from every job until ResumeTimeout.
            return Verdict(NodeStatus.power_down, f"its boot has failed, after {failure}")
        nodeset = self.fleet.nodeset_of(name)
        may_be_made_again = nodeset is not None and nodeset.in_group
        if self.vm_ran_in_this_boot(name, node) and not (node.is_down or may_be_made_again):
            return _absent(node, "its VM ran, but has gone before its slurmd registered")
        return leave("it is powering up, and Slurm's ResumeProgram has yet to create its VM")

    def _up_without_machine(self, name: str, node: Node) -> Verdict:
        if node.has(Flag.POWER_DOWN) and not node.has_jobs:
            return leave("Slurm is about to power it down")
        if self._needs_no_down(node):
            if self.fleet.drained_by_person(node):
                return leave("it has no VM, and its drain rule has yet to act")
            return Verdict(NodeStatus.power_down, "it is drained and has no VM", risk=Risk.ABSENCE)
        if why := DELETES.get(self.stops.cause_of(name)):  # It was seen to go, so it has no risk.
            return _lost(node, Verdict(NodeStatus.unbacked, why))
        return _absent(node, "it is up in Slurm but has no VM")

    def _needs_no_down(self, node: Node) -> bool:
        """Whether the node has no job, and a drain that later passes act on.

        A DOWN must repeat the drain's reason, and could write it over one that a person just set.
        Those passes would then act on a node that is the person's.
        """
        if not (node.is_up and node.is_drained) or node.is_drained_by_us:
            return False
        if node.has_jobs or node.is_rebooting:
            return False
        return self.fleet.rule_for(node) is not None or not self.fleet.drained_by_person(node)

    # A node with a machine.

    def _with_machine(self, name: str, node: Node, machine: Machine) -> Verdict:
        its = f"its {machine.noun}"
        if machine.phase is Phase.UNKNOWN:
            return _unknown(node, machine)
        if machine.is_running:
            return _running(node, machine)
        if machine.mark is Mark.PENDING_STOP:
            return leave(f"{its} still runs, in a graceful shutdown")
        if self.fleet.is_parked(machine):
            if node.is_booting or node.is_off:
                return self._with_parked_tpu(name, node)
        elif node.has(Flag.POWERED_DOWN, Flag.POWERING_DOWN):
            return leave(f"it is powered down, or about to be, and {its} is {machine.phase.value}")
        return self._not_running(name, node, machine)

    def _not_running(self, name: str, node: Node, machine: Machine) -> Verdict:
        its = f"its {machine.noun}"
        # Beside a booting node, a machine that is going away is the previous one of that name.
        if machine.phase is Phase.STARTING or (node.is_booting and not machine.is_stopped):
            return leave(f"{its} is {machine.phase.value}")
        if machine.phase is Phase.REPAIRING:
            why = f"{its} is under repair in {machine.zone}"
            grace_ends = self.under_repair_since(name) + self.fleet.settings_of(name).repair_grace
            return _lost(node, Verdict(NodeStatus.terminated, why, not_before=grace_ends))
        cause = self.stops.cause_of(name)
        status = NodeStatus.preempted if cause is StopCause.PREEMPTION else NodeStatus.terminated
        return _lost(node, Verdict(status, self.stops.story(name, cause)))

    def _with_parked_tpu(self, name: str, node: Node) -> Verdict:
        """Stopped is how a preserved TPU is absent: the resume program starts it."""
        verdict = self._without_machine(name, node)
        if verdict.status is NodeStatus.resume:
            return verdict
        if verdict.status is NodeStatus.restore and node.has(Flag.POWERED_DOWN):
            return verdict._replace(why="it is out of service, with its preserved TPU stopped")
        return leave("its preserved TPU is stopped until the resume program starts it")


def _is_plainly_off(node: Node, phase: Phase | None) -> bool:
    has_a_flaw = node.has(Flag.POWERING_DOWN, Flag.INVALID_REG, Flag.NOT_RESPONDING)
    is_taken = node.is_down_or_drained or node.has_jobs
    return phase is None and node.is_off and not (has_a_flaw or is_taken)


def _is_plain(node: Node, phase: Phase | None) -> bool:
    is_in_service = phase is Phase.RUNNING and node.is_up
    return node.has_known_state and (is_in_service or _is_plainly_off(node, phase))


def _why_its_boot_failed(node: Node) -> str:
    if node.refusal:
        return f"{node.refusal} ({node.reason.text:.200})"
    return "the loss of its VM" if node.is_down_by_us else ""


def _powered_down(node: Node, is_static: bool) -> Verdict:
    if node.has_jobs and not node.is_down:
        return leave("a job was just placed on it, and Slurm is about to power it up")
    if node.has(Flag.INVALID_REG):
        # Slurm refuses `resume` here, but accepts it while the node is powering down.
        return Verdict(NodeStatus.power_down, "its registration was invalid and its VM is gone")
    if node.is_down:
        return Verdict(NodeStatus.restore, "it is DOWN and powered down, with no VM")
    if node.is_drained and not node.is_drained_by_us:
        return Verdict(NodeStatus.restore, "Slurm drained it for a fault of a VM that is gone")
    if is_static:
        return Verdict(NodeStatus.resume, "it is a static node and is powered down")
    if node.has(Flag.NOT_RESPONDING) and not node.is_drained:
        # No ping ever clears that flag from a node that is off, but powering it down does.
        why = "it is off but counts as not responding, so after a reload it would take no jobs"
        return Verdict(NodeStatus.power_down, why)
    return leave("it is powered down and has no VM")


def _without_node(machine: Machine | None, place: Place) -> Verdict:
    # A node that Slurm hides looks just like one that does not exist.
    if place.defined:
        return leave("the config defines it but Slurm does not list it, so it is left alone")
    if machine is None or machine.phase is Phase.STOPPING:
        return leave("it is in neither Slurm nor the config")
    if machine.phase is Phase.RUNNING:
        why = f"its {machine.noun} runs, but it is in neither Slurm nor the config"
        return Verdict(NodeStatus.orphan, why)
    return _unknown(None, machine)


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
            return Verdict(
                NodeStatus.restore,
                f"{its} is back, and only the DOWN that slurmsync set keeps jobs off it",
            )
    return leave(f"{its} is running")


def _absent(node: Node, why: str) -> Verdict:
    return _lost(node, Verdict(NodeStatus.unbacked, why, risk=Risk.ABSENCE))


def _lost(node: Node, verdict: Verdict) -> Verdict:
    if node.is_rebooting and not node.has_jobs:
        return leave("a reboot is under way")
    return verdict


def _unknown(node: Node | None, machine: Machine | None) -> Verdict:
    in_slurm = f"Slurm says {node.state}" if node else "Slurm has no such node"
    in_cloud = f"its {machine.noun} is {machine.status or 'blank'}" if machine else "it has no VM"
    return Verdict(NodeStatus.unknown, f"{in_slurm} and {in_cloud}")


def unknown_finding(name: str, verdict: Verdict, fleet: Fleet) -> Finding:
    """A delete is advised only for a VM of ours that was read clearly, and has no node."""
    node, machine = fleet.pair(name)
    subject = f"unknown: {verdict.why}"
    is_stray = node is None and machine and machine.ours and name not in fleet.unclear
    text = f"{THE_NODE} is in a state that slurmsync does not act on: {verdict.why}"
    cure = ". Delete the VM if nobody wants it" if is_stray else ""
    return Finding(FindingKind.UNKNOWN, text + cure, subject=subject, cause=subject)
