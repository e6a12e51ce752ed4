"""What to do about a machine that has stopped or is unwanted, given what has been tried."""

from slurmsync.core.faults import Fault
from slurmsync.core.memory import Past, Retry
from slurmsync.core.model import Machine
from slurmsync.core.situation import Situation
from slurmsync.core.steps import Action

_FIRST_PAUSE = 60
_LONGEST_PAUSE = 3600


def pause_after(failures: int) -> float:
    return float(min(_FIRST_PAUSE << min(failures - 1, 10), _LONGEST_PAUSE))


def retry_at(retry: Retry) -> float:
    needs_person = retry.fault is Fault.NEEDS_PERSON
    return retry.at + (_LONGEST_PAUSE if needs_person else pause_after(retry.failures))


def after_failure(
    earlier: Retry | None, action: Action, target_id: str, fault: Fault, error: str, now: Past
) -> Retry:
    if earlier is None or (earlier.action, earlier.target_id) != (action, target_id):
        earlier = Retry(action, target_id, now)
    return earlier._replace(
        at=now,
        failures=earlier.failures + 1,
        refusals=earlier.refusals + (fault in (Fault.STOCKOUT, Fault.QUOTA, Fault.IMPOSSIBLE)),
        fault=fault,
        error=error,
    )


def retry_of(machine: Machine, situation: Situation) -> Retry | None:
    retry = situation.memory.retries.get(machine.name)
    return retry if retry and retry.target_id == machine.id else None


def how_to_remove(machine: Machine, situation: Situation) -> Action:
    keep = is_preserved(machine, situation) and not _has_given_up(machine, situation, 1)
    return Action.STOP if keep else Action.DELETE


def how_to_recover(machine: Machine, situation: Situation) -> Action:
    if not machine.is_tpu:
        return Action.START
    can_start = machine.status == "STOPPED" and is_preserved(machine, situation)
    return Action.START if can_start and not _has_given_up(machine, situation, 1) else Action.DELETE


def is_preserved(machine: Machine, situation: Situation) -> bool:
    """A TPU that is stopped instead of deleted. The API can stop only those with one VM."""
    nodeset = situation.cluster.locate(machine.name).nodeset
    return len(machine.workers) == 1 and nodeset is not None and nodeset.preserve_tpu


def _has_given_up(machine: Machine, situation: Situation, refusals: int) -> bool:
    retry = retry_of(machine, situation)
    return retry is not None and (retry.action is Action.DELETE or retry.refusals >= refusals)
