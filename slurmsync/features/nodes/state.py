"""What is remembered and read about VMs that have stopped."""

from collections.abc import Mapping
from typing import NamedTuple

from slurmsync.model.machine import Event, StopCause
from slurmsync.model.timers import Past


class Loss(NamedTuple):
    """Why one run of a machine ended."""

    run: str
    noticed: Past
    cause: StopCause = StopCause.UNKNOWN
    happened: float | None = None
    user: str = ""
    after: float | None = None  # Its event is no older than this, by Google's clock.
    zone: str = ""
    unread: bool = False
    refused: Past | None = None  # Since when even the narrowest question has failed.
    group: str | None = None  # The managed group of the stopped VM, once that has been read.


class NodesState(NamedTuple):
    losses: Mapping[str, Loss] = {}  # By node, like the next.
    comebacks: Mapping[str, tuple[Past, ...]] = {}  # When we last brought it back.
    zone_sizes: Mapping[str, int] = {}  # How many VMs the last listing found in each zone.


class Unread(NamedTuple):
    """The events of one machine, which could not be read."""

    after: float
    refused: bool  # Rather than put off.


class StopsReading(NamedTuple):
    stops: Mapping[str, tuple[Event, ...]] = {}  # Of each node whose events were read.
    unread_stops: Mapping[str, Unread] = {}
    groups: Mapping[str, str] = {}  # The managed group of each stopped VM that was read, or "".
