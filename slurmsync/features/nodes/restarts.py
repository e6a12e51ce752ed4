"""What to do about a machine that has stopped or is unwanted, given what has been tried."""

from slurmsync.features.nodes.stops import cause_of, loss_of
from slurmsync.model.error import REFUSALS, SHORTAGES, Error, ErrorKind
from slurmsync.model.machine import Machine, Mark, Phase, StopCause
from slurmsync.model.memory import Past, Retry
from slurmsync.model.node import Flag, Node
from slurmsync.model.situation import Situation
from slurmsync.model.step import Action

_RESTARTS_IN_PLACE = 2
_FIRST_PAUSE = 60
_HOUR = 3600


def pause_after(failures: int) -> float:
    return float(min(_FIRST_PAUSE << min(failures - 1, 10), _HOUR))


def retry_at(retry: Retry) -> float:
    return retry.at + (
        _HOUR if retry.fault is ErrorKind.NEEDS_PERSON else pause_after(retry.failures)
    )


def after_failure(
    earlier: Retry | None, action: Action, target_id: str, error: Error, now: Past
) -> Retry:
    if earlier is None or (earlier.action, earlier.target_id) != (action, target_id):
        earlier = Retry(action, target_id, now)
    return earlier._replace(
        at=now,
        failures=earlier.failures + 1,
        refusals=earlier.refusals + (error.fault in REFUSALS),
        fault=error.fault,
        error=error.text,
        shortages=earlier.shortages + (error.fault in SHORTAGES),
    )


def retry_of(machine: Machine, situation: Situation) -> Retry | None:
    retry = situation.memory.retries.get(machine.name)
    return retry if retry and retry.target_id == machine.id else None


def how_to_remove(machine: Machine, situation: Situation) -> Action:
    keep = is_preserved(machine, situation) and not _has_given_up(machine, situation, 1)
    return Action.STOP if keep else Action.DELETE


def how_to_recover(name: str, situation: Situation) -> Action | None:
    node, machine = situation.nodes[name], situation.machines[name]
    policy = situation.settings_of(name).recovery
    if machine.phase is not Phase.STOPPED or policy == "leave":
        return None
    if cause_of(name, situation) in (StopCause.PERSON, StopCause.UNKNOWN):
        return None
    # DOWN sets off a pending power-down or reboot, and then the machine is Slurm's to handle.
    if node.has(Flag.POWER_DOWN) or node.is_rebooting:
        return None
    if machine.is_tpu and not (machine.mark is Mark.PARKED and is_preserved(machine, situation)):
        return Action.DELETE
    if situation.drained_by_person(node) or node.is_down_by_person:
        return Action.START  # They may want what is on its disk.
    tries = 1 if machine.is_tpu else _RESTARTS_IN_PLACE
    replace = policy == "recreate" or _has_given_up(machine, situation, tries)
    return Action.DELETE if replace or _is_group_member(name, situation) else Action.START


def _is_group_member(name: str, situation: Situation) -> bool:
    """The config is believed only while the VM's own metadata cannot be read."""
    loss, nodeset = loss_of(name, situation), situation.nodeset_of(name)
    if loss and loss.group is not None:
        return bool(loss.group)
    return nodeset is not None and nodeset.in_group


def is_preserved(machine: Machine, situation: Situation) -> bool:
    """A TPU that is stopped instead of deleted. The API can stop only those with one VM."""
    nodeset = situation.nodeset_of(machine.name)
    return len(machine.workers) == 1 and nodeset is not None and nodeset.preserve_tpu


def left_alone_until(name: str, situation: Situation) -> float:
    times = situation.memory.comebacks.get(name, ())
    return times[-1] + _HOUR if len(times) >= 3 and times[-1] - times[-3] <= _HOUR else 0


def is_gone(name: str, target_id: str, situation: Situation) -> bool:
    if machine := situation.machines.get(name):
        return machine.id != target_id
    return situation.would_see(name)


def is_obsolete(name: str, retry: Retry, situation: Situation) -> bool:
    """Whether a failure no longer matters: its machine is gone, or needs that action no more."""
    if is_gone(name, retry.target_id, situation):
        return True
    node, machine = situation.pair(name)
    return bool(node and machine and not _still_needs(retry.action, node, machine, situation))


def _still_needs(action: Action, node: Node, machine: Machine, situation: Situation) -> bool:
    if action is Action.PROTECT:
        return situation.hold_on(machine.name) is not None and not machine.protected
    if action is Action.UNPROTECT:
        return machine.name in situation.seen.holds.protected
    if action is Action.REPORT_HOST:  # Of a stopped VM, only an unanswered report is repeated.
        may_be_sent = machine.phase is not Phase.STOPPED or node.name in situation.memory.unanswered
        return may_be_sent and situation.asks_for_repair(node)
    return not (node.is_up and machine.phase is Phase.RUNNING)


def _has_given_up(machine: Machine, situation: Situation, refusals: int) -> bool:
    retry = retry_of(machine, situation)
    if retry is None:
        return False
    if retry.action is Action.DELETE:
        return True
    if machine.spot or machine.is_tpu:
        return retry.refusals >= refusals
    # Giving up any other VM ends no shortage, and loses its disk.
    return retry.fault not in SHORTAGES and retry.refusals - retry.shortages >= refusals
