"""The cluster as its config describes it, and how its nodes are named."""

from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from typing import NamedTuple

from slurmsync.model.release import Release


class Kind(Enum):
    VM = "VM"
    TPU = "TPU"
    GKE = "GKE"
    DYN = "dyn"


class Nodeset(NamedTuple):
    name: str
    kind: Kind = Kind.VM
    static: int = 0
    dynamic: int = 0
    region: str = ""
    zones: tuple[str, ...] = ()
    preemptible: bool = False
    preserve_tpu: bool = False
    partition: str = ""  # The first partition that lists it.
    exclusive: bool = False  # In some partition, its nodes are powered down after each job.
    flex: bool = False
    in_group: bool = False  # Its Flex-start VMs are made by managed instance groups.
    future_reservation: str = ""
    reserves_maintenance: bool = False
    takes_maintenance_early: bool = False
    template: str = ""
    reservation: str = ""  # As projects/P/zones/Z/reservations/N. It may be in calendar mode.

    @property
    def size(self) -> int:
        return self.static + self.dynamic


class Place(NamedTuple):
    """Where a name falls in the config."""

    nodeset: Nodeset | None = None
    defined: bool = False
    static: bool = False


class Cluster(NamedTuple):
    name: str
    nodesets: Mapping[str, Nodeset]
    partitions: frozenset[str] = frozenset()
    project: str = ""
    hybrid: bool = False
    split: bool = False  # The layout of its bucket.
    startup_timeout: int = 300
    control_host: str = ""
    backup_controller: str = ""
    slurm_bin_dir: str = "/usr/local/bin"
    log_dir: str = "/var/log/slurm"
    output_dir: str = "/usr/local/etc/slurm"
    key_file: str = ""
    bucket_path: str = ""  # Used only where metadata names no bucket.
    debug: bool = False
    trace_api: bool = False
    parameters: frozenset[str] = frozenset()  # The keys of cloud_parameters, set or not.
    release: Release = Release()

    @property
    def follows_maintenance(self) -> bool:
        return any(
            n.reserves_maintenance or n.takes_maintenance_early for n in self.nodesets.values()
        )

    def node_names(self, nodeset: Nodeset) -> Iterator[str]:
        prefix = f"{self.name}-{nodeset.name}-"
        return (f"{prefix}{index}" for index in range(nodeset.size))

    def of_kind(self, kind: Kind) -> list[Nodeset]:
        return [nodeset for nodeset in self.nodesets.values() if nodeset.kind is kind]

    def group_of(self, name: str, size: int) -> list[str]:
        """The nodes that share one TPU. Static and dynamic nodes are grouped apart."""
        nodeset, defined, static = self.locate(name)
        if nodeset is None or not defined:
            return [name]
        low, high = (0, nodeset.static) if static else (nodeset.static, nodeset.size)
        prefix, _, index = name.rpartition("-")
        first = int(index) - (int(index) - low) % size
        return [f"{prefix}-{index}" for index in range(first, min(first + size, high))]

    def nodesets_of(self, names: Iterable[str]) -> set[str]:
        """The names of the nodesets that these nodes are in."""
        return {place.nodeset.name for place in map(self.locate, names) if place.nodeset}

    def locate(self, name: str) -> Place:
        if not name.startswith(self.name + "-"):
            return Place()
        rest = name[len(self.name) + 1 :]
        nodeset_name, _, suffix = rest.rpartition("-")
        if nodeset := self.nodesets.get(nodeset_name):
            if suffix.isdecimal():
                index = int(suffix)
                if str(index) == suffix:  # To Slurm, gpu-01 is not gpu-1.
                    return Place(nodeset, index < nodeset.size, index < nodeset.static)
            return Place(nodeset)
        # Somebody else names these VMs, so their suffix may hold hyphens too.
        for nodeset in self.nodesets.values():
            if nodeset.kind in (Kind.DYN, Kind.GKE) and rest.startswith(nodeset.name + "-"):
                return Place(nodeset)
        return Place()
