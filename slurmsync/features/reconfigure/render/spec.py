"""What the cluster's config says about Slurm's files."""

from collections.abc import Mapping
from typing import NamedTuple

from slurmsync.model.cluster import Kind
from slurmsync.model.release import Release

# Slurm's keys and their values. An empty value drops its key.
Conf = Mapping[str, str]


class Nodes(NamedTuple):
    """A nodeset whose nodes the config defines. It has at least one."""

    name: str
    kind: Kind
    prefix: str  # A node's name without its index.
    static: int
    total: int
    conf: Conf
    instance_template: str = ""
    in_blocks: bool = False
    zone: str = ""
    tpu_type: str = ""
    tpu_topology: str = ""

    def first(self, number: int) -> str:
        return f"{self.prefix}[0-{number - 1}]" if number > 1 else f"{self.prefix}0"

    @property
    def hostlist(self) -> str:
        return self.first(self.total)


class Partition(NamedTuple):
    name: str
    plain: tuple[Nodes, ...]
    dyn: tuple[str, ...]
    tpus: tuple[Nodes, ...]
    job_exclusive: bool
    conf: Conf

    @property
    def in_blocks(self) -> bool:
        return bool(self.plain) and all(nodes.in_blocks for nodes in self.plain)


class Controllers(NamedTuple):
    host: str
    port: str
    address: str = ""
    backup: str = ""
    backup_address: str = ""
    accounting_backup: str = ""
    has_attachment: bool = False  # Other hosts reach the controllers by address only.


class Template(NamedTuple):
    origin: str  # The file, and the key in it, for errors.
    text: str


class SlurmSpec(NamedTuple):
    source: str
    release: Release
    name: str
    project: str
    plain: tuple[Nodes, ...]  # VMs and GKE.
    tpus: tuple[Nodes, ...]
    features: Mapping[str, str]  # Of each dyn nodeset.
    partitions: tuple[Partition, ...]
    controllers: Controllers
    parameters: Mapping[str, str | None]  # cloud_parameters.
    no_comma_params: bool
    hooks: frozenset[str]  # Those of prolog, epilog, task_prolog and task_epilog that have scripts.
    install_dir: str
    slurm_auth: bool
    open_mpi: bool
    cloud_sql: bool
    open_metrics: bool | None  # Like the next, None if the config has no such key.
    async_reply: bool | None
    slurm_conf: Template
    slurmdbd_conf: Template
    cgroup_conf: Template

    @property
    def split(self) -> bool:
        return self.release.split

    @property
    def uses_tpus(self) -> bool:
        return any(partition.tpus for partition in self.partitions)
