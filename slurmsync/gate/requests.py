"""The one tracker of requests to Google: whether each has worked, and the back-off if not."""

from collections.abc import Callable, Iterable, Mapping
from enum import Enum, auto
from typing import NamedTuple

from slurmsync.gate.back_off import after_failure, retry_at
from slurmsync.gate.quotas import THROTTLED
from slurmsync.model.action import Action, Wait
from slurmsync.model.error import Error, ErrorKind
from slurmsync.model.fleet import Fleet
from slurmsync.model.orders import Policy, SentEarlier
from slurmsync.model.request import Operation, Progress, Requests, Retry
from slurmsync.model.step import Outcome, Result, Step, failed
from slurmsync.model.timers import Past
from slurmsync.model.words import duration

_DELETES = (Action.DELETE, Action.DELETE_POLICY)
_LAST_WORDS = 8  # Seconds after its deadline in which a pass may still be saving its state.


class Sign(Enum):
    """What can be seen of a request's effect."""

    NONE = auto()
    UNDER_WAY = auto()
    BOOTING = auto()
    WORKED = auto()
    GONE = auto()  # Its target is.
    STOPPED_AGAIN = auto()
    OVERTAKEN = auto()


class Tracker(NamedTuple):
    """Follows one feature's requests. Google's "done" is not enough: the effect must show."""

    fleet: Fleet
    progress: Mapping[str, Progress]
    sign_of: Callable[[str, Operation], Sign]
    patience: float

    def follow(
        self, operations: Mapping[str, Operation]
    ) -> tuple[dict[str, Operation], list[Result]]:
        """The operations that are still open, and the results of the others."""
        still_open, ended = {}, []
        for name, operation in operations.items():
            progress = self.progress.get(operation.id) or Progress(operation.finished)
            operation = operation._replace(finished=progress.done)
            sign = self.sign_of(name, operation)
            if result := self._result(name, operation, sign, progress.error):
                ended.append(result)
            elif not self._was_never_sent(operation, sign):
                still_open[name] = operation
        return still_open, ended

    def _result(
        self, name: str, operation: Operation, sign: Sign, error: Error | None
    ) -> Result | None:
        node, machine = self.fleet.pair(name)
        order = SentEarlier(operation.target_id)
        step = Step(
            operation.action, name, operation.topic, operation.why, node, machine, order=order
        )
        if error and sign is not Sign.GONE:
            return failed(step, error)
        if sign is Sign.OVERTAKEN or (sign is Sign.GONE and operation.action is Action.START):
            return Result(step, Outcome.SKIPPED, "the node or its VM has changed since the request")
        if sign in (Sign.WORKED, Sign.GONE):
            return Result(step, Outcome.DONE)
        if sign is Sign.STOPPED_AGAIN or self.fleet.now - operation.sent > self.patience:
            return failed(step, _error(sign, self.patience))
        return None

    def _was_never_sent(self, operation: Operation, sign: Sign) -> bool:
        """Probably: it has no id and no effect, and its pass must have ended by now."""
        age = self.fleet.now - operation.sent
        pass_is_over = age > self.fleet.settings.pass_deadline + _LAST_WORDS
        return not operation.id and sign is Sign.NONE and pass_is_over


def _error(sign: Sign, limit: float) -> Error:
    boots = {
        Sign.STOPPED_AGAIN: "the VM stopped again before its slurmd registered",
        Sign.BOOTING: f"the VM runs, but no slurmd registered in {duration(limit)}",
    }
    if sign in boots:
        return Error(boots[sign], "BOOT_FAILED", ErrorKind.BOOT)
    return Error(f"it has not taken effect in {duration(limit)}", "TIMEOUT")


def target_of(step: Step) -> tuple[str, str]:
    """The name and id of what a request is about. One TPU has many nodes."""
    if isinstance(step.order, SentEarlier):
        return step.name, step.order.target_id
    target = step.order if isinstance(step.order, Policy) else step.machine
    return (target.name, target.id) if target else (step.name, "")


def about_policies(operations: Mapping[str, Operation]) -> dict[str, Operation]:
    return {name: row for name, row in operations.items() if row.action is Action.DELETE_POLICY}


def about_machines(operations: Mapping[str, Operation]) -> dict[str, Operation]:
    return {name: row for name, row in operations.items() if row.action is not Action.DELETE_POLICY}


def in_turn(step: Step, requests: Requests, now: float) -> Step:
    """Put the step off while an earlier request runs, or after one has failed."""
    name, target_id = target_of(step)
    earlier = requests.operations.get(name)
    if earlier and earlier.target_id == target_id:
        return step.wait(Wait.NOT_READY, f"an earlier {earlier.action.value} is still in progress")
    retry = requests.retries.get(name)
    has_failed = retry and (retry.action, retry.target_id) == (step.action, target_id)
    if retry and has_failed and now < retry_at(retry):
        return step.wait(
            Wait.BACK_OFF, f"the last try ran into {retry.fault.value}", retry_at(retry)
        )
    return step


def settle(
    ended: Iterable[Result], retries: Mapping[str, Retry], now: Past
) -> tuple[list[Result], dict[str, Retry]]:
    """The results as they are to be told, and the failures to remember."""
    told, retries = [], dict(retries)
    for result in ended:
        step, error = result.step, result.error
        name, target_id = target_of(step)
        if result.outcome is Outcome.DONE:
            retries.pop(name, None)
        elif error and error.fault is ErrorKind.GONE and step.action in _DELETES:
            result = Result(step, Outcome.SKIPPED, "it is already gone")
        elif error and error.fault is ErrorKind.THROTTLED:  # That says nothing about its target.
            throttled = step._replace(waiting=Wait.THROTTLED)
            result = Result(throttled, Outcome.WAITING, THROTTLED)
        elif error:
            earlier = retries.get(name)
            retries[name] = after_failure(earlier, step.action, target_id, error, now)
            result = _failure_as_told(result, earlier, retries[name])
        told.append(result)
    return told, retries


def _failure_as_told(result: Result, earlier: Retry | None, retry: Retry) -> Result:
    if is_policy_in_use(retry):
        return Result(result.step, Outcome.WAITING, "VMs still use it")
    is_repeated = earlier is not None and retry.failures > 1 and earlier.fault is retry.fault
    if is_repeated and retry.fault is ErrorKind.NEEDS_PERSON:  # Who has been told already.
        return result._replace(outcome=Outcome.REFUSED_AGAIN)
    return result


def is_policy_in_use(retry: Retry) -> bool:
    """That is no fault, since VMs outlive their job by SuspendTime."""
    is_in_use = retry.fault in (ErrorKind.IN_USE, ErrorKind.BUSY)
    return retry.action is Action.DELETE_POLICY and is_in_use
