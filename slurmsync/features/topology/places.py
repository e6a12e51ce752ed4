"""Where in the topology each node belongs."""

from collections.abc import Collection, Mapping
from functools import cache

from slurmsync.model.cluster import Kind
from slurmsync.model.fleet import Fleet
from slurmsync.model.node import Flag, Node
from slurmsync.model.pins import is_from_1_1, pin


def followed_hosts(fleet: Fleet) -> dict[str, str]:
    """By node. A repair has the hosts read even where the topology does not follow them."""
    if not fleet.seen.follows_hosts:
        return {}
    return {name: vm.host for name, vm in fleet.machines.items() if vm.host and vm.ours}


def rack_of(host: str) -> str:
    return "/".join(host.strip("/").split("/")[:2])


def places_of_vms(
    told: Mapping[str, str], fleet: Fleet, file_has_our_names: bool
) -> dict[str, str]:
    """Of the nodes that are elsewhere. Slurm shows a place only if it is not that of its file."""
    nodes, place_in = fleet.nodes, cache(_place_in)
    wanted = {name: place_in(rack_of(host)) for name, host in followed_hosts(fleet).items()}
    wanted = {name: place for name, place in wanted.items() if place and name in nodes}

    def present_place(name: str) -> str:
        return nodes[name].topology or place_in(rack_of(told.get(name, "")))

    moved = {name: place for name, place in wanted.items() if place != present_place(name)}
    return moved if file_has_our_names else _all_or_none(wanted, moved, nodes)


def _all_or_none(
    wanted: Mapping[str, str], moved: Collection[str], nodes: Mapping[str, Node]
) -> dict[str, str]:
    """The original has other names for the racks.

    Once one node goes by ours, all must, or Slurm would take two VMs in one rack to be far apart.
    """
    powered = (name for name in wanted if not nodes[name].is_off)
    if not any(name in moved or nodes[name].topology for name in powered):
        return {}
    return {name: place for name, place in wanted.items() if place != nodes[name].topology}


def _place_in(rack: str) -> str:
    from slurmsync.features.reconfigure.render.switches import name_of, physical

    below_root = physical(rack)[1:]
    return pin(*map(name_of, below_root)) if below_root else ""


def places_of_dyn_nodes(fleet: Fleet) -> dict[str, str]:
    """Of those that have no place, or one from slurmsync 1.1."""
    places = {}
    for name, node in fleet.nodes.items():
        if node.has(Flag.DYNAMIC) and (not node.topology or is_from_1_1(node.topology)):
            nodeset = fleet.nodeset_of(name)
            if nodeset and nodeset.kind is Kind.DYN:
                places[name] = pin(f"ns_{nodeset.name}")
    return places


def physical_hosts(told: Mapping[str, str], fleet: Fleet) -> dict[str, str]:
    """For a new file. A VM that cannot be seen keeps its place."""
    unseen = {name: host for name, host in told.items() if host and not fleet.has_seen(name)}
    seen = {name: host for name, host in followed_hosts(fleet).items() if fleet.place(name).defined}
    return unseen | seen


def summary(hosts: dict[str, str], fleet: Fleet) -> dict[str, object]:
    """In the form that the original keeps."""
    cluster, machines = fleet.cluster, fleet.machines
    names = {
        kind: [name for nodeset in cluster.of_kind(kind) for name in cluster.node_names(nodeset)]
        for kind in Kind
    }
    plain = names[Kind.VM] + names[Kind.GKE]
    return {
        "physical_host": {name: "" for name in plain if name in machines} | hosts,
        "down_nodes": [name for name in plain if name not in machines and name not in hosts],
        "tpu_nodes": names[Kind.TPU],
    }
