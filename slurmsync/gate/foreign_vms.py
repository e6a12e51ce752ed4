"""Two deployments can share a cluster's name. Only a VM's metadata tells them apart."""

from collections.abc import Iterable, Mapping

from slurmsync.model.fleet import Fleet
from slurmsync.model.machine import Machine, region_of
from slurmsync.model.observation import Observation


def foreign_among(machines: Iterable[Machine], seen: Observation) -> dict[str, str]:
    """Why each may be another's, by its id. Their metadata must have been read."""
    regions = {nodeset.region for nodeset in seen.cluster.nodesets.values()} - {""}

    def why_foreign(vm: Machine) -> str:
        if seen.bucket and vm.bucket not in ("", seen.bucket):
            return f"is another deployment's, from {vm.bucket:.200}"
        if not vm.bucket and regions and region_of(vm.zone) not in regions:
            return f"names no bucket, and no nodeset uses {region_of(vm.zone)}"
        return ""

    return {
        vm.id: f"its {vm.noun} has this cluster's label, but {why_foreign(vm)}"
        for vm in machines
        if why_foreign(vm)
    }


def still_there(known: Mapping[str, str], fleet: Fleet) -> dict[str, str]:
    sees_everything = fleet.sees_all_of(None) and not fleet.seen.snapshot.tpus_unreachable
    if not (known and sees_everything):
        return dict(known)
    return {vm.id: known[vm.id] for vm in fleet.machines.values() if vm.id in known}
