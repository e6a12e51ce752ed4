"""What is remembered and read about nodes that take no jobs."""

from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple

from slurmsync.model.timers import FirstSeen


class NewVmTest(Enum):
    """How far the one new VM has got that shows whether new VMs help."""

    WAITING = "waiting"
    BOOTING = "booting"
    UP = "up"  # But it has yet to finish a job.
    WORKED = "worked"
    FAILED = "failed"


class SharedFault(NamedTuple):
    node: str = ""  # The one that is to be replaced first, and the machine that it had.
    machine: str = ""
    trial: NewVmTest = NewVmTest.WAITING
    idle: tuple[str, ...] = ()  # The new machine, and when its node was last busy.


class HealthState(NamedTuple):
    troubles: Mapping[str, FirstSeen] = {}  # By node.
    shared_faults: Mapping[str, SharedFault] = {}  # By nodeset and reason.


class Waste(NamedTuple):
    nodeset: str
    cause: str
    vms: int = 0  # As of the last pass.
    hours: float = 0


class WasteState(NamedTuple):
    waste: Mapping[str, Waste] = {}  # By nodeset and cause.


class CompletingReading(NamedTuple):
    turning_over: frozenset[str] = frozenset()  # COMPLETING in every pass, but for new jobs.
