"""The steps of the remedies. The gate keeps them off jobs, holds and people's drains."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from slurmsync.features.health.deadlines import Health
from slurmsync.features.health.remedies.effects import is_back
from slurmsync.features.health.state import Attempt, OpenOutage, Remedy, Trouble
from slurmsync.features.health.troubles import is_silent
from slurmsync.model.action import Action, Risk, Topic
from slurmsync.model.node import Flag
from slurmsync.model.orders import Once
from slurmsync.model.request import Retry
from slurmsync.model.verdict import Verdict, ask_for

_SHARE_OF_STUCK_AFTER = 1 / 3  # For which a silent slurmd may yet answer: 5 minutes by default.


class RemediesRule(NamedTuple):
    health: Health
    retries: Mapping[str, Retry]

    def candidates(self) -> Iterable[str]:
        return self.health.state.healing.keys() & self.health.fleet.nodes.keys()

    def judge(self, name: str, verdict: Verdict) -> Verdict:
        fleet, state = self.health.fleet, self.health.state
        watch, row = state.outages[name], state.healing[name]
        if not (verdict.is_idle and fleet.has_seen(name)):
            return verdict
        if attempt := watch.outage.under_way:
            return self._go_on(name, attempt) or verdict
        # A second look may find the node otherwise than the remedy was planned for.
        is_as_planned = self.health.trouble_with(name) is watch.trouble and name in fleet.machines
        if row.due and is_as_planned and not row.obstacle:
            return self._begin(name, row.due, watch) or verdict
        return verdict

    def _go_on(self, name: str, attempt: Attempt) -> Verdict | None:
        fleet = self.health.fleet
        node = fleet.nodes[name]
        if name in fleet.claims.on_trial and name not in fleet.machines and node.takes_jobs(None):
            why = "its new VM must work before slurmsync replaces others with the same fault"
            return ask_for(Action.POWER_UP, Topic.HEAL, why, risk=None)
        is_kept_out = self.health.trouble_with(name) in (Trouble.FAULT, Trouble.LEFT_DOWN)
        is_valid = not node.has(Flag.INVALID_REG)
        if is_kept_out and is_valid and not attempt.is_resumed and is_back(name, attempt, fleet):
            why = f"it is back from {attempt.remedy.value}"
            return ask_for(Action.RESUME, Topic.HEAL, why, risk=None)
        return None

    def _begin(self, name: str, remedy: Remedy, watch: OpenOutage) -> Verdict | None:
        node, why = self.health.fleet.nodes[name], _why(watch)
        if remedy is Remedy.RESUME:
            return ask_for(Action.RESUME, Topic.HEAL, why, risk=None)
        if remedy is Remedy.REPLACE:
            return ask_for(Action.POWER_DOWN, Topic.HEAL, why, risk=Risk.DELETE)
        if remedy is Remedy.MAINTENANCE:  # The drain is what keeps a job from slipping in.
            return self._request(name, Action.MAINTAIN, watch) if node.is_drained else None
        if remedy is Remedy.REPAIR:  # The rule for host repair takes it from here.
            return None
        has_reboot_program = self.health.classifier.reading.has_reboot_program
        if remedy is Remedy.REBOOT and has_reboot_program and not is_silent(node):
            return ask_for(Action.REBOOT, Topic.HEAL, why, risk=Risk.RESET)
        return self._request(name, Action.RESET, watch)

    def _request(self, name: str, action: Action, watch: OpenOutage) -> Verdict:
        fleet, outage = self.health.fleet, watch.outage
        verdict = ask_for(action, Topic.HEAL, _why(watch), risk=Risk.RESET)
        if watch.trouble is Trouble.DEAD:
            grace = fleet.settings_of(name).stuck_after * _SHARE_OF_STUCK_AFTER
            verdict = verdict._replace(not_before=self.health.since(name, Trouble.DEAD) + grace)
        # A pass that is killed after sending must not make the next one reset a VM that boots.
        failures = self.retries[name].failures if name in self.retries else 0
        key = f"{fleet.machines[name].id} {outage.began} {len(outage.attempts)} {failures}"
        return verdict._replace(order=Once(f"{action.value} {key}"))


def _why(watch: OpenOutage) -> str:
    outage = watch.outage
    if outage.attempts:
        return f"{watch.trouble.value}, and {outage.attempts[-1].remedy.value} did not help"
    return outage.story if outage.cause is watch.trouble else watch.trouble.value
