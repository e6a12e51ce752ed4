"""Follows the VMs that were there when their nodes got another size, until Slurm judges them."""

from collections.abc import Iterable

from slurmsync.features.reconfigure.state import OldVm, ReconfigureState
from slurmsync.model.fleet import Fleet
from slurmsync.model.machine import Machine
from slurmsync.model.node import Flag, Node

_TO_REGISTER = 30  # Seconds in which every slurmd that is alive registers with a new controller.


def note_old_vms(state: ReconfigureState, names: Iterable[str], fleet: Fleet) -> ReconfigureState:
    """Just before the change. Afterwards, nothing shows which drains were people's."""
    rows = dict(state.old_vms)
    for name in names:
        node = fleet.nodes.get(name)
        # A VM that Slurm rejects already has a fault of its own, which the remedies are for.
        has_a_fault = node and node.has(Flag.INVALID_REG) and name not in rows
        if node and not (node.is_off or has_a_fault):
            rows[name] = _with_persons_reason(rows.get(name, OldVm()), node, fleet)
    return state._replace(old_vms=rows)


def follow_old_vms(state: ReconfigureState, fleet: Fleet) -> ReconfigureState:
    rows = {name: _next(name, row, fleet) for name, row in state.old_vms.items()}
    return state._replace(old_vms={name: row for name, row in rows.items() if row is not None})


def _next(name: str, row: OldVm, fleet: Fleet) -> OldVm | None:
    has_its_new_size = name not in fleet.claims.resizing
    row = row._replace(since=(row.since or fleet.now) if has_its_new_size else None)
    if not fleet.has_seen(name):
        return row
    node, machine = fleet.pair(name)
    if node is None or machine is None or row.machine not in ("", machine.id):
        return None
    row = _with_persons_reason(row._replace(machine=machine.id), node, fleet)
    return None if _is_accepted(node, machine) and has_had_time(row, fleet.now) else row


def _is_accepted(node: Node, machine: Machine) -> bool:
    return machine.is_running and node.is_up and not node.was_rejected


def _with_persons_reason(row: OldVm, node: Node, fleet: Fleet) -> OldVm:
    if node.was_rejected:
        return row
    is_theirs = fleet.taken_out_by_person(node)
    return row._replace(persons_reason=(node.reason.head or "no reason") if is_theirs else "")


def has_had_time(row: OldVm, now: float) -> bool:
    return row.since is not None and now >= row.since + _TO_REGISTER
