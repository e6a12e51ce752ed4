"""What memory must say before steps are sent, and once their results are in."""

from collections.abc import Sequence
from typing import Any

from slurmsync.features.flex_start.rules import DELETED, SHRUNK, groups_of_jobs_shrunk
from slurmsync.gate import brake, quotas
from slurmsync.gate import requests as operations
from slurmsync.gate.guards import GUARDS
from slurmsync.model.error import ErrorKind
from slurmsync.model.memory import FirstSeen, Memory, Operation, Past
from slurmsync.model.orders import Report
from slurmsync.model.reason import OUR_DRAINS, parse_reason
from slurmsync.model.situation import Situation
from slurmsync.model.step import Action, Outcome, Result, Step, Topic


def claim(
    memory: Memory, steps: Sequence[Step], situation: Situation, now: Past
) -> tuple[Memory, list[Step]]:
    """Enter one batch, less the requests that another run has entered since this one decided."""
    if not (table := GUARDS[steps[0].action].followed_in):
        return brake.spend(memory, steps, 1, situation), list(steps)
    rows, known, mine = dict(getattr(memory, table)), getattr(situation.memory, table), []
    for step in steps:
        name, target_id = operations.target_of(step)
        if rows.get(name) in (None, known.get(name)):
            started = step.machine.started if step.machine else None
            request = step.action, "", "", target_id, now, step.topic, step.why
            rows[name] = Operation(*request, last_start=started)
            mine.append(step)
    if reports := {step.name: step.order for step in mine if isinstance(step.order, Report)}:
        memory = memory._replace(unanswered={**memory.unanswered, **reports})
    return brake.spend(_with(memory, table, rows), mine, 1, situation), mine


def enter(
    memory: Memory, outcomes: list[Result], situation: Situation, now: Past
) -> tuple[Memory, list[Result]]:
    """Take in the results of one batch, and return them as they are to be told."""
    action = outcomes[0].step.action
    unspent = [result.step for result in outcomes if not _may_have_worked(result)]
    memory = brake.forget_taken(brake.spend(memory, unspent, -1, situation), outcomes)
    if table := GUARDS[action].followed_in:
        rows = dict(getattr(memory, table))
        for step, outcome, _, _, (operation, location) in outcomes:
            row = rows.pop(name := operations.target_of(step)[0], None)
            if row and outcome is Outcome.REQUESTED:
                rows[name] = row._replace(id=operation, location=location)
        memory = _with(memory, table, rows)
        if action is Action.REPORT_HOST:
            answered = {result.step.name for result in outcomes if _is_an_answer(result)}
            rest = {n: row for n, row in memory.unanswered.items() if n not in answered}
            memory = memory._replace(unanswered=rest)
        shrunk = dict.fromkeys(groups_of_jobs_shrunk(outcomes, situation), FirstSeen(SHRUNK, now))
        memory = memory._replace(
            limits=quotas.learn(memory, outcomes), groups={**memory.groups, **shrunk}
        )
        back_off = "policy_retries" if action is Action.DELETE_POLICY else "retries"
        outcomes, tried = operations.settle(outcomes, getattr(memory, back_off), now)
        return _with(memory, back_off, tried), outcomes
    done = [result.step for result in outcomes if result.outcome is Outcome.DONE]
    if action is Action.DRAIN:
        ours = {
            step.name: step.reason for step in done if parse_reason(step.reason).why in OUR_DRAINS
        }
        memory = memory._replace(drained={**memory.drained, **ours})
    elif action is Action.UNDRAIN:
        ended = {step.name for step in done}
        memory = memory._replace(
            drained={n: r for n, r in memory.drained.items() if n not in ended}
        )
    elif action is Action.DELETE_GROUP:  # If that has not worked, it is sent again in a while.
        sent = (r.step.order for r in outcomes if r.outcome in (Outcome.REQUESTED, Outcome.FAILED))
        rows = {str(group): FirstSeen(DELETED, now) for group in sent}
        memory = memory._replace(groups={**memory.groups, **rows})
    elif action is Action.SUBMIT:
        names = {s.name for s in done if s.topic is Topic.MAINTENANCE} & memory.maintenance.keys()
        notices = {name: memory.maintenance[name]._replace(submitted=True) for name in names}
        memory = memory._replace(maintenance={**memory.maintenance, **notices})
    elif action is Action.PLACE and not (done and done[0].reason):  # It took a reload, or failed.
        memory = memory._replace(topology={"tried": now})
    return memory, outcomes


def _may_have_worked(result: Result) -> bool:
    unanswered = result.error is not None and result.error.fault is ErrorKind.PASSING
    return unanswered or result.outcome in (Outcome.DONE, Outcome.REQUESTED)


def _is_an_answer(result: Result) -> bool:
    refused = result.error and result.error.fault not in (ErrorKind.PASSING, ErrorKind.THROTTLED)
    return bool(refused) or result.outcome is Outcome.REQUESTED


def _with(memory: Memory, table: str, rows: Any) -> Memory:
    return memory._replace(**{table: rows})
