"""What to do about a machine that has stopped or is unwanted, given what has been tried."""

from enum import Enum, auto

from slurmsync.core.causes import cause_of
from slurmsync.core.faults import Fault
from slurmsync.core.memory import Operation, Past, Retry
from slurmsync.core.model import Cause, Machine, Phase
from slurmsync.core.situation import Situation
from slurmsync.core.steps import Action

FLAPPING = "it was brought back three times within an hour"
# The faults that another machine, perhaps in another zone, might not meet.
REFUSALS = (Fault.STOCKOUT, Fault.QUOTA, Fault.IMPOSSIBLE, Fault.BOOT)
_RESTARTS_IN_PLACE = 2
_FIRST_PAUSE = 60
_HOUR = 3600


class Result(Enum):
    """What the two sides show of an operation."""

    PENDING = auto()
    BOOTING = auto()
    WORKED = auto()
    STOPPED_AGAIN = auto()
    OVERTAKEN = auto()


def pause_after(failures: int) -> float:
    return float(min(_FIRST_PAUSE << min(failures - 1, 10), _HOUR))


def retry_at(retry: Retry) -> float:
    return retry.at + (_HOUR if retry.fault is Fault.NEEDS_PERSON else pause_after(retry.failures))


def after_failure(
    earlier: Retry | None, action: Action, target_id: str, fault: Fault, error: str, now: Past
) -> Retry:
    if earlier is None or (earlier.action, earlier.target_id) != (action, target_id):
        earlier = Retry(action, target_id, now)
    return earlier._replace(
        at=now,
        failures=earlier.failures + 1,
        refusals=earlier.refusals + (fault in REFUSALS),
        fault=fault,
        error=error,
    )


def retry_of(machine: Machine, situation: Situation) -> Retry | None:
    retry = situation.memory.retries.get(machine.name)
    return retry if retry and retry.target_id == machine.id else None


def how_to_remove(machine: Machine, situation: Situation) -> Action:
    keep = is_preserved(machine, situation) and not _has_given_up(machine, situation, 1)
    return Action.STOP if keep else Action.DELETE


def how_to_recover(name: str, situation: Situation) -> Action | None:
    node, machine = situation.snapshot.nodes[name], situation.snapshot.machines[name]
    nodeset = situation.cluster.locate(name).nodeset
    policy = situation.settings.of(nodeset.name if nodeset else "").recovery
    if machine.phase is not Phase.STOPPED or policy == "leave":
        return None
    if cause_of(name, situation) in (Cause.PERSON, Cause.UNKNOWN):
        return None
    # DOWN sets off a pending power-down or reboot, and then the machine is Slurm's to handle.
    if "POWER_DOWN" in node.flags or node.is_rebooting:
        return None
    if machine.is_tpu and not (machine.status == "STOPPED" and is_preserved(machine, situation)):
        return Action.DELETE
    if situation.drained_by_person(node) or node.is_down_by_person:
        return Action.START  # They may want what is on its disk.
    tries = 1 if machine.is_tpu else _RESTARTS_IN_PLACE
    in_group = nodeset is not None and nodeset.in_group  # Its group would make it anew anyway.
    replace = policy == "recreate" or in_group or _has_given_up(machine, situation, tries)
    return Action.DELETE if replace else Action.START


def is_preserved(machine: Machine, situation: Situation) -> bool:
    """A TPU that is stopped instead of deleted. The API can stop only those with one VM."""
    nodeset = situation.cluster.locate(machine.name).nodeset
    return len(machine.workers) == 1 and nodeset is not None and nodeset.preserve_tpu


def left_alone_until(name: str, situation: Situation) -> float:
    times = situation.memory.comebacks.get(name, ())
    return times[-1] + _HOUR if len(times) >= 3 and times[-1] - times[-3] <= _HOUR else 0


def is_gone(name: str, target_id: str, situation: Situation) -> bool:
    if machine := situation.snapshot.machines.get(name):
        return machine.id != target_id
    return situation.would_see(name)


def result_of(name: str, operation: Operation, situation: Situation) -> Result:
    """Deleted means that the machine is gone, and started that its node is back in service."""
    node, machine = situation.snapshot.nodes.get(name), situation.snapshot.machines.get(name)
    if is_gone(name, operation.target_id, situation):
        return Result.OVERTAKEN if operation.action is Action.START else Result.WORKED
    if machine is None or not operation.finished or operation.action is Action.DELETE:
        return Result.PENDING
    if operation.action is Action.STOP:
        return Result.PENDING if machine.phase is Phase.RUNNING else Result.WORKED
    if node is None or node.is_off:
        return Result.OVERTAKEN
    if machine.phase is Phase.RUNNING:
        # A node that its slurmd has joined and that stays out is somebody else's doing.
        ours_to_resume = node.is_down_by_us and not situation.hold_on(name)
        return Result.WORKED if node.has_joined(machine) and not ours_to_resume else Result.BOOTING
    if machine.status == "PREEMPTED":
        return Result.OVERTAKEN
    if machine.phase is not Phase.STOPPED or machine.started == operation.last_start:
        return Result.PENDING
    if cause_of(name, situation) in (Cause.PREEMPTION, Cause.PERSON):
        return Result.OVERTAKEN
    return Result.WORKED if node.has_joined(machine) else Result.STOPPED_AGAIN


def is_obsolete(name: str, retry: Retry, situation: Situation) -> bool:
    """Whether a failure no longer matters: its machine is gone, or is in service after all."""
    node, machine = situation.snapshot.nodes.get(name), situation.snapshot.machines.get(name)
    in_service = node and node.is_up and machine and machine.phase is Phase.RUNNING
    return bool(in_service) or is_gone(name, retry.target_id, situation)


def _has_given_up(machine: Machine, situation: Situation, refusals: int) -> bool:
    retry = retry_of(machine, situation)
    return retry is not None and (retry.action is Action.DELETE or retry.refusals >= refusals)
