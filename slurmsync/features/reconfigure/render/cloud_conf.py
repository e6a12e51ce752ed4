"""cloud.conf: the nodes, the partitions, and how Slurm powers them up and down."""

from slurmsync.features.reconfigure.render.facts import Facts
from slurmsync.features.reconfigure.render.installed import without_a_rule
from slurmsync.features.reconfigure.render.kept_sizes import stamp
from slurmsync.features.reconfigure.render.parameters import parameters
from slurmsync.features.reconfigure.render.sizes import Size
from slurmsync.features.reconfigure.render.spec import Conf, Nodes, Partition, SlurmSpec
from slurmsync.features.reconfigure.render.syntax import document, line, look_up, override
from slurmsync.features.reconfigure.render.topology import BLOCK, TREE, is_in_yaml

# In early releases, login nodes register themselves as nodes with this feature.
_LOGIN = "x-login"
_LOGIN_LINES = (
    f"NodeSet={_LOGIN} Feature={_LOGIN}",
    f"PartitionName={_LOGIN} Nodes={_LOGIN} State=UP DefMemPerCPU=1 Hidden=YES RootOnly=YES",
)
_LEAST_MEMORY_PER_CPU = 100


def cloud_conf(spec: SlurmSpec, facts: Facts) -> str:
    settings = parameters(spec, facts)
    exclusions = _never_suspended(spec)
    return document(
        _one_per_line(settings),
        without_a_rule(facts.installed, [*settings, *exclusions]),
        _LOGIN_LINES if spec.release.logins_are_nodes else (),
        *(_plain(nodes, facts.sizes[nodes.name], spec.split) for nodes in spec.plain),
        [line({"NodeSet": name, "Feature": value}) for name, value in spec.features.items()],
        *(_nodeset(nodes, nodes.conf, spec.split) for nodes in spec.tpus),
        [_partition(partition, spec, facts) for partition in spec.partitions],
        _one_per_line(exclusions),
    )


def _one_per_line(conf: Conf) -> list[str]:
    return [line({key: value}) for key, value in conf.items()]


def _plain(nodes: Nodes, size: Size, split: bool) -> list[str]:
    conf = override(size.conf, nodes.conf)
    if size.gpus.number and not split:  # In this layout node_conf cannot hide real GPUs.
        conf = override(conf, {"Gres": size.conf["Gres"]})
    return [stamp(nodes.name, size), *_nodeset(nodes, conf, split)]


def _nodeset(nodes: Nodes, conf: Conf, split: bool) -> list[str]:
    if not split:  # In this layout node_conf cannot change the state.
        conf = override(conf, {"State": "CLOUD"})
    # One full line, because NodeName=DEFAULT would leak its values to later nodesets.
    return [
        line(override({"NodeName": nodes.hostlist, "State": "CLOUD"}, conf)),
        line({"NodeSet": nodes.name, "Nodes": nodes.hostlist}),
    ]


def _partition(partition: Partition, spec: SlurmSpec, facts: Facts) -> str:
    plain = [nodes.name for nodes in partition.plain]
    tpus = [nodes.name for nodes in partition.tpus]
    conf = {
        "PartitionName": partition.name,
        "Nodes": ",".join([*plain, *partition.dyn, *tpus]),
        "State": "UP",
        "DefMemPerCPU": str(_default_memory_per_cpu(partition, facts, spec.split)),
        "SuspendTime": "300",
        "Oversubscribe": "Exclusive" if partition.job_exclusive or tpus else "",
        "PowerDownOnIdle": "YES" if partition.job_exclusive and not partition.dyn else "",
    }
    if is_in_yaml(spec, facts.slurm) and spec.plain:
        conf["Topology"] = BLOCK if partition.in_blocks else TREE
    return line(override(conf, partition.conf))


def _default_memory_per_cpu(partition: Partition, facts: Facts, split: bool) -> int:
    """What the partition's poorest nodeset can give."""
    amounts = [_memory_per_cpu(nodes, facts.sizes[nodes.name], split) for nodes in partition.plain]
    return max(_LEAST_MEMORY_PER_CPU, min(amounts, default=0))


def _memory_per_cpu(nodes: Nodes, size: Size, split: bool) -> int:
    reserved = int(look_up(nodes.conf, "MemSpecLimit") or 0) if split else 0
    return (int(size.conf["RealMemory"]) - reserved) // int(size.conf["CPUs"])


def _never_suspended(spec: SlurmSpec) -> Conf:
    static = [n.first(n.static) for n in (*spec.plain, *spec.tpus) if n.static]
    # Somebody else makes the VMs of a dyn nodeset, so Slurm could not bring one back.
    partitions = [partition.name for partition in spec.partitions if partition.dyn]
    logins = [_LOGIN] if spec.release.logins_are_nodes else []
    return {
        "SuspendExcNodes": ",".join(static),
        "SuspendExcParts": ",".join(logins + partitions),
    }
