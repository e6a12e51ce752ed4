"""Reads which stopped VMs are members of a managed group. Only a VM's metadata says so."""

from collections.abc import Iterable, Sequence

from slurmsync.features.nodes.stops import MOST_QUESTIONS, loss_of
from slurmsync.gcp.instances import find_instances
from slurmsync.model.machine import Machine, Phase
from slurmsync.model.situation import Situation
from slurmsync.model.step import group
from slurmsync.reading.readers import Readers


def groups_of_stopped_vms(readers: Readers, situation: Situation) -> dict[str, str]:
    """By name, and "" for a VM in no group. A VM that cannot be read is left out."""
    stopped = situation.where(lambda node, phase: phase is Phase.STOPPED and not node.is_off)
    vms = [situation.machines[name] for name in stopped if _is_unread(name, situation)]
    if len(vms) <= MOST_QUESTIONS:
        return _read(readers, vms)

    # A wave needs the quota for its starts. A nodeset moves into or out of a group at one
    # moment, so if any of its VMs is a member, then its oldest or its newest is.
    nodesets = group(vms, lambda vm: vm.name.rpartition("-")[0]).values()
    groups = _read(readers, (vm for alike in nodesets for vm in _oldest_and_newest(alike)))
    for alike in nodesets:
        samples = [groups.get(vm.name) for vm in _oldest_and_newest(alike)]
        if any(samples):
            groups |= _read(readers, (vm for vm in alike if vm.name not in groups))
        elif None not in samples:
            groups |= dict.fromkeys((vm.name for vm in alike), "")
    return groups


def _is_unread(name: str, situation: Situation) -> bool:
    vm, loss = situation.machines[name], loss_of(name, situation)
    return vm.ours and not vm.is_tpu and (loss is None or loss.group is None)


def _oldest_and_newest(vms: Sequence[Machine]) -> tuple[Machine, Machine]:
    by_age = sorted(vms, key=lambda vm: vm.created or 0)
    return by_age[0], by_age[-1]


def _read(readers: Readers, vms: Iterable[Machine]) -> dict[str, str]:
    zones = {vm.name: [vm.zone] for vm in vms}
    with readers.deadline.share(0.1):
        found = find_instances(readers.google, readers.cluster.name, zones, whole=zones)
    return {name: vm.group for name, vm in found.machines.items()}
