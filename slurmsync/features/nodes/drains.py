"""Our own drains, which keep jobs off a node: while it is held, leaves, rests or cannot boot.

A drain is used rather than DOWN because it leaves the jobs that run on the node alone.
"""

from collections.abc import Iterator

from slurmsync.features.nodes import restarts as retries
from slurmsync.features.reconfigure import old_vms
from slurmsync.model.error import ErrorKind
from slurmsync.model.hold import ALL
from slurmsync.model.machine import Phase
from slurmsync.model.node import HALTED, Flag, Node, NodeStatus
from slurmsync.model.reason import OURS, Why
from slurmsync.model.situation import Situation
from slurmsync.model.step import Action, Topic
from slurmsync.model.verdict import Verdict, ask_for, leave

_REOPENS = (NodeStatus.restore, NodeStatus.resume)


def candidates(situation: Situation) -> Iterator[str]:
    if holds := situation.holds:
        yield from situation.names() if ALL in holds else holds.keys() & situation.names()
    yield from situation.leaving & situation.nodes.keys()
    yield from situation.seen.holds.protected.keys() & situation.nodes.keys()
    closed = {name for name, rest in situation.memory.rests.items() if rest.reopened is None}
    closed |= {name for name, each in situation.cluster.nodesets.items() if each.future_reservation}
    for name in situation.nodes if closed else ():
        if (nodeset := situation.nodeset_of(name)) and nodeset.name in closed:
            yield name
    yield from situation.where(lambda node, phase: node.is_drained or (phase and node.is_off))
    yield from situation.where(lambda _, phase: phase is Phase.STOPPING)


def judge(name: str, verdict: Verdict, situation: Situation) -> Verdict:
    node = situation.nodes.get(name)
    if not (situation.is_managed(name) or situation.is_dyn(name)):
        return verdict
    if hold := situation.hold_on(name):
        why = f"held by {hold.owner}: {hold.why}"
        return _hold(node, why) if hold.owner else leave(hold.why)
    if node and verdict.status is not NodeStatus.unknown and _name_is_taken(name, node, situation):
        why = "no VM can be made for it while another has its name"
        drain = _drain(node, Topic.BLOCKED, why, f"{Why.BLOCKED.value} with a VM that stays")
        if drain.action and verdict.status is not NodeStatus.unchanged:  # That must still be told.
            return verdict._replace(action=drain.action, reason=drain.reason)
        return drain if drain.action else verdict
    if node is None:
        return verdict
    idle = verdict.status is NodeStatus.unchanged and not verdict.action
    if idle or verdict.status in _REOPENS:
        return _drain_or_undrain(name, node, situation) or verdict
    if node.is_down and verdict.status in HALTED:
        # Its recovery goes on, but a drain that has ended must not hide why it is DOWN.
        wanted = _drain_or_undrain(name, node, situation)
        if wanted and wanted.action is Action.UNDRAIN:
            return verdict._replace(action=Action.UNDRAIN)
    return verdict


def _hold(node: Node | None, why: str) -> Verdict:
    if node and node.is_down_by_person and not (node.is_drained or node.is_off):
        # With ReturnToService=2 a DOWN ends as slurmd registers. The drain is then theirs.
        return ask_for(Action.DRAIN, Topic.HOLD, why, risk=None, reason=node.reason.text)
    return _drain(node, Topic.HOLD, why, OURS + why)


def _drain_or_undrain(name: str, node: Node, situation: Situation) -> Verdict | None:
    nodeset = situation.nodeset_of(name)
    if name in situation.resizing:
        why = "the new config gives it another size"
        return _drain(node, Topic.RECONFIGURE, why, Why.RESIZING.value)
    if node.is_drained_by_us and old_vms.is_yet_to_be_judged(name, situation):
        return leave("Slurm has yet to judge its VM by the new size")
    if name in situation.leaving:
        return _drain(node, Topic.RECONFIGURE, "the new config drops it", Why.LEAVING.value)
    if situation.is_shutting_down(name):
        why = "its VM is in a graceful shutdown"
        return _drain(node, Topic.PENDING_STOP, why, f"{Why.PENDING_STOP.value}: {why}")
    if nodeset and nodeset.future_reservation:
        if (window := situation.seen.windows.get(nodeset.name)) is None:
            return leave("its future reservation could not be read")
        if not window[0] <= situation.cloud_now < window[1]:
            when = "has not begun" if situation.cloud_now < window[0] else "has ended"
            reason = f"{Why.UNRESERVED.value}, which {when}"
            return _drain(node, Topic.FUTURE, f"its future reservation {when}", reason)
    rest = situation.memory.rests.get(nodeset.name) if nodeset else None
    is_open = rest is None or rest.reopened is not None or name in (rest.probe, *rest.opened)
    if rest and not is_open and node.is_off and not node.has_jobs:
        why = f"its nodeset rests after {rest.cause}"
        return _drain(node, Topic.REST, why, f"{Why.RESTING.value} after {rest.cause}")
    # Slurm refuses to undrain an invalid node, until it has been powered down.
    if node.is_drained_by_us and not node.has(Flag.FAIL, Flag.INVALID_REG):
        return ask_for(Action.UNDRAIN, Topic.REOPEN, "our drain has ended", risk=None)
    return None


def _name_is_taken(name: str, node: Node, situation: Situation) -> bool:
    machine = situation.machines.get(name)
    if node.is_off and not node.has_jobs and _was_kept_for_a_hold(name, node, situation):
        return True
    if not (node.is_off and node.has(Flag.POWERED_DOWN)) or node.has_jobs:
        return False
    if machine is None:  # Our drain stays while the VM cannot be seen.
        return node.reason.why is Why.BLOCKED and node.is_drained and not situation.would_see(name)
    if not machine.ours or retries.is_preserved(machine, situation):
        return False
    retry = retries.retry_of(machine, situation)
    refused = retry and retry.action is Action.DELETE and retry.fault is not ErrorKind.PASSING
    return bool(refused) or machine.phase in (Phase.STOPPED, Phase.SUSPENDED)


def _was_kept_for_a_hold(name: str, node: Node, situation: Situation) -> bool:
    """Such a VM outlasts its node's power-down, until we delete it as an orphan."""
    if name in situation.seen.holds.protected:
        return True
    vm = situation.machines.get(name)
    is_still_there = vm is not None and vm.ours and not vm.is_tpu and vm.phase is Phase.RUNNING
    return is_still_there and node.is_drained_by_us and node.reason.why in (Why.HELD, Why.BLOCKED)


def _drain(node: Node | None, topic: Topic, why: str, reason: str) -> Verdict:
    # Slurm clears drains when it powers a node down, so this is checked on every pass.
    if node is None or (node.is_drained and not node.is_drained_by_us) or node.is_rebooting:
        return leave(why)
    # Somebody's own DOWN keeps jobs away too, and a drain would overwrite their reason.
    if node.is_down_by_person or (node.is_drained_by_us and node.reason.text.startswith(reason)):
        return leave(why)
    return ask_for(Action.DRAIN, topic, why, risk=None, reason=reason)
