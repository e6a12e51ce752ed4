"""Reads which stopped VMs are members of a managed group. Only a VM's metadata says so."""

from collections.abc import Iterable, Sequence

from slurmsync.features.nodes.stops import MOST_QUESTIONS, Stops
from slurmsync.gcp.instances import find_instances
from slurmsync.model.grouping import group
from slurmsync.model.machine import Machine, Phase
from slurmsync.reading.readers import Readers


def read_groups(readers: Readers, stops: Stops) -> dict[str, str]:
    """By name, and "" for a VM in no group. A VM that cannot be read is left out."""
    fleet = stops.fleet
    stopped = fleet.where(lambda node, phase: phase is Phase.STOPPED and not node.is_off)
    vms = [fleet.machines[name] for name in stopped if _is_unread(name, stops)]
    return _read(readers, vms) if len(vms) <= MOST_QUESTIONS else _by_samples(readers, vms)


def _is_unread(name: str, stops: Stops) -> bool:
    vm, loss = stops.fleet.machines[name], stops.loss_of(name)
    return vm.ours and not vm.is_tpu and (loss is None or loss.group is None)


def _by_samples(readers: Readers, vms: Sequence[Machine]) -> dict[str, str]:
    """A wave needs the quota for its starts.

    A nodeset moves into or out of a group at one moment, so if any of its VMs is a member, then
    its oldest or its newest is.
    """
    nodesets = group(vms, lambda vm: vm.name.rpartition("-")[0]).values()
    groups = _read(readers, (vm for alike in nodesets for vm in _oldest_and_newest(alike)))
    for alike in nodesets:
        samples = [groups.get(vm.name) for vm in _oldest_and_newest(alike)]
        if any(samples):
            groups |= _read(readers, (vm for vm in alike if vm.name not in groups))
        elif None not in samples:
            groups |= dict.fromkeys((vm.name for vm in alike), "")
    return groups


def _oldest_and_newest(vms: Sequence[Machine]) -> tuple[Machine, Machine]:
    by_age = sorted(vms, key=lambda vm: vm.created or 0)
    return by_age[0], by_age[-1]


def _read(readers: Readers, vms: Iterable[Machine]) -> dict[str, str]:
    zones = {vm.name: [vm.zone] for vm in vms}
    with readers.deadline.share(0.1):
        found = find_instances(readers.google, readers.cluster.name, zones, whole=zones)
    return {name: vm.group for name, vm in found.machines.items()}
