"""A node that reboots between two passes never shows as DOWN. Only its BootTime moves."""

from slurmsync.features.health.state import HealthState, Outage, Trouble
from slurmsync.model.fleet import Fleet
from slurmsync.model.hold import NEVER
from slurmsync.model.machine import Machine
from slurmsync.model.node import BOOT_TIME_JITTER, Node

_REMEMBERED_FOR = 3600
_FIRST_BOOT = 600  # A new VM may be queued, or reboot once to finish its set-up.
_SAME_BOOT = 300  # From Google's start of a VM until its kernel runs.


def follow_reboots(state: HealthState, fleet: Fleet) -> tuple[dict[str, float], list[Outage]]:
    """The BootTimes to remember, and an outage for each reboot that no other outage explains."""
    start = fleet.now - _REMEMBERED_FOR
    boot_times = {
        name: at for name, at in state.boot_times.items() if at > start - BOOT_TIME_JITTER
    }
    reboots = []
    for name in [name for name, node in fleet.nodes.items() if node.booted > start]:
        node, machine = fleet.pair(name)
        if not (node and machine and _is_a_reboot(node, machine) and fleet.is_managed_vm(name)):
            continue
        if abs(node.booted - boot_times.get(name, 0)) <= BOOT_TIME_JITTER:
            continue
        boot_times[name] = node.booted
        if name not in state.troubles and name not in state.outages:
            reboots.append(_outage_of(name, node, machine, fleet.now))
    return boot_times, reboots


def _is_a_reboot(node: Node, machine: Machine) -> bool:
    return machine.is_running and node.booted > (machine.created or NEVER) + _FIRST_BOOT


def _outage_of(name: str, node: Node, machine: Machine, now: float) -> Outage:
    """After a restart by Google, the VM is no longer on the host that failed."""
    was_restarted = node.booted < (machine.started or 0) + _SAME_BOOT
    began = min(machine.stopped or NEVER, node.booted) if was_restarted else node.booted
    words = "it was stopped and started again" if was_restarted else "its BootTime has moved"
    host = "" if was_restarted else machine.host
    ended = min(now, max(node.slurmd_started or 0, node.booted))
    return Outage(name, began, Trouble.REBOOTED, words, machine.id, host, idle=began, ended=ended)
