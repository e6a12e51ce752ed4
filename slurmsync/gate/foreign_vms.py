"""Two deployments can share a cluster's name. Only a VM's metadata tells them apart."""

from collections.abc import Iterable

from slurmsync.model.machine import Machine, region_of
from slurmsync.model.situation import Situation


def among(machines: Iterable[Machine], situation: Situation) -> dict[str, str]:
    """Why each may be another's, by its id. Their metadata must have been read."""
    ours, regions = situation.seen.bucket, {n.region for n in situation.cluster.nodesets.values()}
    regions.discard("")
    strangers = {}
    for machine in machines:
        its = f"its {machine.noun} has this cluster's label"
        if ours and machine.bucket not in ("", ours):
            strangers[machine.id] = (
                f"{its}, but is another deployment's, from {machine.bucket:.200}"
            )
        elif not machine.bucket and regions and region_of(machine.zone) not in regions:
            where = f"no nodeset uses {region_of(machine.zone)}"
            strangers[machine.id] = f"{its}, but names no bucket, and {where}"
    return strangers


def still_there(situation: Situation) -> dict[str, str]:
    known = situation.memory.strangers
    if not known or not situation.sees_all_of(None) or situation.seen.snapshot.tpus_unreachable:
        return dict(known)
    return {m.id: known[m.id] for m in situation.machines.values() if m.id in known}
