"""Reads what rendering needs from the cluster's config. No value that passes can add a line."""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from slurmsync.config.cluster import parse_cluster
from slurmsync.config.section import Section
from slurmsync.features.reconfigure.render.spec import (
    Conf,
    Controllers,
    Nodes,
    Partition,
    SlurmSpec,
    Template,
)
from slurmsync.features.reconfigure.render.templates import template
from slurmsync.model import harmless
from slurmsync.model.cluster import Cluster
from slurmsync.model.release import Release

# To Slurm, # starts a comment, a backslash may join two lines, and quotes go around a whole value.
_VALUE = re.compile(r'[^"#\\]*|"[^"#\\]*"')
_VALUE_WORDS = "one line without #, \\ or inner quotes"
_HOST = r"[A-Za-z0-9_.:-]+"
_LINK = r"(\S*/)?[a-z0-9-]+"
_TOPOLOGY = r"[0-9]{1,4}(x[0-9]{1,4}){0,3}"
_HOOKS = ("prolog", "epilog", "task_prolog", "task_epilog")
_MOST_NODES = 65_536  # In one range of a hostlist.


def parse_spec(config: Section, release: Release) -> SlurmSpec:
    cluster = parse_cluster(config)
    plain = {name: _plain(cluster, name, entry) for name, entry in _nodesets(config, "nodeset")}
    tpus = {name: _tpu(cluster, name, entry) for name, entry in _nodesets(config, "nodeset_tpu")}
    features = {
        name: entry.matching("nodeset_feature", r"[\w.:-]+", "the name of a feature")
        for name, entry in _nodesets(config, "nodeset_dyn")
    }
    if "slurm_conf_tpl" not in config:
        raise config.wrong("slurm_conf_tpl", "the template of slurm.conf")
    parameters = config.section("cloud_parameters")
    return SlurmSpec(
        source=config.source,
        release=release,
        name=cluster.name,
        project=cluster.project,
        plain=_not_empty(plain.values()),
        tpus=_not_empty(tpus.values()),
        features=features,
        partitions=tuple(_partitions(config, plain, features, tpus)),
        controllers=_controllers(config, cluster),
        parameters=_cloud_parameters(parameters),
        no_comma_params=parameters.flag("no_comma_params"),
        hooks=frozenset(hook for hook in _HOOKS if f"{hook}_scripts" in config),
        install_dir=_value(config, "install_dir"),
        slurm_auth=config.flag("enable_slurm_auth"),
        open_mpi="ompi_version" in config,
        cloud_sql="cloudsql_secret" in config,
        open_metrics=_flag_if_present(config, "enable_openmetrics"),
        async_reply=_flag_if_present(config.section("experimental"), "enable_async_reply"),
        slurm_conf=_template(config, "slurm_conf_tpl"),
        slurmdbd_conf=_template(config, "slurmdbd_conf_tpl"),
        cgroup_conf=_template(config, "cgroup_conf_tpl"),
    )


def parse_plain_nodesets(config: Section) -> list[Nodes]:
    """For a previous config, of which the rest no longer matters."""
    cluster = parse_cluster(config)
    return [_plain(cluster, name, entry) for name, entry in _nodesets(config, "nodeset")]


def _not_empty(nodesets: Iterable[Nodes]) -> tuple[Nodes, ...]:
    return tuple(nodes for nodes in nodesets if nodes.total)


def _cloud_parameters(section: Section) -> dict[str, str | None]:
    # Later releases add parameters that are mappings, which are not ours to judge.
    return {
        key: None if value is None else _value(section, key)
        for key, value in section.values.items()
        if not isinstance(value, dict)
    }


def _flag_if_present(section: Section, key: str) -> bool | None:
    return section.flag(key) if key in section.values else None


def _nodesets(config: Section, key: str) -> Iterator[tuple[str, Section]]:
    return ((entry.text("nodeset_name", name), entry) for name, entry in config.sections(key))


def _nodes(cluster: Cluster, name: str, entry: Section) -> Nodes:
    nodeset = cluster.nodesets[name]
    if nodeset.size > _MOST_NODES:
        problem = f"makes {nodeset.size:,} nodes, and Slurm allows {_MOST_NODES:,} in a range"
        raise entry.error("node_count_dynamic_max", problem)
    conf = _conf(entry.section("node_conf"), "nodename")
    return Nodes(name, nodeset.kind, f"{cluster.name}-{name}-", nodeset.static, nodeset.size, conf)


