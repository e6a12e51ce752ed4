"""Counts the VMs that run and can take no job, and the hours that they and lost jobs have cost."""

from collections import Counter

from slurmsync.features.health.state import Waste, WasteState
from slurmsync.features.health.troubles import Health
from slurmsync.model.hold import NEVER
from slurmsync.model.machine import Phase
from slurmsync.model.node import Flag, Node

LOST_WORK = "lost work"
_LONGEST_GAP = 900  # What happened while no pass was looking is not known.


def follow_waste(state: WasteState, health: Health, gap: float) -> WasteState:
    """`gap` is the seconds since the last pass."""
    fleet = health.fleet
    vms = Counter(
        (fleet.nodeset_name_of(name), _cause(name, health))
        for name in (*fleet.where(_may_be_wasted), *fleet.without_node)
    )
    hours = min(gap, _LONGEST_GAP) / 3600
    state = WasteState({key: row._replace(vms=0) for key, row in state.waste.items()})
    for (nodeset, cause), number in vms.items():
        if cause:
            state = add_waste(state, Waste(nodeset, cause, number, number * hours))
    return state


def add_waste(state: WasteState, more: Waste) -> WasteState:
    key = f"{more.nodeset} {more.cause}"
    hours_so_far = state.waste[key].hours if key in state.waste else 0
    return WasteState({**state.waste, key: more._replace(hours=hours_so_far + more.hours)})


def _may_be_wasted(node: Node, phase: Phase | None) -> bool:
    if phase is not Phase.RUNNING or node.runs_jobs or node.has(Flag.POWERING_DOWN):
        return False
    return not node.is_up or node.is_drained or node.has(Flag.NOT_RESPONDING, Flag.COMPLETING)


def _cause(name: str, health: Health) -> str:
    fleet = health.fleet
    node, machine = fleet.nodes.get(name), fleet.machines[name]
    is_counted_here = not machine.is_tpu or name == machine.workers[0]
    if not (machine.ours and machine.is_running and is_counted_here) or fleet.why_not_managed(name):
        return ""
    if node is None:
        return "" if fleet.place(name).defined else "orphan"
    return _cause_in_slurm(name, node, health)


def _cause_in_slurm(name: str, node: Node, health: Health) -> str:
    fleet = health.fleet
    if node.is_booting:
        return "stuck boot" if health.leak_of(name) else ""
    if fleet.hold_on(name):
        return "held"
    if node.is_off:
        return "orphan"
    if node.is_drained:
        return "drained"
    if node.is_down or node.has(Flag.NOT_RESPONDING):
        return "down"
    since = health.troubles[name].since if name in health.troubles else NEVER
    return "hung epilog" if fleet.now >= since + fleet.settings_of(name).stuck_after else ""
