"""How far a boot has got, and so where it died if it goes no further."""

from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple

from slurmsync.features.health.deadlines import Health
from slurmsync.features.health.state import Trouble
from slurmsync.model.fleet import Fleet
from slurmsync.model.machine import Machine
from slurmsync.model.node import Flag, Node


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


class BootProgress(NamedTuple):
    stage: BootStage
    why: str
    final: bool = False  # Slurm has given this boot up.


def boot_began_after(name: str, health: Health, otherwise: float) -> float:
    """Slurm does not say when a boot began, so this is the earliest that it can have."""
    node = health.fleet.nodes.get(name)
    last_slurmd = (node.slurmd_started or 0) if node else 0
    if node and node.has_timed_out:
        return max(node.reason_time - 3600, last_slurmd)
    if node is None or not node.is_booting:
        return max(otherwise - 600, last_slurmd)
    noticed = health.since(name, Trouble.BOOTING)
    was_seen_before = noticed < health.fleet.now
    return max(noticed - (300 if was_seen_before else 3600), last_slurmd)


def progress_of(name: str, fleet: Fleet, requests: Mapping[str, str]) -> BootProgress:
    """`requests` has each VM that was recently asked for, with Google's error or ""."""
    node, machine = fleet.pair(name)
    return _with_machine(node, machine) if machine else _without_machine(node, requests.get(name))


def _with_machine(node: Node | None, machine: Machine) -> BootProgress:
    if not machine.is_running:
        return BootProgress(BootStage.NEVER_RUNNING, f"its {machine.noun} is {machine.status}")
    if node and node.is_up and not (node.is_drained or node.has(Flag.NOT_RESPONDING)):
        return BootProgress(BootStage.UP, "it is in service")
    if node and node.has_joined(machine) and not (node.is_off or node.is_booting):
        why = f"its slurmd registered, but it is {node.state}"
        return BootProgress(BootStage.OUT_OF_SERVICE, why)
    why = f"its {machine.noun} runs, but no slurmd registered"
    return BootProgress(BootStage.NEVER_REGISTERED, why)


def _without_machine(node: Node | None, error: str | None) -> BootProgress:
    if node and node.refusal:
        why = f"Google refused its VM: {node.reason.text}"
        return BootProgress(BootStage.REFUSED, why, final=True)
    if error is None:
        return BootProgress(BootStage.NEVER_REQUESTED, "no VM was ever requested for it")
    if error:
        return BootProgress(BootStage.REFUSED, f"Google refused its VM: {error}")
    if node and node.has_timed_out:
        why = "its VM was made, but it reached ResumeTimeout"
        return BootProgress(BootStage.NEVER_REGISTERED, why)
    return BootProgress(BootStage.NEVER_RUNNING, "its VM was requested, but is not there")
