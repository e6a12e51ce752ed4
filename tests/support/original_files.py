"""Slurm's files in the forms that the original writes. Every cluster starts from those."""

import json
import re

import hostlist
import yaml

_HEADER = "# This file is managed by a script. Do not edit it.\n"
_NODES = re.compile(r"(?m)^(NodeName=\S+ State=CLOUD) (.*)$")


def rewrite(site, split):
    """Say what the installed files say, as the original would have."""
    etc = site.folder / "etc"
    for path in etc.glob("cloud*.conf"):
        lines = [line for line in path.read_text().splitlines() if not line.startswith("#")]
        path.write_text(_HEADER + "\n".join(lines) + "\n")
    if split:
        write_topology(site, {})
    else:
        conf = etc / "cloud.conf"
        conf.write_text(_NODES.sub(_with_default_line, conf.read_text()))


def _with_default_line(match):
    pairs = match[2].split()
    # Slurm refuses the tests' own addresses on a DEFAULT line.
    own = [pair for pair in pairs if pair.startswith(("Gres=", "NodeAddr=", "Port="))]
    size = [pair for pair in pairs if pair not in own]
    return f"NodeName=DEFAULT State=UNKNOWN {' '.join(size)}\n{' '.join([match[1], *own])}"


def write_topology(site, hosts):
    """Of the split layout's plain nodes, with its summary. `hosts` has each VM's physical host."""
    etc, leaves = site.folder / "etc", {}
    nodesets = re.findall(r"(?m)^NodeSet=(\S+) Nodes=(\S+)", (etc / "cloud.conf").read_text())
    for nodeset, nodes in nodesets:
        for name in hostlist.expand_hostlist(nodes):
            below = hosts[name].split("/")[1:3] if name in hosts else [f"ns_{nodeset}"]
            leaves.setdefault(("slurm-root", *below), []).append(name)
    switches = list(_switches(leaves, ("slurm-root",), "s0"))
    if (etc / "topology.yaml").is_symlink():
        (etc / "cloud_topology.yaml").write_text(_HEADER + _as_yaml(switches, leaves))
    else:
        (etc / "cloud_topology.conf").write_text(_HEADER + "".join(map(_as_line, switches)))
    down = [name for names in leaves.values() for name in names if name not in hosts]
    summary = {"physical_host": hosts, "down_nodes": down, "tpu_nodes": []}
    (etc / "cloud_topology.summary.json").write_text(json.dumps(summary))
    (etc / "cloud_topology.summary.json").chmod(0o600)


def _switches(leaves, path, name):
    """Depth first. Each is named for its position among its sorted siblings."""
    if path in leaves:
        yield {"switch": name, "nodes": hostlist.collect_hostlist(leaves[path])}
        return
    below = sorted({leaf[: len(path) + 1] for leaf in leaves if leaf[: len(path)] == path})
    names = [f"{name}_{position}" for position in range(len(below))]
    yield {"switch": name, "children": hostlist.collect_hostlist(names)}
    for child, its_name in zip(below, names, strict=True):
        yield from _switches(leaves, child, its_name)


def _as_line(switch):
    if "nodes" in switch:
        return f"SwitchName={switch['switch']} Nodes={switch['nodes']}\n"
    return f"SwitchName={switch['switch']} Switches={switch['children']}\n"


def _as_yaml(switches, leaves):
    """With one hall at most, so that no group of blocks needs padding."""
    blocks = {}
    for path, names in leaves.items():
        blocks.setdefault(path[2] if len(path) == 3 else "slurm-root", []).extend(names)
    entries = [
        {"block": f"{name[:10]}-165ac17", "nodes": hostlist.collect_hostlist(names)}
        for name, names in blocks.items()
    ]
    block = {"block_sizes": [18, 576], "blocks": entries}
    topologies = [
        {"topology": "topology/tree", "cluster_default": True, "tree": {"switches": switches}},
        {"topology": "topology/block", "cluster_default": False, "block": block},
    ]
    return yaml.safe_dump(topologies, sort_keys=False, explicit_start=True)