def _plain(cluster: Cluster, name: str, entry: Section) -> Nodes:
    return _nodes(cluster, name, entry)._replace(
        instance_template=entry.matching("instance_template", _LINK, "an instance template's link"),
        in_blocks=entry.text("accelerator_topology") == "1x72" and "reservation_name" in entry,
    )


def _tpu(cluster: Cluster, name: str, entry: Section) -> Nodes:
    nodes = _nodes(cluster, name, entry)._replace(zone=entry.text("zone"))
    accelerator = entry.section("accelerator_config")
    if "topology" in accelerator and "version" in accelerator:
        topology = accelerator.matching("topology", _TOPOLOGY, "a topology such as 2x2x4")
        return nodes._replace(tpu_topology=topology)
    return nodes._replace(tpu_type=entry.matching("node_type", r"[\w-]+", "a type such as v3-8"))


def _partitions(
    config: Section, plain: dict[str, Nodes], dyn: Collection[str], tpus: dict[str, Nodes]
) -> Iterator[Partition]:
    names = set()
    for key, entry in config.sections("partitions"):
        name = entry.text("partition_name", key)
        if not re.fullmatch(r"[\w.-]+", name) or name.upper() == "DEFAULT":
            shown = harmless.yaml_value("partition_name", name)
            raise entry.error("partition_name", f"Slurm cannot call a partition {shown[:60]!r}")
        if name in names:
            raise entry.error("partition_name", f"another partition is called {name} too")
        names.add(name)
        yield Partition(
            name,
            plain=_not_empty(plain[member] for member in _members(entry, "nodeset", plain)),
            dyn=_members(entry, "nodeset_dyn", dyn),
            tpus=_not_empty(tpus[member] for member in _members(entry, "nodeset_tpu", tpus)),
            job_exclusive=entry.flag("enable_job_exclusive"),
            conf=_conf(entry.section("partition_conf"), "partitionname"),
        )


def _members(partition: Section, kind: str, known: Collection[str]) -> tuple[str, ...]:
    key = f"partition_{kind}"
    names = tuple(dict.fromkeys(partition.texts(key)))
    for name in names:
        if name not in known:
            shown = harmless.yaml_value(key, name)
            raise partition.error(key, f"there is no {kind} called {shown[:60]!r}")
    return names


def _controllers(config: Section, cluster: Cluster) -> Controllers:
    def host(key: str, default: str = "") -> str:
        return config.matching(key, _HOST, "a host name or an address", default)

    ports = r"[0-9]+(-[0-9]+)?"
    return Controllers(
        host=host("slurm_control_host", f"{cluster.name}-controller"),
        port=config.matching("slurm_control_host_port", ports, "a port or a range", "6820-6830"),
        address=host("slurm_control_addr"),
        backup=host("slurm_backup_controller_name"),
        backup_address=host("slurm_backup_controller_ip"),
        accounting_backup=host("accounting_storage_backup_host"),
        has_attachment="controller_network_attachment" in config,
    )


def _template(config: Section, key: str) -> Template:
    return template(f"{config.source}: {key}", config.text(key))


def _conf(section: Section, reserved: str) -> Conf:
    """node_conf or partition_conf."""
    conf = {}
    for key in section.values:
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", key) or key.lower() == reserved:
            raise section.error(key, "not a key that can be set here")
        if key.lower() == "memspeclimit" and key in section:  # DefMemPerCPU is computed from it.
            conf[key] = str(section.number(key, most=10**9))
        else:
            conf[key] = _value(section, key)
    return conf


def _value(section: Section, key: str) -> str:
    if key not in section:
        return ""
    value = section.values[key]
    text = ",".join(section.texts(key)) if isinstance(value, list) else _spelled(value)
    if isinstance(value, dict) or not (text.isprintable() and _VALUE.fullmatch(text)):
        raise section.wrong(key, _VALUE_WORDS)
    return text


def _spelled(value: Any) -> str:
    if isinstance(value, bool):
        return "YES" if value else "NO"
    return re.sub(r"\A([0-9]+)\.0+\Z", r"\1", str(value).strip())
