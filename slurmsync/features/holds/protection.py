"""Deletion protection keeps a held VM where Slurm's power saving cannot be kept off its node.

The suspend program's delete is then refused. Only a protection that we set is ever lifted.
"""

from collections.abc import Iterator

from slurmsync.gate.back_off import retry_of
from slurmsync.gate.requests import in_turn
from slurmsync.model.action import Action, Topic
from slurmsync.model.decision import Decision
from slurmsync.model.finding import THE_NODE, Finding, FindingKind
from slurmsync.model.fleet import Fleet
from slurmsync.model.grouping import group
from slurmsync.model.machine import Phase
from slurmsync.model.node import Flag
from slurmsync.model.request import Requests
from slurmsync.model.step import Step
from slurmsync.model.words import sentences


def exposed(fleet: Fleet, can_be_spared: bool) -> list[str]:
    """The held nodes that Slurm may power down."""
    # After a takeover, the standby's own files say which nodes are spared.
    stays_spared = can_be_spared and not fleet.cluster.backup_controller

    def is_exposed(name: str) -> bool:
        node, hold = fleet.nodes[name], fleet.hold_on(name)
        nodeset, _, is_static = fleet.place(name)
        if not (hold and hold.owner and nodeset and fleet.is_managed(name)) or node.is_off:
            return False
        return nodeset.exclusive or node.has(Flag.POWER_DOWN) or not (is_static or stays_spared)

    return sorted(filter(is_exposed, fleet.nodes)) if fleet.holds else []


def plan(fleet: Fleet, requests: Requests, can_be_spared: bool) -> Decision:
    names = [name for name in exposed(fleet, can_be_spared) if _is_open_to_deletion(name, fleet)]
    why = "it is held, and Slurm may power its node down"
    protects = [
        Step(Action.PROTECT, name, Topic.HOLD, why, *fleet.pair(name))
        for name in names
        if _can_be_protected(name, fleet)
    ]
    steps = [in_turn(step, requests, fleet.now) for step in (*protects, *_lifts(fleet))]
    obstacles = group(names, lambda name: _obstacle(name, requests, fleet))
    findings = [
        Finding(
            FindingKind.EXPOSED,
            sentences(
                f"{THE_NODE} is on hold, but Slurm may still power it down, which deletes its VM "
                "or TPU",
                why,
            ),
            tuple(alike),
            cause=f"the hold cannot keep its machine from Slurm: {why}",
        )
        for why, alike in obstacles.items()
        if why
    ]
    return Decision(steps, findings)


def _is_open_to_deletion(name: str, fleet: Fleet) -> bool:
    vm = fleet.machines.get(name)
    return vm is not None and vm.ours and not vm.protected and vm.phase is not Phase.STOPPING


def _can_be_protected(name: str, fleet: Fleet) -> bool:
    nodeset = fleet.nodeset_of(name)
    return not (fleet.machines[name].is_tpu or (nodeset and nodeset.in_group))


def _obstacle(name: str, requests: Requests, fleet: Fleet) -> str:
    if not _can_be_protected(name, fleet):
        return "Google has no deletion protection for a TPU or a member of a managed group"
    retry = retry_of(fleet.machines[name], requests.retries)
    return "its deletion protection failed" if retry and retry.action is Action.PROTECT else ""


def _lifts(fleet: Fleet) -> Iterator[Step]:
    for name, vm_id in fleet.seen.holds.protected.items():
        node, vm = fleet.pair(name)
        if vm and vm.id == vm_id and vm.protected and not fleet.hold_on(name):
            yield Step(Action.UNPROTECT, name, Topic.HOLD, "its hold has ended", node, vm)


def lifted(fleet: Fleet, requests: Requests) -> set[str]:
    """The nodes whose protection is no longer ours to lift: it is off, or their VM is gone."""
    over = set()
    for name, vm_id in fleet.seen.holds.protected.items():
        vm = fleet.machines.get(name)
        may_yet_be_set = fleet.hold_on(name) or name in requests.operations
        is_off = vm is not None and not (vm.protected or may_yet_be_set)
        if is_off or fleet.is_gone(name, vm_id):
            over.add(name)
    return over
