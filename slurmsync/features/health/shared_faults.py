"""Faults that several nodes of a nodeset share. A new VM may have them too, so one is tried."""

import re

from slurmsync.features.health import troubles
from slurmsync.features.reconfigure.old_vms import was_rejected
from slurmsync.model.machine import Phase
from slurmsync.model.memory import SharedFault, Trial
from slurmsync.model.node import Flag, Node
from slurmsync.model.situation import Situation
from slurmsync.model.step import group

_SEVERAL = 3


def fault_of(name: str, situation: Situation) -> str:
    """Such as "gpu: Low RealMemory", for a running machine that Slurm itself has taken out."""
    (node, machine), nodeset = situation.pair(name), situation.nodeset_of(name)
    if not (node and machine and nodeset and machine.phase is Phase.RUNNING) or node.is_off:
        return ""
    if not situation.is_managed(name) or node.is_rebooting or node.has(Flag.POWER_DOWN):
        return ""
    if name in situation.memory.old_vms and was_rejected(node):
        return ""  # That has a finding, and a cure, of its own.
    if node.is_drained:
        by_slurm = node.reason.text.startswith(situation.settings_of(name).slurm_drain_reasons)
        # What follows differs from node to node: "(reported:7900 < 100.00% of configured:8000)".
        return f"{nodeset.name}: {re.split(r' ?[(:]', node.reason.text)[0]}" if by_slurm else ""
    silent = node.is_down and node.has(Flag.NOT_RESPONDING) and not node.is_booting
    ours = node.is_down_by_person or node.is_down_by_us
    return f"{nodeset.name}: slurmd does not answer" if silent and not ours else ""


def follow(situation: Situation) -> dict[str, SharedFault]:
    """One lasts from when several nodes have it until none has."""
    out = situation.where(lambda node, phase: phase and (node.is_drained or node.is_down))
    known = situation.memory.shared_faults
    return {
        fault: _next(known.get(fault) or SharedFault(), names, situation)
        for fault, names in group(sorted(out), lambda name: fault_of(name, situation)).items()
        if fault and (fault in known or len(names) >= _SEVERAL)
    }


def _next(row: SharedFault, names: list[str], situation: Situation) -> SharedFault:
    node, machine = situation.pair(row.node)
    is_new = machine is not None and machine.id != row.machine
    if row.trial is Trial.FAILED or (is_new and row.node in names):
        return row._replace(trial=Trial.FAILED)
    if row.trial is Trial.WORKED:
        return row
    if node and is_new and machine and node.is_up and troubles.takes_jobs(node, machine.phase):
        # A prolog or an epilog fails only with a job.
        needs_job = any(_is_drained_by_a_job(situation.nodes[name]) for name in names)
        if not needs_job or (row.idle[:1] == (machine.id,) and row.idle[1] != str(node.last_busy)):
            return row._replace(trial=Trial.WORKED)
        return row._replace(trial=Trial.UP, idle=(machine.id, str(node.last_busy)))
    if row.trial is Trial.UP:
        return row
    if node and (is_new or node.is_booting):
        return row._replace(trial=Trial.BOOTING)
    if row.trial is Trial.BOOTING:  # And its boot has come to nothing.
        return row._replace(trial=Trial.FAILED) if situation.has_seen(row.node) else row
    free = [n for n in names if not (situation.nodes[n].has_jobs or situation.hold_on(n))]
    is_going = node and not (machine and machine.phase is Phase.RUNNING)
    if is_going or row.node in free or not free:
        return row
    return SharedFault(free[0], situation.machines[free[0]].id)


def _is_drained_by_a_job(node: Node) -> bool:
    return node.is_drained and not was_rejected(node)
