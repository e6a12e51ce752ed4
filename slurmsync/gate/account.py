"""What the state must say before a batch of steps is sent, and once its results are in."""

from collections.abc import Iterable, Mapping, Sequence

from slurmsync.gate.quotas import learn_limits
from slurmsync.gate.requests import settle, target_of
from slurmsync.gate.state import Ownership
from slurmsync.model.action import Action
from slurmsync.model.error import ErrorKind
from slurmsync.model.orders import Report
from slurmsync.model.reason import OUR_DRAINS, parse_reason
from slurmsync.model.request import Operation, Requests
from slurmsync.model.step import Outcome, Result, Step
from slurmsync.model.timers import Past


def claim_requests(
    requests: Requests, as_planned: Requests, steps: Sequence[Step], now: Past
) -> tuple[Requests, list[Step]]:
    """Enter one batch, less the requests that another run has entered since this one decided."""
    action = steps[0].action
    rows, known = dict(_table_for(action, requests)), _table_for(action, as_planned)
    mine = []
    for step in steps:
        name, target_id = target_of(step)
        if rows.get(name) in (None, known.get(name)):
            started = step.machine.started if step.machine else None
            rows[name] = Operation(
                action, "", "", target_id, now, step.topic, step.why, last_start=started
            )
            mine.append(step)
    if reports := {step.name: step.order for step in mine if isinstance(step.order, Report)}:
        requests = requests._replace(unanswered={**requests.unanswered, **reports})
    return _with_table_for(action, requests, rows), mine


def enter_answers(
    requests: Requests, outcomes: Sequence[Result], now: Past
) -> tuple[Requests, list[Result]]:
    """Take in Google's answers to one batch, and return them as they are to be told."""
    action = outcomes[0].step.action
    rows = dict(_table_for(action, requests))
    for result in outcomes:
        name, _ = target_of(result.step)
        row = rows.pop(name, None)
        if row and result.outcome is Outcome.REQUESTED:
            operation, location = result.operation
            rows[name] = row._replace(id=operation, location=location)
    requests = _with_table_for(action, requests, rows)
    if action is Action.REPORT_HOST:
        answered = {result.step.name for result in outcomes if _is_an_answer(result)}
        unanswered = {n: row for n, row in requests.unanswered.items() if n not in answered}
        requests = requests._replace(unanswered=unanswered)
    told, retries = settle(outcomes, requests.retries, now)
    return requests._replace(retries=retries, limits=learn_limits(requests, outcomes)), told


def _table_for(action: Action, requests: Requests) -> Mapping[str, Operation]:
    """A VM may be started while its host is in repair, so reports have rows of their own."""
    return requests.repairs if action is Action.REPORT_HOST else requests.operations


def _with_table_for(action: Action, requests: Requests, rows: Mapping[str, Operation]) -> Requests:
    if action is Action.REPORT_HOST:
        return requests._replace(repairs=rows)
    return requests._replace(operations=rows)


def _is_an_answer(result: Result) -> bool:
    if result.error:
        return result.error.fault not in (ErrorKind.PASSING, ErrorKind.THROTTLED)
    return result.outcome is Outcome.REQUESTED


def enter_drains(ownership: Ownership, outcomes: Iterable[Result]) -> Ownership:
    """Slurm may lose our reason, so we note which drains are ours to end."""
    drained = dict(ownership.drained)
    for step in (result.step for result in outcomes if result.outcome is Outcome.DONE):
        if step.action is Action.DRAIN and parse_reason(step.reason).why in OUR_DRAINS:
            drained[step.name] = step.reason
        elif step.action is Action.UNDRAIN:
            drained.pop(step.name, None)
    return ownership._replace(drained=drained)
