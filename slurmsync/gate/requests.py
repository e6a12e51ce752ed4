"""The one tracker of requests to the cloud: whether each has worked, and the back-off if not."""

from collections.abc import Callable, Iterable, Mapping
from enum import Enum, auto

from slurmsync.features.nodes import restarts as retries
from slurmsync.gate.quotas import THROTTLED
from slurmsync.model.error import Error, ErrorKind
from slurmsync.model.memory import Operation, Past, Retry
from slurmsync.model.observation import Policy, Progress
from slurmsync.model.situation import Situation
from slurmsync.model.step import Action, Outcome, Result, Step, Wait, failed, results
from slurmsync.model.words import duration


class Sign(Enum):
    """What can be seen of a request's effect."""

    NONE = auto()
    UNDER_WAY = auto()
    BOOTING = auto()
    WORKED = auto()
    GONE = auto()  # Its target is.
    STOPPED_AGAIN = auto()
    OVERTAKEN = auto()


def follow(
    operations: Mapping[str, Operation],
    sign_of: Callable[[str, Operation], Sign],
    limit: float,
    situation: Situation,
) -> tuple[dict[str, Operation], list[Result]]:
    """The operations that are still open, and the results of the others."""
    still_open, ended = {}, []
    for name, operation in operations.items():
        progress = situation.seen.progress.get(operation.id) or Progress(operation.finished)
        operation = operation._replace(finished=progress.done)
        sign, age = sign_of(name, operation), situation.now - operation.sent
        node, machine = situation.pair(name)
        step = Step(operation.action, name, operation.topic, operation.why, node, machine)
        step, starts = step._replace(order=operation), operation.action is Action.START
        if progress.error and sign is not Sign.GONE:
            ended.append(failed(step, progress.error))
        elif sign is Sign.OVERTAKEN or (sign is Sign.GONE and starts):
            ended += results([step], Outcome.SKIPPED, "the node or its machine has moved on since")
        elif sign in (Sign.WORKED, Sign.GONE):
            ended += results([step], Outcome.DONE)
        elif sign is Sign.STOPPED_AGAIN or age > limit:
            ended.append(failed(step, _error(sign, limit)))
        # One without an id, from a pass that must have ended by now, was probably never sent.
        elif operation.id or sign is not Sign.NONE or age <= situation.settings.pass_deadline + 8:
            still_open[name] = operation
    return still_open, ended


def _error(sign: Sign, limit: float) -> Error:
    boots = {
        Sign.STOPPED_AGAIN: "the machine stopped again before its slurmd registered",
        Sign.BOOTING: f"the machine runs, but no slurmd registered in {duration(limit)}",
    }
    if sign in boots:
        return Error(boots[sign], "BOOT_FAILED", ErrorKind.BOOT)
    return Error(f"it has not taken effect in {duration(limit)}", "TIMEOUT")


def target_of(step: Step) -> tuple[str, str]:
    """The name and id of what a request is about. One TPU has many nodes."""
    if isinstance(step.order, Operation):
        return step.name, step.order.target_id
    target = step.order if isinstance(step.order, Policy) else step.machine
    return (target.name, target.id) if target else (step.name, "")


def in_turn(
    step: Step, operations: Mapping[str, Operation], tried: Mapping[str, Retry], now: float
) -> Step:
    """Put the step off while an earlier request runs, or after one has failed."""
    name, target_id = target_of(step)
    earlier, retry = operations.get(name), tried.get(name)
    if earlier and earlier.target_id == target_id:
        return step.wait(Wait.NOT_READY, f"an earlier {earlier.action.value} is still in progress")
    if retry and (retry.action, retry.target_id) == (step.action, target_id):
        until, why = retries.retry_at(retry), f"the last try met {retry.fault.value}"
        return step.wait(Wait.BACK_OFF, why, until) if now < until else step
    return step


def settle(
    ended: Iterable[Result], tried: Mapping[str, Retry], now: Past
) -> tuple[list[Result], dict[str, Retry]]:
    """The results as they are to be told, and the failures to remember."""
    told, tried = [], dict(tried)
    for result in ended:
        action, error, (name, target_id) = result.step.action, result.error, target_of(result.step)
        if result.outcome is Outcome.DONE:
            tried.pop(name, None)
        elif error and error.fault is ErrorKind.GONE and action in _DELETES:
            result = Result(result.step, Outcome.SKIPPED, "it is already gone")
        elif error and error.fault is ErrorKind.THROTTLED:  # That says nothing about its target.
            result = Result(result.step, Outcome.WAITING, THROTTLED)
        elif error:
            earlier = tried.get(name)
            retry = tried[name] = retries.after_failure(earlier, action, target_id, error, now)
            if action is Action.DELETE_POLICY and error.fault in (ErrorKind.IN_USE, ErrorKind.BUSY):
                # VMs outlive their job by SuspendTime.
                result = Result(result.step, Outcome.WAITING, "VMs still use it")
            # A person has been told, and `status` goes on showing it.
            elif (
                earlier
                and retry.failures > 1
                and earlier.fault is error.fault is ErrorKind.NEEDS_PERSON
            ):
                result = result._replace(outcome=Outcome.REFUSED_AGAIN)
        told.append(result)
    return told, tried


_DELETES = (Action.DELETE, Action.DELETE_POLICY)
