"""Counts the VMs that run and can take no job, and the hours that they and lost jobs have cost."""

from collections import Counter

from slurmsync.features.health.deadlines import Health
from slurmsync.features.health.state import Trouble, Waste, WasteState
from slurmsync.features.health.troubles import TRAITS, USUALLY_BRIEF

LOST_WORK = "lost work"
_LONGEST_GAP = 900  # What happened while no pass was looking is not known.


def follow_waste(state: WasteState, health: Health, gap: float) -> WasteState:
    """`gap` is the seconds since the last pass."""
    fleet = health.fleet
    vms = Counter(
        (fleet.nodeset_name_of(name), _cause(name, health))
        for name in health.state.troubles.keys() & fleet.machines.keys()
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


def _cause(name: str, health: Health) -> str:
    node, machine = health.fleet.nodes.get(name), health.fleet.machines[name]
    is_counted_here = not machine.is_tpu or name == machine.workers[0]
    if not (machine.ours and machine.is_running and is_counted_here) or (node and node.runs_jobs):
        return ""
    trouble = health.trouble_with(name)
    if trouble is None or (trouble in USUALLY_BRIEF and not health.has_lasted(name, trouble)):
        return ""
    is_only_down = trouble is Trouble.PERSON and node is not None and not node.is_drained
    return "down" if is_only_down else TRAITS[trouble].waste
