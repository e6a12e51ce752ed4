"""The nodes and partitions that Slurm's files define, and what a change of them puts at stake."""

from collections.abc import Mapping
from typing import NamedTuple


class Resources(NamedTuple):
    """What jobs are allocated by. If slurmctld starts with other numbers, it aborts those jobs."""

    cores: int = 0  # Over all sockets; 0 if the files leave that to Slurm.
    gpus: int = 0

    def differ_from(self, other: "Resources") -> bool:
        cores_are_known = bool(self.cores and other.cores)
        return self.gpus != other.gpus or (cores_are_known and self.cores != other.cores)


class NodeSize(NamedTuple):
    resources: Resources
    values: tuple[str, ...]  # Of all the keys that a VM must measure up to.
    gpu_type: str = ""

    def differs_from(self, other: "NodeSize") -> bool:
        types_are_known = bool(self.gpu_type and other.gpu_type)
        return self.values != other.values or (types_are_known and self.gpu_type != other.gpu_type)


class Layout(NamedTuple):
    nodes: Mapping[str, NodeSize]
    partitions: frozenset[str]


class Stakes(NamedTuple):
    """What must have no job when slurmctld starts on other files."""

    dropped: frozenset[str] = frozenset()
    resized: frozenset[str] = frozenset()
    partitions: frozenset[str] = frozenset()  # Those that are dropped.

    @property
    def nodes(self) -> frozenset[str]:
        return self.dropped | self.resized
