"""The cluster as its config describes it, and how its nodes are named."""

from collections.abc import Iterator, Mapping
from enum import Enum
from typing import NamedTuple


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
    project: str = ""
    hybrid: bool = False
    control_host: str = ""
    backup_controller: str = ""
    slurm_bin_dir: str = "/usr/local/bin"
    log_dir: str = "/var/log/slurm"
    key_file: str = ""
    debug: bool = False
    trace_api: bool = False

    def node_names(self, nodeset: Nodeset) -> Iterator[str]:
        prefix = f"{self.name}-{nodeset.name}-"
        return (f"{prefix}{index}" for index in range(nodeset.size))

    def locate(self, name: str) -> Place:
        if not name.startswith(self.name + "-"):
            return Place()
        rest = name[len(self.name) + 1 :]
        nodeset_name, _, suffix = rest.rpartition("-")
        if nodeset := self.nodesets.get(nodeset_name):
            if suffix.isdecimal() and str(index := int(suffix)) == suffix:
                return Place(nodeset, index < nodeset.size, index < nodeset.static)
            return Place(nodeset)
        # Somebody else names these VMs, so their suffix may hold hyphens too.
        for nodeset in self.nodesets.values():
            if nodeset.kind in (Kind.DYN, Kind.GKE) and rest.startswith(nodeset.name + "-"):
                return Place(nodeset)
        return Place()
