"""Sets the drains that features wish for, and ends them once none does.

A drain is used rather than DOWN because it leaves the jobs that run on the node alone.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from slurmsync.gate.back_off import retry_of
from slurmsync.model.action import Action, Topic
from slurmsync.model.drain import DrainSource, DrainWish, Outlook, drain_for, is_drained_as
from slurmsync.model.error import ErrorKind
from slurmsync.model.fleet import Fleet
from slurmsync.model.hold import NEVER
from slurmsync.model.machine import Machine, Mark, Phase
from slurmsync.model.node import HALTED, Flag, Node, NodeStatus
from slurmsync.model.reason import Why
from slurmsync.model.request import Retry
from slurmsync.model.verdict import Verdict, ask_for

_REOPENS = (NodeStatus.restore, NodeStatus.resume)
_NAME_CLASH = DrainWish(
    Topic.BLOCKED,
    "Slurm cannot create its VM while another VM has that name",
    f"{Why.BLOCKED.value} with a VM that stays",
)


class DrainsRule(NamedTuple):
    fleet: Fleet
    retries: Mapping[str, Retry]
    sources: Sequence[DrainSource]  # The first wish counts.

    def candidates(self) -> Iterator[str]:
        fleet = self.fleet
        yield from fleet.where(lambda node, phase: node.is_drained or (phase and node.is_off))
        yield from fleet.seen.holds.protected.keys() & fleet.nodes.keys()
        for source in self.sources:
            yield from source.candidates()

    def judge(self, name: str, verdict: Verdict) -> Verdict:
        node = self.fleet.nodes.get(name)
        if node is None or not (self.fleet.is_managed(name) or self.fleet.is_dyn(name)):
            return verdict
        if verdict.status is not NodeStatus.unknown and self._name_is_taken(name, node):
            return _with_drain(verdict, drain_for(_NAME_CLASH, node))
        if verdict.is_idle or verdict.status in _REOPENS:
            return self._drain_or_undrain(name, node) or verdict
        return self._while_halted(name, node, verdict)

    def _while_halted(self, name: str, node: Node, verdict: Verdict) -> Verdict:
        """Its recovery goes on, but a drain that has ended must not hide why it is DOWN."""
        if not (node.is_down and verdict.status in HALTED):
            return verdict
        wanted = self._drain_or_undrain(name, node)
        has_ended = wanted is not None and wanted.action is Action.UNDRAIN
        return verdict._replace(action=Action.UNDRAIN) if has_ended else verdict

    def _drain_or_undrain(self, name: str, node: Node) -> Verdict | None:
        for source in self.sources:
            if wish := source.wish(name, node):
                return drain_for(wish, node)
        # Slurm refuses to undrain an invalid node, until it has been powered down.
        if node.is_drained_by_us and not node.has(Flag.INVALID_REG):
            return ask_for(Action.UNDRAIN, Topic.REOPEN, "the cause has ended", risk=None)
        return None

    def _name_is_taken(self, name: str, node: Node) -> bool:
        """Whether the node is off, and a VM that will not go by itself has its name."""
        if not node.is_off or node.has_jobs:
            return False
        if self._was_kept_for_a_hold(name, node):
            return True
        if not node.has(Flag.POWERED_DOWN):
            return False
        if machine := self.fleet.machines.get(name):
            return self._stays(machine)
        # Our drain stays while the VM cannot be seen.
        return node.reason.why is Why.BLOCKED and node.is_drained and not self.fleet.would_see(name)

    def _stays(self, machine: Machine) -> bool:
        if not machine.ours or self.fleet.is_preserved(machine):
            return False
        retry = retry_of(machine, self.retries)
        if retry and retry.action is Action.DELETE and retry.fault is not ErrorKind.PASSING:
            return True
        return machine.phase in (Phase.STOPPED, Phase.SUSPENDED)

    def _was_kept_for_a_hold(self, name: str, node: Node) -> bool:
        """Such a VM outlasts its node's power-down, until we delete it as an orphan."""
        if name in self.fleet.seen.holds.protected:
            return True
        vm = self.fleet.machines.get(name)
        is_still_there = vm is not None and vm.ours and vm.is_running and not vm.is_tpu
        return is_still_there and (
            is_drained_as(node, Why.HELD) or is_drained_as(node, Why.BLOCKED)
        )


def _with_drain(verdict: Verdict, drain: Verdict) -> Verdict:
    if not drain.action:
        return verdict
    if verdict.status is NodeStatus.unchanged:
        return drain
    return verdict._replace(action=drain.action, reason=drain.reason)  # The status is still told.


class GracefulShutdowns(NamedTuple):
    """A VM in PENDING_STOP still runs its jobs, but must get no more."""

    fleet: Fleet

    def candidates(self) -> list[str]:
        return self.fleet.where(lambda _, phase: phase is Phase.STOPPING)

    def wish(self, name: str, node: Node) -> DrainWish | None:
        why = "its VM is in a graceful shutdown"
        if self._is_shutting_down(name, node):
            return DrainWish(Topic.PENDING_STOP, why, f"{Why.PENDING_STOP.value}: {why}")
        return None

    def outlook(self, name: str, node: Node) -> Outlook | None:
        if is_drained_as(node, Why.PENDING_STOP) and self._is_shutting_down(name, node):
            return Outlook(NEVER, "it goes DOWN when its VM stops")  # Google limits the shutdown.
        return None

    def _is_shutting_down(self, name: str, node: Node) -> bool:
        if not node.is_up:
            return False
        if machine := self.fleet.machines.get(name):
            return machine.ours and machine.mark is Mark.PENDING_STOP
        # Our drain stays while the VM cannot be seen.
        return is_drained_as(node, Why.PENDING_STOP) and not self.fleet.would_see(name)
