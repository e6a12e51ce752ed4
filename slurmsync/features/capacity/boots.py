"""Follows each boot to its end."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from slurmsync.features.capacity.failures import failure_of
from slurmsync.features.capacity.state import WINDOW, Boot, CapacityState
from slurmsync.model import hostlists
from slurmsync.model.boot import BootEnd, BootFailure
from slurmsync.model.fleet import Fleet
from slurmsync.model.machine import Phase, StopCause
from slurmsync.model.node import Flag, Node
from slurmsync.model.words import printable

_WATCHED_WITHIN = 150  # After a longer gap between passes, a boot may be another one.
_ROUNDING = 2  # Slurm's times are whole seconds.
_LONGEST_WORDS = 400  # Google names a missing role only at the end of a long sentence.


def follow_boots(
    state: CapacityState, fleet: Fleet, cause_of: Callable[[str], StopCause], gap: float
) -> tuple[CapacityState, list[BootEnd]]:
    """Also returns the boots that have ended since the last pass, which was `gap` seconds ago."""
    follower = _Follower(state, fleet, gap)
    boots, ends = {}, []
    for name in _to_follow(state.boots, fleet):
        boot, end = follower.follow(name)
        if boot:
            boots[name] = boot
        if end and not (end.failure and cause_of(name) is StopCause.PREEMPTION):
            ends.append(end)
    with_vms = {"last": hostlists.compress(fleet.machines)} if fleet.machines else {}
    return state._replace(boots=boots, with_vms=with_vms), ends


def _to_follow(known: Iterable[str], fleet: Fleet) -> Iterator[str]:
    def is_unsettled(node: Node, _: Phase | None) -> bool:
        return node.is_down or node.has(Flag.POWERING_UP, Flag.POWERING_DOWN, Flag.INVALID_REG)

    for name in sorted({*fleet.where(is_unsettled), *known}):
        if name in fleet.nodes and fleet.is_managed(name):
            # No boot has failed where the config has outgrown a VM.
            is_outgrown = name in fleet.claims.old_vms and fleet.nodes[name].has(Flag.INVALID_REG)
            if not is_outgrown:
                yield name


class _Follower:
    def __init__(self, state: CapacityState, fleet: Fleet, gap: float) -> None:
        self._state = state
        self._fleet = fleet
        self._gap = gap

    def follow(self, name: str) -> tuple[Boot | None, BootEnd | None]:
        """What to remember of this node's boot, and its end if that is news."""
        node, machine = self._fleet.nodes[name], self._fleet.machines.get(name)
        before, nodeset = self._state.boots.get(name), self._fleet.nodeset_of(name)
        if failure := failure_of(node, machine, bool(nodeset and nodeset.exclusive)):
            return self._failed(name, node, before, failure)
        if node.has(Flag.POWERING_UP):
            return self._under_way(name, node, before), None
        if node.is_off:
            return self._after_a_power_down(name, node, before)
        if node.is_down and node.has(Flag.POWER_DOWN):
            return before, None  # It is judged once Slurm has begun to power it down.
        if node.is_up and before and before.booting:
            return None, BootEnd(name, began=before.began)
        return None, None

    def _failed(
        self, name: str, node: Node, before: Boot | None, failure: BootFailure
    ) -> tuple[Boot, BootEnd | None]:
        boot = Boot(node.has(Flag.POWERING_UP), node.reason_time)
        if not _is_news(node, before, self._fleet.now):
            return boot, None
        return boot, BootEnd(name, failure, _words_of(node), before.began if before else None)

    def _under_way(self, name: str, node: Node, before: Boot | None) -> Boot:
        machine = self._fleet.machines.get(name)
        last_slurmd = str(node.slurmd_started)  # With a later one, this is another boot.
        same = before if before and before.is_open and before.slurmd == last_slurmd else None
        runs = machine is not None and machine.ours and machine.is_running
        has_run = before is not None and before.ran == last_slurmd and self._gap < _WATCHED_WITHIN
        return Boot(
            booting=True,
            ran=last_slurmd if (runs or has_run) and not node.is_down else "",
            slurmd=last_slurmd,
            began=same.began if same else self._fleet.now,
        )

    # A boot that ends without a VM has failed, whatever the words.

    def _after_a_power_down(
        self, name: str, node: Node, before: Boot | None
    ) -> tuple[Boot | None, BootEnd | None]:
        if before and before.failed == node.reason_time and node.has(Flag.POWERING_DOWN):
            return before._replace(booting=False), None  # It has been counted.
        if before and before.booting:
            was_booting = before.is_open and before.slurmd == str(node.slurmd_started)
        else:
            was_booting = self._booted_unseen(name, node)
        if not (was_booting and self._got_no_vm(name, node)):
            return None, None
        words = _words_of(node) if self._is_recent(node.reason_time) else ""
        end = BootEnd(name, BootFailure.NO_VM, words, before.began if before else None)
        return Boot(booting=False, failed=node.reason_time), end

    def _booted_unseen(self, name: str, node: Node) -> bool:
        """Whether a boot began and was given up between two passes.

        A person's power-down of a node that is off leaves the same state, but it throws no job off
        the node, so LastBusyTime stays unset. A static node boots with no job.
        """
        has_a_new_reason = node.reason.is_a_persons and self._is_recent(node.reason_time)
        if not (node.has(Flag.POWERING_DOWN) and has_a_new_reason) or node.is_drained:
            return False
        if self._gap >= _WATCHED_WITHIN or self._is_recent(node.slurmd_started or 0):
            return False  # A VM may have come and gone.
        return name in self._fleet.static or node.last_busy >= node.reason_time - _ROUNDING

    def _got_no_vm(self, name: str, node: Node) -> bool:
        fleet, nodeset = self._fleet, self._fleet.nodeset_of(name)
        if name in fleet.machines or not fleet.would_see(name) or node.reason.is_ours:
            return False
        if nodeset and nodeset.flex:
            return False  # It waits with no VM for hours, and its job may simply be cancelled.
        return name not in self._had_vms

    def _is_recent(self, moment: float) -> bool:
        """Whether it came after the last pass."""
        return self._gap > 0 and moment >= self._fleet.now - self._gap - _ROUNDING

    @cached_property
    def _had_vms(self) -> set[str]:
        return set(hostlists.expand(self._state.with_vms.get("last", "")))


def _is_news(node: Node, before: Boot | None, now: float) -> bool:
    """Whether this failure is recent, and has not been counted."""
    if before and before.failed == node.reason_time:
        return False
    if before and before.booting and before.failed is not None:
        return False  # A refused boot that then times out is still one boot.
    return node.reason_time == 0 or node.reason_time > now - WINDOW


def _words_of(node: Node) -> str:
    return "" if node.has_timed_out else printable(node.reason.text[:_LONGEST_WORDS])
