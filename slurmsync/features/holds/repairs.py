"""The nodes that are spared like held ones, because their host is being reported.

A report takes over ten minutes, in which the drained node is idle. Slurm would power a dynamic
node down after SuspendTime, and deleting the VM ends the report.
"""

from collections.abc import Iterable

from slurmsync.model.action import Action
from slurmsync.model.error import ErrorKind
from slurmsync.model.fleet import Fleet
from slurmsync.model.machine import Phase
from slurmsync.model.request import Requests

_REFUSED = (Action.REPORT_HOST, ErrorKind.NEEDS_PERSON)


def asking_with_an_idle_timer(fleet: Fleet) -> list[str]:
    """An exclusive node is powered down whatever SuspendExcNodes says."""

    def has_an_idle_timer(name: str) -> bool:
        nodeset, is_defined, is_static = fleet.place(name)
        if nodeset is None or not is_defined or is_static or nodeset.exclusive:
            return False
        return fleet.is_managed_vm(name) and not fleet.nodes[name].is_off

    return list(filter(has_an_idle_timer, fleet.asking_for_repair()))


def to_spare(before: Iterable[str], requests: Requests, fleet: Fleet) -> set[str]:
    """A node that could not be read stays as it was."""
    unread = {name for name in before if name not in fleet.nodes and fleet.place(name).defined}
    asking = asking_with_an_idle_timer(fleet)
    return unread | {name for name in asking if _is_under_way(name, requests, fleet)}


def _is_under_way(name: str, requests: Requests, fleet: Fleet) -> bool:
    repair, vm = requests.repairs.get(name), fleet.machines.get(name)
    if repair is None:
        retry = requests.retries.get(name)
        is_refused = retry and (retry.action, retry.fault) == _REFUSED
        can_be_sent = (vm is not None and not vm.is_stopped) or name in requests.unanswered
        return (can_be_sent or not fleet.has_seen(name)) and not is_refused
    if not repair.finished or repair.error:  # Unless it is sent again, the drain changes now.
        return True
    # The repair begins a little after the report. A VM that Google never moves is not kept.
    may_yet_begin = fleet.now < repair.sent + fleet.settings_of(name).stuck_after
    return may_yet_begin or (vm is not None and vm.phase in (Phase.REPAIRING, Phase.STARTING))
