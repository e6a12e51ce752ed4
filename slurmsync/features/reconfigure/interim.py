"""The config in use while a new one waits for jobs: all that is new, and all that is to go."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from slurmsync.config.section import Section

_NODESETS = ("nodeset", "nodeset_tpu")
_STATIC, _DYNAMIC = "node_count_static", "node_count_dynamic_max"


def interim(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    """No node that is to go is static, and no partition that is to go takes new jobs."""
    config, before = deepcopy(dict(new)), Section(deepcopy(old), "the installed config")
    for kind in (*_NODESETS, "nodeset_dyn", "partitions"):
        config[kind] = config.get(kind) or {}
    for kind in _NODESETS:
        for name, was in before.sections(kind):
            entry = config[kind].setdefault(name, was.values | {_STATIC: 0, _DYNAMIC: 0})
            now = Section(entry, "the new config")
            if (size := _size(was)) > _size(now):
                entry[_DYNAMIC] = size - now.number(_STATIC)
                # slurmctld dies of a range, such as of ports, that has fewer values than nodes.
                conf = was.section("node_conf").values
                ranges = {key: conf[key] for key in conf if "[" in str(conf[key])}
                entry.update(
                    {"node_conf": now.section("node_conf").values | ranges} if ranges else {}
                )
    for name, was in before.sections("nodeset_dyn"):
        config["nodeset_dyn"].setdefault(name, was.values)
    for name, was in before.sections("partitions"):
        if name not in config["partitions"]:
            conf = was.section("partition_conf").values
            conf = {key: conf[key] for key in conf if key.lower() not in ("default", "state")}
            config["partitions"][name] = was.values | {"partition_conf": conf | {"State": "DRAIN"}}
        for kind in _NODESETS:  # Jobs may wait for these in this partition.
            entry, key = config["partitions"][name], f"partition_{kind}"
            if going := [each for each in was.texts(key) if each not in (new.get(kind) or ())]:
                entry[key] = list(dict.fromkeys([*(entry.get(key) or ()), *going]))
    return config


def _size(nodeset: Section) -> int:
    return nodeset.number(_STATIC) + nodeset.number(_DYNAMIC)
