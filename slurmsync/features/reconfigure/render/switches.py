"""Which switch each node hangs from.

A path leads from a root to a leaf switch. Each of its parts is unique in the whole tree, and a
switch's name depends on that part alone, so it stays the same while other hosts come and go.
"""

import hashlib
import math
from base64 import b32encode
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from slurmsync.features.reconfigure.render.facts import Fabric
from slurmsync.features.reconfigure.render.spec import Nodes, SlurmSpec
from slurmsync.model.hostlists import compress
from slurmsync.model.pins import ROOT, SHARED_ROOT

Path = tuple[str, ...]
Leaves = Mapping[Path, list[str]]  # The nodes on each leaf switch.
_CHIPS_PER_VM = 4


class Switch(NamedTuple):
    """Has at most one of the two hostlists."""

    name: str
    children: str
    nodes: str


def place(spec: SlurmSpec, fabric: Fabric) -> Leaves:
    leaves: defaultdict[Path, list[str]] = defaultdict(list)
    for nodes in spec.plain:
        for path, node in _vm_paths(nodes, fabric, spec.split):
            leaves[path].append(node)
    for nodes in spec.tpus:
        for path, node in _tpu_paths(nodes, fabric, spec.split):
            leaves[path].append(node)
    return dict(sorted(leaves.items()))


def _vm_paths(nodes: Nodes, fabric: Fabric, split: bool) -> Iterator[tuple[Path, str]]:
    """A node hangs from its rack if that is known, and else from its nodeset's switch."""
    home = (ROOT, f"ns_{nodes.name}") if split else ("nodeset-root", nodes.name)
    for index in range(nodes.total):
        node = f"{nodes.prefix}{index}"
        host = fabric.physical_hosts.get(node, "") if split else ""
        yield physical(host) or home, node


def _tpu_paths(nodes: Nodes, fabric: Fabric, split: bool) -> Iterator[tuple[Path, str]]:
    """The cluster's resume program learns from a leaf which nodes share one TPU."""
    home = ("tpu-root", f"ns_{nodes.name}") if split else ("nodeset_tpu-root", nodes.name)
    vms = _vms_per_tpu(fabric.tpu_topologies[nodes.name])
    for number, indexes in enumerate(_groups(nodes, vms)):
        path = (*home, f"{nodes.name}-{number}") if vms > 1 else home
        for index in indexes:
            yield path, f"{nodes.prefix}{index}"


def under_shared_root(leaves: Leaves) -> Leaves:
    """For a file in which nodes can be pinned."""
    renamed = {
        (SHARED_ROOT, *path[1:]) if path[0] == ROOT else path: nodes
        for path, nodes in leaves.items()
    }
    # The pins of slurmsync 1.1 start with ROOT, so that name stays as an empty switch.
    return renamed | {(SHARED_ROOT, ROOT): []}


def switches(leaves: Leaves) -> Iterator[Switch]:
    """Depth first."""
    children: defaultdict[Path, set[str]] = defaultdict(set)
    for path in leaves:
        for depth in range(1, len(path)):
            children[path[:depth]].add(name_of(path[depth]))
    for path in sorted([*children, *leaves]):
        below, nodes = children.get(path, ()), leaves.get(path, ())
        yield Switch(name_of(path[-1]), compress(below), compress(nodes))


def name_of(part: str) -> str:
    """Google's ids are long, and are not ours to trust in a file, so only their hash is shown."""
    if not part.startswith("/"):
        return part
    digest = hashlib.sha256(ascii(part).encode()).digest()
    # Base 32 has no zeros, which a hostlist could take for padding.
    return "h_" + b32encode(digest).decode().lower()[:10]


def physical(host: str) -> Path:
    match [part for part in host.split("/") if part]:
        case [cluster, rack, *_]:
            return (ROOT, f"/{cluster}", f"/{cluster}/{rack}")
    return ()


def _vms_per_tpu(topology: str) -> int:
    return max(1, math.prod(map(int, topology.split("x"))) // _CHIPS_PER_VM)


def _groups(nodes: Nodes, vms: int) -> Iterator[range]:
    for indexes in (range(nodes.static), range(nodes.static, nodes.total)):
        for start in range(0, len(indexes), vms):
            yield indexes[start : start + vms]
