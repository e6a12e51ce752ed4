"""What a pass has read that every feature may need."""

from collections.abc import Mapping
from typing import NamedTuple

from slurmsync.model.cluster import Cluster
from slurmsync.model.hold import Holds
from slurmsync.model.machine import Machine
from slurmsync.model.node import Node
from slurmsync.model.settings import Settings


class Snapshot(NamedTuple):
    """Both sides at one moment, by short name, with the gaps in what could be read."""

    nodes: Mapping[str, Node] = {}
    machines: Mapping[str, Machine] = {}
    zones: frozenset[str] = frozenset()  # Every zone that the listing spoke of.
    unreachable: frozenset[str] = frozenset()  # Zones, or EVERYWHERE.
    tpus_unreachable: frozenset[str] = frozenset()
    unclear: Mapping[str, str] = {}  # Names that one side showed twice or garbled, and how.


class Observation(NamedTuple):
    cluster: Cluster
    settings: Settings
    now: float
    skew: float | None = None  # How far this host's clock is ahead of Google's.
    holds: Holds = Holds()
    release_brake: bool = False
    is_asked: bool = False  # A person wants to know what is outdated.
    duties: tuple[str, ...] = ()  # Those that have read so far, in order.
    snapshot: Snapshot = Snapshot()
    windows: Mapping[str, tuple[float, ...]] = {}  # Of future reservations, by nodeset.
    bucket: str = ""  # This deployment's.
    slurm_is_slow: bool = False
    has_begun: Mapping[str, bool] = {}  # Whether its `reservation` has, by nodeset, where known.

    @property
    def follows_hosts(self) -> bool:
        """Whether the topology is kept in step with the physical hosts."""
        return self.cluster.split and self.settings.topology
