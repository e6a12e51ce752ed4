"""Reads where Slurm has been told that the VMs physically are."""

import json
from functools import cache
from pathlib import Path

from slurmsync.features.topology.rules import followed_hosts
from slurmsync.files import read_if_present
from slurmsync.model.cluster import Kind
from slurmsync.model.memory import Memory
from slurmsync.model.node import Flag
from slurmsync.model.observation import Observation
from slurmsync.model.pins import ROOT, SHARED_ROOT, is_from_1_1, pin
from slurmsync.model.situation import Situation
from slurmsync.reading.readers import Readers

# The original keeps the same file, so switching either way reloads nothing.
SUMMARY = "cloud_topology.summary.json"


def read(readers: Readers, seen: Observation, memory: Memory) -> Observation | None:
    if not seen.settings.topology:
        return None
    # Unlike the snapshot, a situation knows which VMs are another deployment's.
    hosts = followed_hosts(Situation(seen, memory).machines, seen)
    if not (hosts or seen.cluster.of_kind(Kind.DYN)):
        return None
    folder = Path(seen.cluster.output_dir)
    conf, told = read_if_present(folder / "cloud.conf") or b"", told_hosts(folder)
    if not (folder / "cloud_topology.yaml").exists():  # It and moves at run time came with 25.05.
        has_tree = b"\nTopologyPlugin=topology/tree" in conf
        if not (has_tree or seen.cluster.release.follows_slurm):
            return None  # The site keeps its own file.
        return seen._replace(told_hosts=told, needs_every_node_placed=has_tree)
    file = folder / "cloud_topology.yaml"
    if (folder / "topology.yaml").resolve() != file.resolve():
        return seen._replace(told_hosts=told)  # Slurm reads a file of the site's own.
    # A block, unlike a switch, cannot be added while the controller runs.
    live = b"Topology=topology/block" not in conf
    text = read_if_present(file) or b""
    places = _places_of_dyn_nodes(seen)
    if live:
        places |= _places_of_vms(hosts, told, seen, file_has_our_names=_has_switch(text, ROOT))
    lacks_root = not _has_switch(text, SHARED_ROOT)
    return seen._replace(told_hosts=told, places=places, moves_live=live, lacks_root=lacks_root)


def _has_switch(file: bytes, name: str) -> bool:
    return f"switch: {name}\n".encode() in file


def _places_of_vms(
    hosts: dict[str, str], told: dict[str, str], seen: Observation, file_has_our_names: bool
) -> dict[str, str]:
    """Of the nodes that are elsewhere. Slurm shows a place only if it is not that of its file."""
    from slurmsync.features.reconfigure.render.switches import name_of, physical

    @cache
    def place_of_rack(rack: str) -> str:
        below_root = physical(rack)[1:]
        return pin(*map(name_of, below_root)) if below_root else ""

    def place(host: str) -> str:
        return place_of_rack("/".join(host.strip("/").split("/")[:2]))

    nodes = seen.snapshot.nodes
    wanted = {name: place(host) for name, host in hosts.items() if name in nodes and place(host)}
    moved = {
        name: where
        for name, where in wanted.items()
        if where != (nodes[name].topology or place(told.get(name, "")))
    }
    if file_has_our_names:
        return moved
    # The original has other names for the racks. Once one node goes by ours, all must, or Slurm
    # would take two VMs in one rack to be far apart.
    one_goes_by_ours = any(
        not nodes[name].is_off and (name in moved or nodes[name].topology) for name in wanted
    )
    if not one_goes_by_ours:
        return {}
    return {name: where for name, where in wanted.items() if where != nodes[name].topology}


def _places_of_dyn_nodes(seen: Observation) -> dict[str, str]:
    """Of those that have no place, or one from slurmsync 1.1."""
    places = {}
    for name, node in seen.snapshot.nodes.items():
        if node.has(Flag.DYNAMIC) and (not node.topology or is_from_1_1(node.topology)):
            nodeset = seen.cluster.locate(name).nodeset
            if nodeset and nodeset.kind is Kind.DYN:
                places[name] = pin(f"ns_{nodeset.name}")
    return places


def told_hosts(folder: Path) -> dict[str, str]:
    """The physical hosts that the installed topology was rendered from."""
    try:
        hosts = json.loads(read_if_present(folder / SUMMARY) or b"{}")["physical_host"]
        return {name: host for name, host in hosts.items() if isinstance(host, str)}
    except (ValueError, LookupError, TypeError, AttributeError):
        return {}
