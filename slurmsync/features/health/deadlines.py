"""Since when a node has had its trouble, and when a person is told."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from slurmsync.features.health.state import HealthState, Trouble
from slurmsync.features.health.troubles import TRAITS, Classifier
from slurmsync.model.drain import Outlook, OutlookSource
from slurmsync.model.fleet import Fleet
from slurmsync.model.hold import NEVER
from slurmsync.model.node import Flag, Node
from slurmsync.model.settings import Cure
from slurmsync.model.timers import FirstSeen, Past, first_seen

_EXCUSES = {
    Trouble.QUEUED: "it waits for Flex-start capacity, at most until its partition's ResumeTimeout",
    Trouble.TESTING: "it takes jobs again once it has passed a test job",
    Trouble.RESERVED: "it takes jobs once its host's maintenance is over",
}


class Health(NamedTuple):
    classifier: Classifier
    outlooks: Sequence[OutlookSource]  # Of the features that take nodes out on purpose.

    @property
    def fleet(self) -> Fleet:
        return self.classifier.fleet

    @property
    def state(self) -> HealthState:
        return self.classifier.state

    def trouble_with(self, name: str) -> Trouble | None:
        """None for a node that takes jobs, or is not ours."""
        return self.classifier.trouble_of(name) if self.fleet.is_managed(name) else None

    # Since when.

    def timers(self, troubles: Mapping[str, Trouble]) -> dict[str, FirstSeen]:
        return {name: self._timer(name, trouble) for name, trouble in troubles.items()}

    def since(self, name: str, trouble: Trouble) -> Past:
        """As far as passes have watched it."""
        return self._timer(name, trouble).since

    def _timer(self, name: str, trouble: Trouble) -> FirstSeen:
        # Trouble starts anew with each run of a VM, and a boot with each step towards one.
        key = trouble.name
        if machine := self.fleet.machines.get(name):
            key += f" {machine.id} {machine.started}"
            key += f" {machine.status}" if trouble is Trouble.BOOTING else ""
        # The time for which a node was out on purpose does not count once that purpose has ended.
        if TRAITS[trouble].is_planned and name in self.fleet.nodes and self.excuse(name, trouble):
            key += " excused"
        return first_seen(self.state.troubles.get(name), key, self.fleet.now)

    def has_lasted(self, name: str, trouble: Trouble) -> bool:
        """For `stuck_after`."""
        return self.fleet.now >= self._earliest(name, trouble) + self._patience(name)

    def _patience(self, name: str) -> float:
        return self.fleet.settings_of(name).stuck_after

    def _earliest(self, name: str, trouble: Trouble) -> float:
        return min(self.since(name, trouble), self.by_timestamps(name, trouble))

    def by_timestamps(self, name: str, trouble: Trouble) -> float:
        """Where those show that it is old news, there is no need to watch it first."""
        fleet = self.fleet
        node, machine = fleet.pair(name)
        if node and node.reason_time and trouble is Trouble.PERSON and node.is_drained:
            return node.reason_time
        if not (machine and machine.stopped) or machine.is_running:
            return NEVER
        stopped = machine.stopped + fleet.now - fleet.cloud_now
        if trouble is Trouble.STOPPED:
            return stopped
        is_lost = node is not None and node.is_down and machine.is_stopped
        return max(stopped, node.reason_time) if node and is_lost else NEVER

    # Until when.

    def outlook_of(self, name: str) -> Outlook | None:
        """None for a node that takes jobs, or is not ours."""
        watch = self.state.outages.get(name)
        trouble = watch.trouble if watch else self.trouble_with(name)
        node = self.fleet.nodes.get(name)
        if node is None or trouble is None:
            return None
        rule = self.fleet.rule_for(node)
        if rule and rule.action is Cure.REPORT:
            return Outlook(0)
        if outlook := self.excuse(name, trouble):
            return outlook
        since = watch.since if watch else self._earliest(name, trouble)
        return Outlook(
            since + self._patience(name), "if it still takes no jobs, slurmsync raises an alert"
        )

    def excuse(self, name: str, trouble: Trouble) -> Outlook | None:
        """For a node that is out on purpose, and so has a deadline of its own."""
        if trouble in _EXCUSES:
            return Outlook(NEVER, _EXCUSES[trouble])
        if trouble is Trouble.RESTING and name in self.fleet.static:
            return None
        if trouble is Trouble.BARRED and name not in self.classifier.reading.waiting_jobs:
            return Outlook(NEVER, "slurmsync raises an alert once a job has waited for it")
        node = self.fleet.nodes[name]
        return next(filter(None, (source(name, node) for source in self.outlooks)), None)


def outlook_behind_jobs(fleet: Fleet, name: str, node: Node) -> Outlook | None:
    """For a drain that asks for a step, on a node that is well and still runs jobs."""
    machine = fleet.machines.get(name)
    is_well = machine and machine.is_running and not node.has(Flag.NOT_RESPONDING, Flag.COMPLETING)
    if not (node.is_drained and node.runs_jobs and is_well):
        return None
    asks_slurm = node.is_rebooting or node.has(Flag.POWER_DOWN)
    asks_us = fleet.asks_for_repair(node) or fleet.is_being_replaced(name) or fleet.rule_for(node)
    what = "slurmsync acts on its drain"
    if asks_slurm:
        what = "Slurm reboots it" if node.is_rebooting else "Slurm powers it down"
    elif fleet.is_being_replaced(name):
        what = "slurmsync replaces its VM"
    says = f"{what} once its running jobs have ended"
    return Outlook(NEVER, says) if asks_slurm or asks_us else None
