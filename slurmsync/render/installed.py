"""Keeps what the installed cloud.conf has: its sizes, and whatever we have no rule for.

The rules for sizes changed between releases of the cluster's scripts, and a size that differs from
the one slurmd reports drains the node. So a size is worked out again only when its inputs change.
"""

import hashlib
import re
from collections.abc import Collection, Iterable, Mapping

from slurmsync.render import syntax
from slurmsync.render.sizes import KEYS, Size
from slurmsync.render.spec import Conf, Nodes

_SIZE_KEYS = {key.lower() for key in KEYS}
_PREFIX = re.compile(r"(.+?-)(?:\[|[0-9]+(?:,|$))")
_STAMP = re.compile(r"^# Size of (\S+), for inputs ([0-9a-f]+)$", re.MULTILINE)
_NUMBER = re.compile(r"[1-9][0-9]{0,17}")
KEPT = "# Kept from the file that was installed, since slurmsync has no rule for them."


def without_a_rule(cloud_conf: str, keys: Collection[str]) -> list[str]:
    """The lines that a later release of the cluster's scripts, or a person, has put there."""
    known = {"nodename", "nodeset", "partitionname", *map(str.lower, keys)}
    rows = filter(None, map(str.strip, syntax.rows(cloud_conf)))
    kept = [row for row in rows if re.split(r"[\s=]", row)[0].lower() not in known]
    return kept and [KEPT, *kept]


def words_of(cloud_conf: str, key: str) -> list[str]:
    values = [pairs[key.lower()] for pairs in syntax.parse(cloud_conf) if key.lower() in pairs]
    return values[-1].split(",") if values and values[-1] else []


def as_installed(plain: Iterable[Nodes], cloud_conf: str, gres_conf: str) -> dict[str, Size]:
    """Of those nodesets that the files give a whole size."""
    lines, sizes = _node_lines(cloud_conf), {}
    for nodes in plain:
        conf = {key: lines.get(nodes.prefix, {}).get(key.lower(), "") for key in KEYS}
        mine = (p for p in syntax.parse(gres_conf) if nodes.prefix in p.get("nodename", ""))
        if _is_whole(conf):
            sizes[nodes.name] = Size(conf, next(mine, {}).get("type", ""))
    return sizes


def stamp(nodes: Nodes) -> str:
    """A comment that ties a size to its inputs.

    After a reconfigure that was cut short, the local config may not be the one cloud.conf is from.
    """
    return f"# Size of {nodes.name}, for inputs {_inputs(nodes)}"


def keep_sizes(
    sizes: Mapping[str, Size], plain: Iterable[Nodes], before: Iterable[Nodes], cloud_conf: str
) -> dict[str, Size]:
    """`before` is the previous config's nodesets, and `cloud_conf` the installed file."""
    inputs = {nodes.name: _inputs(nodes) for nodes in before} | dict(_STAMP.findall(cloud_conf))
    installed = _node_lines(cloud_conf)
    return dict(sizes) | {
        nodes.name: _kept(sizes[nodes.name], nodes, installed[nodes.prefix])
        for nodes in plain
        if nodes.prefix in installed and inputs.get(nodes.name) == _inputs(nodes)
    }


def _inputs(nodes: Nodes) -> str:
    pairs = ((key.lower(), value) for key, value in nodes.conf.items())
    # A null matters only where there is a key for it to drop.
    conf = sorted((key, value) for key, value in pairs if value or key in _SIZE_KEYS)
    return hashlib.sha256(ascii((nodes.instance_template, conf)).encode()).hexdigest()[:12]


def _node_lines(cloud_conf: str) -> dict[str, Conf]:
    """By the prefix of their nodes' names."""
    lines: dict[str, Conf] = {}
    default: dict[str, str] = {}
    for pairs in syntax.parse(cloud_conf):
        name = pairs.get("nodename", "")
        if name.upper() == "DEFAULT":
            default = pairs  # Slurm would add to the last one, which leaks between nodesets.
        elif prefix := _PREFIX.match(name):
            lines[prefix[1]] = default | pairs
    return lines


def _kept(size: Size, nodes: Nodes, installed: Conf) -> Size:
    # Where node_conf has the last word, the installed value is only its echo.
    overridden = {key.lower() for key in nodes.conf}
    kept = {key: installed.get(key.lower(), "") for key in KEYS if key.lower() not in overridden}
    conf = {**size.conf, **kept}
    return size._replace(conf=conf) if _is_whole(conf) else size


def _is_whole(conf: Conf) -> bool:
    return all(_NUMBER.fullmatch(conf[key]) for key in ("RealMemory", "CPUs"))
