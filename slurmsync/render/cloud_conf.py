"""cloud.conf: the nodes, the partitions, and how Slurm powers them up and down."""

from slurmsync.render.blueprint import Blueprint, Conf, Nodes, Partition
from slurmsync.render.facts import Facts
from slurmsync.render.installed import stamp
from slurmsync.render.parameters import parameters
from slurmsync.render.sizes import Size
from slurmsync.render.syntax import document, line, look_up, override
from slurmsync.render.topology import BLOCK, TREE

# In the single-file layout, login nodes register themselves as nodes with this feature.
_LOGIN = "x-login"
_LOGIN_LINES = (
    f"NodeSet={_LOGIN} Feature={_LOGIN}",
    f"PartitionName={_LOGIN} Nodes={_LOGIN} State=UP DefMemPerCPU=1 Hidden=YES RootOnly=YES",
)
_LEAST_MEMORY_PER_CPU = 100


def cloud_conf(blueprint: Blueprint, facts: Facts) -> str:
    return document(
        _one_per_line(parameters(blueprint, facts)),
        () if blueprint.split else _LOGIN_LINES,
        *(_plain(nodes, facts.sizes[nodes.name], blueprint.split) for nodes in blueprint.plain),
        [line({"NodeSet": name, "Feature": value}) for name, value in blueprint.features.items()],
        *(_nodeset(nodes, nodes.conf, blueprint.split) for nodes in blueprint.tpus),
        [_partition(partition, blueprint, facts) for partition in blueprint.partitions],
        _one_per_line(_never_suspended(blueprint)),
    )


def _one_per_line(conf: Conf) -> list[str]:
    return [line({key: value}) for key, value in conf.items()]


def _plain(nodes: Nodes, size: Size, split: bool) -> list[str]:
    conf = override(size.conf, nodes.conf)
    if size.gpus.number and not split:  # In this layout node_conf cannot hide real GPUs.
        conf = override(conf, {"Gres": size.conf["Gres"]})
    return [stamp(nodes), *_nodeset(nodes, conf, split)]


def _nodeset(nodes: Nodes, conf: Conf, split: bool) -> list[str]:
    if not split:  # In this layout node_conf cannot change the state.
        conf = override(conf, {"State": "CLOUD"})
    # One full line, because NodeName=DEFAULT would leak its values to later nodesets.
    return [
        line(override({"NodeName": nodes.hostlist, "State": "CLOUD"}, conf)),
        line({"NodeSet": nodes.name, "Nodes": nodes.hostlist}),
    ]


def _partition(partition: Partition, blueprint: Blueprint, facts: Facts) -> str:
    plain, tpus = ([nodes.name for nodes in each] for each in (partition.plain, partition.tpus))
    memory = [_memory_per_cpu(n, facts.sizes[n.name], blueprint.split) for n in partition.plain]
    conf = {
        "PartitionName": partition.name,
        "Nodes": ",".join([*plain, *partition.dyn, *tpus]),
        "State": "UP",
        "DefMemPerCPU": str(max(_LEAST_MEMORY_PER_CPU, min(memory, default=0))),
        "SuspendTime": "300",
        "Oversubscribe": "Exclusive" if partition.job_exclusive or tpus else "",
        "PowerDownOnIdle": "YES" if partition.job_exclusive and not partition.dyn else "",
    }
    if facts.since_25_05 and blueprint.plain:
        conf["Topology"] = BLOCK if partition.in_blocks else TREE
    return line(override(conf, partition.conf))


def _memory_per_cpu(nodes: Nodes, size: Size, split: bool) -> int:
    reserved = int(look_up(nodes.conf, "MemSpecLimit") or 0) if split else 0
    return (int(size.conf["RealMemory"]) - reserved) // int(size.conf["CPUs"])


def _never_suspended(blueprint: Blueprint) -> Conf:
    static = [n.first(n.static) for n in (*blueprint.plain, *blueprint.tpus) if n.static]
    # Somebody else makes the VMs of a dyn nodeset, so Slurm could not bring one back.
    partitions = [partition.name for partition in blueprint.partitions if partition.dyn]
    return {
        "SuspendExcNodes": ",".join(static),
        "SuspendExcParts": ",".join(partitions if blueprint.split else [_LOGIN, *partitions]),
    }
