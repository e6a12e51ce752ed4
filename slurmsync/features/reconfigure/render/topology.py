"""The topology in Slurm's two forms: topology.conf, and from 25.05 topology.yaml."""

from collections import defaultdict
from collections.abc import Iterator

import yaml

from slurmsync.features.reconfigure.render.spec import SlurmSpec
from slurmsync.features.reconfigure.render.switches import (
    Leaves,
    Switch,
    name_of,
    switches,
    under_shared_root,
)
from slurmsync.features.reconfigure.render.syntax import document, line
from slurmsync.model.hostlists import compress
from slurmsync.model.pins import ROOT

TREE, BLOCK = "topology/tree", "topology/block"
_NODES_PER_BLOCK = 18  # One NVLink domain of 72 GPUs.
_BLOCKS_PER_GROUP = 32
_PAGE = 4096
_Dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)


def is_in_yaml(spec: SlurmSpec, slurm: tuple[int, ...]) -> bool:
    return spec.release.follows_slurm and slurm >= (25, 5)


def topology_conf(leaves: Leaves) -> str:
    return document(
        line({"SwitchName": switch.name, "Switches": switch.children, "Nodes": switch.nodes})
        for switch in switches(leaves)
    )


def topology_yaml(leaves: Leaves, blocks_by_default: bool) -> str:
    tree = {"switches": [_entry(switch) for switch in switches(under_shared_root(leaves))]}
    block = {
        "block_sizes": [_NODES_PER_BLOCK, _NODES_PER_BLOCK * _BLOCKS_PER_GROUP],
        "blocks": [{"block": name, "nodes": nodes} for name, nodes in _blocks(leaves)],
    }
    topologies = [
        {"topology": TREE, "cluster_default": not blocks_by_default, "tree": tree},
        {"topology": BLOCK, "cluster_default": blocks_by_default, "block": block},
    ]
    # Slurm wants `topology` to be the first key.
    text = document(yaml.dump(topologies, Dumper=_Dumper, sort_keys=False).splitlines())
    # The cluster's own scripts never leave Slurm a file that ends exactly on a page boundary.
    return text if len(text.encode()) % _PAGE else text + "\n"


def _entry(switch: Switch) -> dict[str, str]:
    below = {"children": switch.children} if switch.children else {"nodes": switch.nodes}
    return {"switch": switch.name, **below}


def _blocks(leaves: Leaves) -> Iterator[tuple[str, str]]:
    groups: defaultdict[str, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for path, nodes in leaves.items():
        group, block = path[1:] if len(path) == 3 else (ROOT, ROOT)
        groups[group][block] += nodes
    for group, blocks in groups.items():
        yield from ((name_of(block), compress(nodes)) for block, nodes in blocks.items())
        if len(groups) > 1:
            # Slurm makes larger blocks from neighbours in the list, so empty ones part the groups.
            padding = range(len(blocks), len(blocks) + -len(blocks) % _BLOCKS_PER_GROUP)
            yield from ((f"{name_of(group)}-p{position}", "") for position in padding)
