"""Keeps new jobs off a VM for as long as Google announces a hardware fault of its host."""

from typing import NamedTuple

from slurmsync.features.health.state import Trouble
from slurmsync.model.action import Topic
from slurmsync.model.drain import DrainWish, Outlook, is_drained_as
from slurmsync.model.fleet import Fleet
from slurmsync.model.hold import NEVER
from slurmsync.model.node import Node
from slurmsync.model.reason import Why


class FaultNotices(NamedTuple):
    fleet: Fleet

    def candidates(self) -> list[str]:
        return [name for name, machine in self.fleet.machines.items() if machine.fault]

    def wish(self, name: str, node: Node) -> DrainWish | None:
        machine = self.fleet.machines.get(name)
        if node.is_off or self.fleet.settings_of(name).recovery == "leave":
            return None
        if machine and machine.ours and machine.fault and self.fleet.is_managed_vm(name):
            why = f"{Trouble.NOTICE.value} ({machine.fault})"
            return DrainWish(Topic.HEAL, why, f"{Why.FAULT_NOTICE.value}: {machine.fault}")
        if is_drained_as(node, Why.FAULT_NOTICE) and not self.fleet.has_seen(name):
            return DrainWish(Topic.HEAL, "its VM could not be read")
        return None

    def outlook(self, name: str, node: Node) -> Outlook | None:
        machine = self.fleet.machines.get(name)
        if not (machine and machine.fault):
            return None
        if machine.is_in_maintenance:
            return Outlook(NEVER, "it is tested once its host's maintenance is over")
        is_busy = node.is_drained and node.runs_jobs and machine.is_running
        return Outlook(NEVER, "its host is repaired once its jobs have ended") if is_busy else None
