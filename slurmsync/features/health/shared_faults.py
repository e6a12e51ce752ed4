"""Faults that several nodes of a nodeset share. They are one finding.

A new VM may have the fault too, so `clean_up` goes on only once one replacement has worked.
"""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from slurmsync.features.health.state import HealthState, NewVmTest, SharedFault
from slurmsync.model.action import Action, Topic
from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.fleet import Fleet
from slurmsync.model.grouping import group
from slurmsync.model.machine import Machine
from slurmsync.model.node import Flag, Node
from slurmsync.model.verdict import Verdict, ask_for, leave

_SEVERAL = 3


def fault_of(name: str, fleet: Fleet) -> str:
    """Such as "gpu: Low RealMemory", for a running machine that Slurm itself has taken out."""
    node, machine = fleet.pair(name)
    nodeset = fleet.nodeset_of(name)
    if not (node and machine and nodeset and machine.is_running and fleet.is_managed(name)):
        return ""
    if name in fleet.claims.old_vms and node.was_rejected:
        return ""  # That has a finding, and a cure, of its own.
    why = _why_slurm_took_it_out(node, fleet)
    return f"{nodeset.name}: {why}" if why else ""


def _why_slurm_took_it_out(node: Node, fleet: Fleet) -> str:
    if node.is_off or node.is_rebooting or node.has(Flag.POWER_DOWN):
        return ""
    if node.is_drained:
        # What follows differs from node to node: "(reported:7900 < 100.00% of configured:8000)".
        return re.split(r" ?[(:]", node.reason.text)[0] if fleet.drained_by_slurm(node) else ""
    return "slurmd does not answer" if _is_down_for_its_silence(node) else ""


def _is_down_for_its_silence(node: Node) -> bool:
    is_silent = node.is_down and node.has(Flag.NOT_RESPONDING) and not node.is_booting
    return is_silent and not (node.is_down_by_person or node.is_down_by_us)


def _out_with_a_machine(fleet: Fleet) -> list[str]:
    return fleet.where(lambda node, phase: phase and (node.is_drained or node.is_down))


def follow_shared_faults(known: Mapping[str, SharedFault], fleet: Fleet) -> dict[str, SharedFault]:
    """One lasts from when several nodes have it until none has."""
    faulty = group(sorted(_out_with_a_machine(fleet)), lambda name: fault_of(name, fleet))
    return {
        fault: _advance(known.get(fault) or SharedFault(), names, fleet)
        for fault, names in faulty.items()
        if fault and (fault in known or len(names) >= _SEVERAL)
    }


def _advance(row: SharedFault, faulty: list[str], fleet: Fleet) -> SharedFault:
    node, machine = fleet.pair(row.node)
    new_vm = machine if machine and machine.id != row.machine else None
    if row.trial is NewVmTest.FAILED or (new_vm and row.node in faulty):
        return row._replace(trial=NewVmTest.FAILED)
    if row.trial is NewVmTest.WORKED:
        return row
    if node and new_vm and node.is_up and node.takes_jobs(new_vm.phase):
        return _once_up(row, node, new_vm, [fleet.nodes[name] for name in faulty])
    return _until_up(row, faulty, new_vm, fleet)


def _once_up(row: SharedFault, node: Node, new_vm: Machine, faulty: list[Node]) -> SharedFault:
    # A prolog or an epilog fails only with a job.
    needs_a_job = any(each.is_drained and not each.was_rejected for each in faulty)
    idle_since = new_vm.id, str(node.last_busy)
    has_finished_a_job = row.idle[:1] == (new_vm.id,) and row.idle != idle_since
    if has_finished_a_job or not needs_a_job:
        return row._replace(trial=NewVmTest.WORKED)
    return row._replace(trial=NewVmTest.UP, idle=idle_since)


def _until_up(
    row: SharedFault, faulty: list[str], new_vm: Machine | None, fleet: Fleet
) -> SharedFault:
    node = fleet.nodes.get(row.node)
    if row.trial is NewVmTest.UP:
        return row
    if node and (new_vm or node.is_booting):
        return row._replace(trial=NewVmTest.BOOTING)
    if row.trial is NewVmTest.BOOTING:  # And its boot has come to nothing.
        return row._replace(trial=NewVmTest.FAILED) if fleet.has_seen(row.node) else row
    return _with_a_node_to_try(row, faulty, fleet)


def _with_a_node_to_try(row: SharedFault, faulty: list[str], fleet: Fleet) -> SharedFault:
    node, machine = fleet.pair(row.node)
    free = [name for name in faulty if not (fleet.nodes[name].has_jobs or fleet.hold_on(name))]
    old_vm_is_going = node and not (machine and machine.is_running)
    if old_vm_is_going or row.node in free or not free:
        return row
    return SharedFault(free[0], fleet.machines[free[0]].id)


class SharedFaultsRule(NamedTuple):
    fleet: Fleet
    faults: Mapping[str, SharedFault]

    def candidates(self) -> list[str]:
        if not self.faults:
            return []
        on_trial = [row.node for row in self.faults.values() if row.node in self.fleet.nodes]
        return _out_with_a_machine(self.fleet) + on_trial

    def judge(self, name: str, verdict: Verdict) -> Verdict:
        fault = fault_of(name, self.fleet)
        if row := self.faults.get(fault):
            notice = self._notice(name, fault, row)
            if verdict.action is Action.DELETE and not _may_get_a_new_vm(name, row):
                return leave(f"{verdict.why}, but it waits for the trial of {row.node}", notice)
            return verdict.telling(notice)
        if self._is_ready_for_its_trial(name):
            why = "it is the trial of whether a new VM ends its nodeset's shared fault"
            return ask_for(Action.POWER_UP, Topic.LEAK, why, risk=None)
        return verdict

    def _notice(self, name: str, fault: str, row: SharedFault) -> Finding:
        has_failed = row.trial is NewVmTest.FAILED
        tried = ", which a new VM did not help," if has_failed else ""
        cure = "resume the nodes"
        if has_failed and self.fleet.settings_of(name).clean_up:
            cure = "run `slurmsync retry`"
        text = f"shared fault{tried} in nodeset {fault}; mend its cause, then {cure}"
        return Finding(FindingKind.SHARED, text, subject=fault)

    def _is_ready_for_its_trial(self, name: str) -> bool:
        node, machine = self.fleet.pair(name)
        is_chosen = any(
            (r.node, r.trial) == (name, NewVmTest.WAITING) for r in self.faults.values()
        )
        if not (is_chosen and self.fleet.settings_of(name).clean_up and self.fleet.has_seen(name)):
            return False
        return node is not None and machine is None and node.takes_jobs(None)


def _may_get_a_new_vm(name: str, row: SharedFault) -> bool:
    return row.trial is NewVmTest.WORKED or (row.trial is NewVmTest.WAITING and name == row.node)


def end_failed_trials(
    state: HealthState, is_chosen: Callable[[str], bool]
) -> tuple[HealthState, list[str]]:
    """`is_chosen` is asked about nodesets."""
    failed = [fault for fault, row in state.shared_faults.items() if row.trial is NewVmTest.FAILED]
    nodesets = {fault: fault.partition(":")[0] for fault in failed}
    afresh = {fault: SharedFault() for fault in failed if is_chosen(nodesets[fault])}
    state = state._replace(shared_faults={**state.shared_faults, **afresh})
    return state, sorted({nodesets[fault] for fault in afresh})
