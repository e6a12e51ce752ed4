"""Reads where Slurm has been told that the VMs physically are."""

import json
from functools import cache
from pathlib import Path

from slurmsync.core.model.cluster import Kind
from slurmsync.core.model.memory import Memory
from slurmsync.core.model.node import Flag
from slurmsync.core.model.observation import Observation
from slurmsync.core.plans.topology import followed_hosts
from slurmsync.duties.readers import Readers
from slurmsync.files import read_if_present

# The original keeps the same file, so switching either way reloads nothing.
SUMMARY = "cloud_topology.summary.json"


def read(readers: Readers, seen: Observation, memory: Memory) -> Observation | None:
    hosts = followed_hosts(seen.snapshot.machines, seen)
    has_dyn = seen.settings.topology and seen.cluster.of_kind(Kind.DYN)
    if not (hosts or has_dyn):
        return None
    folder = Path(seen.cluster.output_dir)
    conf, told = read_if_present(folder / "cloud.conf") or b"", told_hosts(folder)
    if not (folder / "cloud_topology.yaml").exists():  # It and moves at run time came with 25.05.
        has_tree = b"\nTopologyPlugin=topology/tree" in conf
        if not (has_tree or seen.cluster.release.follows_slurm):
            return None  # The site keeps its own file.
        return seen._replace(told_hosts=told, needs_every_node_placed=has_tree)
    # A block, unlike a switch, cannot be added while the controller runs.
    is_ours = (folder / "topology.yaml").resolve() == (folder / "cloud_topology.yaml").resolve()
    live = is_ours and b"Topology=topology/block" not in conf
    places = _places(hosts if live else {}, told, seen) if is_ours else {}
    return seen._replace(told_hosts=told, places=places, moves_live=live)


def _places(hosts: dict[str, str], told: dict[str, str], seen: Observation) -> dict[str, str]:
    """Of the nodes that are elsewhere. Slurm shows a place only if it is not that of its file."""
    from slurmsync.render.switches import ROOT, name_of, physical

    @cache
    def path(rack: str) -> str:
        return (
            ":".join(["topology/tree", *map(name_of, parts)]) if (parts := physical(rack)) else ""
        )

    def place(host: str) -> str:
        return path("/".join(host.strip("/").split("/")[:2]))

    places = {}
    for name, node in seen.snapshot.nodes.items():
        unplaced = node.has(Flag.DYNAMIC) and not node.topology
        if name in hosts and place(hosts[name]) != (node.topology or place(told.get(name, ""))):
            places[name] = place(hosts[name])
        elif unplaced and (each := seen.cluster.locate(name).nodeset) and each.kind is Kind.DYN:
            places[name] = f"topology/tree:{ROOT}:ns_{each.name}"
    return {name: where for name, where in places.items() if where}


def told_hosts(folder: Path) -> dict[str, str]:
    """The physical hosts that the installed topology was rendered from."""
    try:
        hosts = json.loads(read_if_present(folder / SUMMARY) or b"{}")["physical_host"]
        return {name: host for name, host in hosts.items() if isinstance(host, str)}
    except (ValueError, LookupError, TypeError, AttributeError):
        return {}
