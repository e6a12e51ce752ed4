"""Deletion protection keeps a held VM where Slurm's power saving cannot be kept off its node.

The suspend program's delete is then refused. Only a protection that we set is ever lifted.
"""

from collections.abc import Iterator

from slurmsync.features.nodes import restarts as retries
from slurmsync.gate import requests as operations
from slurmsync.model.decision import Decision
from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.machine import Machine, Phase
from slurmsync.model.node import Flag
from slurmsync.model.situation import Situation
from slurmsync.model.step import Action, Step, Topic, group


def exposed(situation: Situation, can_be_spared: bool) -> list[str]:
    """The held nodes that Slurm may power down."""

    def is_exposed(name: str) -> bool:
        node, hold = situation.nodes[name], situation.hold_on(name)
        nodeset, _, is_static = situation.place(name)
        if not (hold and hold.owner and nodeset and situation.is_managed(name)) or node.is_off:
            return False
        if nodeset.exclusive or node.has(Flag.POWER_DOWN):
            return True
        # After a takeover, the standby's own files say which nodes are spared.
        stays_spared = can_be_spared and not situation.cluster.backup_controller
        return not (is_static or stays_spared)

    return sorted(filter(is_exposed, situation.nodes)) if situation.holds else []


def plan(situation: Situation, can_be_spared: bool) -> Decision:
    vms = {name: situation.machines.get(name) for name in exposed(situation, can_be_spared)}
    open_to_deletion = {
        name: vm
        for name, vm in vms.items()
        if vm and vm.ours and not vm.protected and vm.phase is not Phase.STOPPING
    }
    why = "it is held, and Slurm may power its node down"
    steps = [
        Step(Action.PROTECT, name, Topic.HOLD, why, situation.nodes[name], vm)
        for name, vm in open_to_deletion.items()
        if _can_be_protected(name, vm, situation)
    ]
    steps += _lifts(situation)
    memory = situation.memory
    steps = [operations.in_turn(s, memory.operations, memory.retries, situation.now) for s in steps]
    obstacles = group(open_to_deletion, lambda n: _obstacle(n, open_to_deletion[n], situation))
    findings = [
        Finding(
            FindingKind.EXPOSED, f"the hold cannot keep its machine from Slurm: {why}", tuple(names)
        )
        for why, names in obstacles.items()
        if why
    ]
    return Decision(memory, steps, findings)


def _can_be_protected(name: str, machine: Machine, situation: Situation) -> bool:
    nodeset = situation.nodeset_of(name)
    return not (machine.is_tpu or (nodeset and nodeset.in_group))


def _obstacle(name: str, machine: Machine, situation: Situation) -> str:
    if not _can_be_protected(name, machine, situation):
        return "Google has no deletion protection for a TPU or a member of a managed group"
    retry = retries.retry_of(machine, situation)
    return "its deletion protection failed" if retry and retry.action is Action.PROTECT else ""


def _lifts(situation: Situation) -> Iterator[Step]:
    for name, vm_id in situation.seen.holds.protected.items():
        node, vm = situation.pair(name)
        if vm and vm.id == vm_id and vm.protected and not situation.hold_on(name):
            yield Step(Action.UNPROTECT, name, Topic.HOLD, "its hold has ended", node, vm)


def lifted(situation: Situation) -> set[str]:
    """The nodes whose protection is no longer ours to lift: it is off, or their VM is gone."""
    over = set()
    for name, vm_id in situation.seen.holds.protected.items():
        vm = situation.machines.get(name)
        may_yet_be_set = situation.hold_on(name) or name in situation.memory.operations
        is_off = vm is not None and not (vm.protected or may_yet_be_set)
        if is_off or retries.is_gone(name, vm_id, situation):
            over.add(name)
    return over
