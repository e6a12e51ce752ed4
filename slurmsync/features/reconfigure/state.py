"""What is remembered while a new config fails, waits, or has left VMs of the old size."""

from collections.abc import Mapping
from typing import NamedTuple

from slurmsync.model.hostlists import expand
from slurmsync.model.request import Retry
from slurmsync.model.timers import Past


class Leaving(NamedTuple):
    """What a new config takes away, or gives another size, once no job needs it."""

    since: Past
    nodes: str  # A hostlist.
    partitions: tuple[str, ...] = ()
    resized: str = ""  # A hostlist.
    obstacle: str = ""  # What it waits for.
    has_new_templates: bool = False  # A VM that is made now may not fit its node's old size.


class OldVm(NamedTuple):
    """A VM that was there when its node got another size. Slurm may reject it."""

    machine: str = ""  # Its id, once a pass has seen it.
    since: Past | None = None  # When the node had its new size.
    persons_reason: str = ""  # Slurm replaces it as it rejects the VM, but the node stays theirs.


class ReconfigureState(NamedTuple):
    config_failures: Mapping[str, Retry] = {}  # By the config's hash, like the next.
    leaving: Mapping[str, Leaving] = {}
    old_vms: Mapping[str, OldVm] = {}  # By node.
    new_templates: Mapping[str, float] = {}  # By link: since when it is used, by Google's clock.

    @property
    def dropped(self) -> frozenset[str]:
        return frozenset(name for each in self.leaving.values() for name in expand(each.nodes))

    @property
    def resizing(self) -> frozenset[str]:
        return frozenset(name for each in self.leaving.values() for name in expand(each.resized))
