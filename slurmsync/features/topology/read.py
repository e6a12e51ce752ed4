"""Reads where Slurm has been told that the VMs physically are."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from slurmsync.features.reconfigure.topology_summary import told_hosts
from slurmsync.features.topology.places import followed_hosts, places_of_dyn_nodes, places_of_vms
from slurmsync.features.topology.state import TopologyReading
from slurmsync.files import read_if_present
from slurmsync.model.cluster import Kind
from slurmsync.model.fleet import Fleet
from slurmsync.model.pins import ROOT, SHARED_ROOT
from slurmsync.reading.readers import Readers


def read(readers: Readers, fleet: Fleet) -> list[NamedTuple] | None:
    if not (followed_hosts(fleet) or fleet.cluster.of_kind(Kind.DYN)):
        return None
    folder = Path(fleet.cluster.output_dir)
    cloud_conf = read_if_present(folder / "cloud.conf") or b""
    told = told_hosts(folder)
    if (folder / "cloud_topology.yaml").exists():  # It and moves at run time came with 25.05.
        return [_with_yaml(folder, cloud_conf, told, fleet)]
    has_tree = b"\nTopologyPlugin=topology/tree" in cloud_conf
    if not (has_tree or fleet.cluster.release.follows_slurm):
        return None  # The site keeps its own file.
    return [TopologyReading(told, needs_every_node_placed=has_tree)]


def _with_yaml(
    folder: Path, cloud_conf: bytes, told: Mapping[str, str], fleet: Fleet
) -> TopologyReading:
    file = folder / "cloud_topology.yaml"
    if (folder / "topology.yaml").resolve() != file.resolve():
        return TopologyReading(told)  # Slurm reads a file of the site's own.
    # A block, unlike a switch, cannot be added while the controller runs.
    moves_live = b"Topology=topology/block" not in cloud_conf
    text = read_if_present(file) or b""
    places = places_of_dyn_nodes(fleet)
    if moves_live:
        places |= places_of_vms(told, fleet, file_has_our_names=_has_switch(text, ROOT))
    return TopologyReading(told, places, moves_live, lacks_root=not _has_switch(text, SHARED_ROOT))


def _has_switch(file: bytes, name: str) -> bool:
    return f"switch: {name}\n".encode() in file
