"""How far a boot has got, and so where it died if it goes no further."""

from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple

from slurmsync.features.health.troubles import Trouble, in_trouble_since
from slurmsync.model.machine import Phase
from slurmsync.model.node import Flag
from slurmsync.model.situation import Situation


class BootStage(Enum):
    """The values are the exit statuses of `slurmsync wait`."""

    NEVER_REQUESTED = 3
    REFUSED = 4
    NEVER_RUNNING = 5
    NEVER_REGISTERED = 6
    OUT_OF_SERVICE = 7
    UP = 0

    @property
    def words(self) -> str:
        return self.name.lower().replace("_", " ")


class Progress(NamedTuple):
    stage: BootStage
    why: str
    final: bool = False  # Slurm has given this boot up.


def boot_began_after(name: str, situation: Situation, otherwise: float) -> float:
    """Slurm does not say when a boot began, so this is the earliest that it can have."""
    node = situation.nodes.get(name)
    if node and node.has_timed_out:
        return max(node.reason_time - 3600, node.slurmd_started or 0)
    if node is None or not node.is_booting:
        return max(otherwise - 600, (node and node.slurmd_started) or 0)
    noticed = in_trouble_since(name, Trouble.BOOTING, situation)
    margin = 300 if noticed < situation.now else 3600
    return max(noticed - margin, node.slurmd_started or 0)


def progress_of(name: str, situation: Situation, requests: Mapping[str, str]) -> Progress:
    """`requests` has each VM that was recently asked for, with Google's error or ""."""
    node, machine = situation.pair(name)
    if machine and machine.phase is not Phase.RUNNING:
        return Progress(BootStage.NEVER_RUNNING, f"its {machine.noun} is {machine.status}")
    if machine and node and node.is_up and not (node.is_drained or node.has(Flag.NOT_RESPONDING)):
        return Progress(BootStage.UP, "it is in service")
    if machine and node and node.has_joined(machine) and not (node.is_off or node.is_booting):
        return Progress(BootStage.OUT_OF_SERVICE, f"its slurmd registered, but it is {node.state}")
    if machine:
        return Progress(
            BootStage.NEVER_REGISTERED, f"its {machine.noun} runs, but no slurmd registered"
        )
    if node and node.refusal:
        return Progress(BootStage.REFUSED, f"Google refused its VM: {node.reason.text}", final=True)
    if name not in requests:
        return Progress(BootStage.NEVER_REQUESTED, "no VM was ever requested for it")
    if requests[name]:
        return Progress(BootStage.REFUSED, f"Google refused its VM: {requests[name]}")
    if node and node.has_timed_out:
        return Progress(BootStage.NEVER_REGISTERED, "its VM was made, but it reached ResumeTimeout")
    return Progress(BootStage.NEVER_RUNNING, "its VM was requested, but is not there")
