"""The config in use while a new one waits for jobs: all that is new, and all that is to go."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from slurmsync.config.section import Section

_NODESETS = ("nodeset", "nodeset_tpu")
_STATIC, _DYNAMIC = "node_count_static", "node_count_dynamic_max"


def interim(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    """No node that is to go is static, and no partition that is to go takes new jobs."""
    config = deepcopy(dict(new))
    before = Section(deepcopy(old), "the installed config")
    for kind in (*_NODESETS, "nodeset_dyn", "partitions"):
        config[kind] = config.get(kind) or {}
    for kind in _NODESETS:
        for name, was in before.sections(kind):
            entry = config[kind].setdefault(name, was.values | {_STATIC: 0, _DYNAMIC: 0})
            _keep_nodes(entry, was)
    for name, was in before.sections("nodeset_dyn"):
        config["nodeset_dyn"].setdefault(name, was.values)
    for name, was in before.sections("partitions"):
        if name not in config["partitions"]:
            config["partitions"][name] = _drained(was)
        _keep_members(config["partitions"][name], was, new)
    return config


def _keep_nodes(nodeset: dict[str, Any], was: Section) -> None:
    """Bring a nodeset that shrinks back to its old size, with dynamic nodes."""
    now = Section(nodeset, "the new config")
    if _size(was) <= _size(now):
        return
    nodeset[_DYNAMIC] = _size(was) - now.number(_STATIC)
    # slurmctld dies of a range, such as of ports, that has fewer values than nodes.
    old_conf = was.section("node_conf").values
    ranges = {key: value for key, value in old_conf.items() if "[" in str(value)}
    if ranges:
        nodeset["node_conf"] = now.section("node_conf").values | ranges


def _drained(partition: Section) -> dict[str, Any]:
    conf = partition.section("partition_conf").values
    kept = {key: value for key, value in conf.items() if key.lower() not in ("default", "state")}
    return partition.values | {"partition_conf": kept | {"State": "DRAIN"}}


def _keep_members(partition: dict[str, Any], was: Section, new: Mapping[str, Any]) -> None:
    """Keep the nodesets that leave the config, since jobs may wait for them in this partition."""
    for kind in _NODESETS:
        key = f"partition_{kind}"
        staying = new.get(kind) or ()
        leaving = [name for name in was.texts(key) if name not in staying]
        if leaving:
            members = partition.get(key) or ()
            partition[key] = list(dict.fromkeys([*members, *leaving]))


def _size(nodeset: Section) -> int:
    return nodeset.number(_STATIC) + nodeset.number(_DYNAMIC)
