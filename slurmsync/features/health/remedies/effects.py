"""Whether the remedy that is under way has failed. It has worked only once the outage ends."""

from slurmsync.features.health.remedies.ladder import LADDERS
from slurmsync.features.health.state import Attempt, Effect, OpenOutage, Outage, Remedy, Trouble
from slurmsync.features.health.troubles import is_silent
from slurmsync.model.action import Action
from slurmsync.model.boot import BootEnd
from slurmsync.model.fleet import Fleet
from slurmsync.model.node import Flag
from slurmsync.model.request import Requests

_IN_PLACE = (Remedy.REBOOT, Remedy.RESET, Remedy.MAINTENANCE)
_REQUESTS = {Remedy.RESET: Action.RESET, Remedy.MAINTENANCE: Action.MAINTAIN}


def after_this_pass(
    watch: OpenOutage, failed_boot: BootEnd | None, requests: Requests, fleet: Fleet
) -> Outage:
    outage, attempt = watch.outage, watch.outage.under_way
    if attempt is None:
        return outage
    node = fleet.nodes[outage.node]
    if _was_refused(outage.node, attempt, requests):  # It is sent again after its back-off.
        return outage._replace(attempts=outage.attempts[:-1])
    if _has_failed(watch, attempt, failed_boot, fleet):
        return outage.with_effect(Effect.FAILED)
    # A person may resume a node that is still booting.
    has_answered = attempt.remedy not in _IN_PLACE or is_back(outage.node, attempt, fleet)
    if node.is_up and has_answered and not (node.is_drained or attempt.is_resumed):
        return outage.with_last(attempt._replace(is_resumed=True))
    return outage


def _was_refused(name: str, attempt: Attempt, requests: Requests) -> bool:
    retry = requests.retries.get(name)
    is_about_it = retry is not None and retry.action is _REQUESTS.get(attempt.remedy)
    return retry is not None and is_about_it and retry.at > attempt.at


def _has_failed(
    watch: OpenOutage, attempt: Attempt, failed_boot: BootEnd | None, fleet: Fleet
) -> bool:
    name = watch.outage.node
    if failed_boot and not failed_boot.failure.is_shortage:
        return True
    machine = fleet.machines.get(name)
    if watch.trouble not in LADDERS or machine is None or fleet.nodes[name].is_off:
        return False
    return machine.id != attempt.machine or _has_failed_on_the_same_vm(watch, attempt, fleet)


def _has_failed_on_the_same_vm(watch: OpenOutage, attempt: Attempt, fleet: Fleet) -> bool:
    name = watch.outage.node
    node, machine = fleet.nodes[name], fleet.machines[name]
    if attempt.is_resumed or attempt.remedy is Remedy.START:
        return True
    if attempt.remedy is Remedy.REPAIR or machine.is_in_maintenance:  # Those take Google's time.
        return False
    if is_back(name, attempt, fleet):
        return node.has(Flag.INVALID_REG)
    is_late = fleet.now >= attempt.at + fleet.settings_of(name).stuck_after
    has_timed_out = attempt.remedy is Remedy.REBOOT and watch.trouble is Trouble.DEAD
    return is_late or has_timed_out


def is_back(name: str, attempt: Attempt, fleet: Fleet) -> bool:
    """Whether the node's slurmd has started again since a remedy that keeps its VM."""
    node, machine = fleet.pair(name)
    if not (node and machine and machine.id == attempt.machine and attempt.remedy in _IN_PLACE):
        return False
    is_well = node.has_joined(machine) and not (is_silent(node) or node.is_rebooting)
    if attempt.remedy is Remedy.MAINTENANCE:
        return is_well and not machine.fault
    return is_well and node.slurmd_started != attempt.slurmd
