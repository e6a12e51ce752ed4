"""A Flex-start VM may queue for days, but one that runs must join."""

from typing import NamedTuple

from slurmsync.model.action import Action, Risk, Topic
from slurmsync.model.fleet import Fleet
from slurmsync.model.machine import Machine, Mark
from slurmsync.model.node import Flag
from slurmsync.model.verdict import Verdict, ask_for, leave
from slurmsync.model.words import duration


class FlexStartRule(NamedTuple):
    fleet: Fleet

    def candidates(self) -> list[str]:
        return self.fleet.where(lambda node, _: node.has(Flag.POWERING_UP) and not node.is_down)

    def judge(self, name: str, verdict: Verdict) -> Verdict:
        nodeset, vm = self.fleet.nodeset_of(name), self.fleet.machines.get(name)
        if not (nodeset and nodeset.flex and self.fleet.is_managed(name)):
            return verdict
        if vm is None or vm.mark is Mark.QUEUED:
            return leave("its Flex-start VM is queued for capacity")
        limit = 2 * self.fleet.cluster.startup_timeout  # Zero is no limit.
        if not (limit and nodeset.in_group and self._has_run_for(limit, vm)):
            return verdict
        why = f"its Flex-start VM has run for over {duration(limit)} and never joined"
        return ask_for(Action.POWER_DOWN_FORCE, Topic.FLEX, why, risk=Risk.DELETE)

    def _has_run_for(self, seconds: float, vm: Machine) -> bool:
        if not (vm.ours and vm.is_running and vm.started):
            return False
        return self.fleet.cloud_now >= vm.started + seconds
