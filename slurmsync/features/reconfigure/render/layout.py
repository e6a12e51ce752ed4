"""Reads back from Slurm's files which nodes and partitions they define, and of what size."""

import re
from collections.abc import Iterable, Iterator

from slurmsync.features.reconfigure.render import syntax
from slurmsync.features.reconfigure.render.check import names_in
from slurmsync.features.reconfigure.render.sizes import ALL_KEYS
from slurmsync.features.reconfigure.render.spec import Conf
from slurmsync.model.layout import Layout, NodeSize, Resources

_GPUS = re.compile(r"(?:^|,)gpu(?::[A-Za-z][\w.-]*)?:([0-9]{1,6})(?=,|$)")


def layout_in(texts: Iterable[str], gres_conf: str = "") -> Layout:
    lines = [pairs for text in texts for pairs in syntax.parse(text)]
    gpu_types = _gpu_types(gres_conf)
    nodes = {
        name: size._replace(gpu_type=gpu_types[name]) if name in gpu_types else size
        for names, size in _node_lines(lines)
        for name in names
    }
    partitions = {pairs["partitionname"] for pairs in lines if "partitionname" in pairs}
    return Layout(nodes, frozenset(name for name in partitions if name.upper() != "DEFAULT"))


def _gpu_types(gres_conf: str) -> dict[str, str]:
    """By node."""
    return {
        name: pairs.get("type", "")
        for pairs in syntax.parse(gres_conf)
        for name in names_in(pairs.get("nodename", ""))
    }


def _node_lines(lines: Iterable[dict[str, str]]) -> Iterator[tuple[list[str], NodeSize]]:
    default = {"boards": "1"}
    for pairs in lines:
        if "nodename" not in pairs:
            continue
        if pairs["nodename"].upper() == "DEFAULT":
            default |= pairs
        else:
            yield names_in(pairs["nodename"]), _size(default | pairs)


def _size(pairs: Conf) -> NodeSize:
    def number(key: str) -> int:
        return int(pairs[key]) if re.fullmatch("[0-9]{1,9}", pairs.get(key, "")) else 0

    sockets = number("boards") * number("socketsperboard") or number("sockets")
    gpus = sum(map(int, _GPUS.findall(pairs.get("gres", ""))))
    values = tuple(pairs.get(key, "").lower() for key in sorted(ALL_KEYS))
    return NodeSize(Resources(sockets * number("corespersocket"), gpus), values)
