"""Follows the VMs that were there when their nodes got another size, until Slurm judges them."""

from collections.abc import Iterable

from slurmsync.model.machine import Phase
from slurmsync.model.memory import Memory, OldVm
from slurmsync.model.node import Flag, Node
from slurmsync.model.settings import REGISTRATION_REASONS
from slurmsync.model.situation import Situation

_TO_REGISTER = 30  # Seconds in which every slurmd that is alive registers with a new controller.


def note(names: Iterable[str], situation: Situation) -> Memory:
    """Just before the change. Afterwards, nothing shows which drains were people's."""
    rows = dict(situation.memory.old_vms)
    for name in names:
        if (node := situation.nodes.get(name)) and not node.is_off:
            rows[name] = _with_persons_reason(rows.get(name, OldVm()), node, situation)
    return situation.memory._replace(old_vms=rows)


def follow(situation: Situation) -> dict[str, OldVm]:
    rows = {name: _next(name, row, situation) for name, row in situation.memory.old_vms.items()}
    return {name: row for name, row in rows.items() if row is not None}


def _next(name: str, row: OldVm, situation: Situation) -> OldVm | None:
    node, machine = situation.pair(name)
    since = None if name in situation.resizing else row.since or situation.now
    row = row._replace(since=since)
    if not situation.has_seen(name):
        return row
    if node is None or machine is None or row.machine not in ("", machine.id):
        return None
    row = _with_persons_reason(row._replace(machine=machine.id), node, situation)
    is_accepted = machine.phase is Phase.RUNNING and node.is_up and not was_rejected(node)
    return None if is_accepted and _has_had_time(row, situation) else row


def _with_persons_reason(row: OldVm, node: Node, situation: Situation) -> OldVm:
    if was_rejected(node):
        return row
    is_theirs = situation.drained_by_person(node) or node.is_down_by_person
    return row._replace(persons_reason=(node.reason.head or "no reason") if is_theirs else "")


def _has_had_time(row: OldVm, situation: Situation) -> bool:
    return row.since is not None and situation.now >= row.since + _TO_REGISTER


def is_yet_to_be_judged(name: str, situation: Situation) -> bool:
    row = situation.memory.old_vms.get(name)
    return row is not None and not _has_had_time(row, situation)


def was_rejected(node: Node) -> bool:
    """The flag ends with the next valid registration, but the drain and its reason stay."""
    has_the_reason = node.is_drained and node.reason.text.startswith(REGISTRATION_REASONS)
    return has_the_reason or node.has(Flag.INVALID_REG)
