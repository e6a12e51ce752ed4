"""What has come of our requests about machines, and of host repairs."""

from functools import partial

from slurmsync.features.capacity.rests import Ending
from slurmsync.features.health.troubles import LONGEST_REPAIR
from slurmsync.features.nodes import restarts as retries
from slurmsync.features.nodes import stops as causes
from slurmsync.gate import requests as operations
from slurmsync.gate.requests import Sign
from slurmsync.model.decision import Decision
from slurmsync.model.error import REFUSALS
from slurmsync.model.machine import Mark, Phase, StopCause
from slurmsync.model.memory import Operation, counted
from slurmsync.model.orders import RepairsOver, Report
from slurmsync.model.situation import Situation
from slurmsync.model.step import COMEBACKS, PROTECTIONS, Action, Outcome, Step, Topic
from slurmsync.model.words import printable


def follow_requests(situation: Situation) -> tuple[Decision, list[Ending]]:
    """Also returns how the restarts among them ended."""
    memory, now, limit = situation.memory, situation.now, situation.settings.operation_deadline
    sign_of = partial(_sign_of, situation)
    still_open, ended = operations.follow(memory.operations, sign_of, limit, situation)
    told, tried = operations.settle(ended, memory.retries, now)
    comebacks = {n: ts for n, ts in memory.comebacks.items() if now < max(ts, default=0) + 3600}
    endings, recoveries = [], []
    for step, outcome, _, error, _ in ended:
        if outcome is Outcome.DONE and step.topic in COMEBACKS:
            comebacks[step.name] = (*comebacks.get(step.name, ())[-2:], now)
        if step.action is Action.START and outcome is Outcome.DONE:
            loss = memory.losses.get(step.name)
            recoveries.append(now - (loss.noticed if loss else memory.operations[step.name].sent))
            endings.append(Ending(step.name))
        elif step.action is Action.START and error and error.fault in REFUSALS:
            endings.append(Ending(step.name, error.fault.value, printable(error.text[:200])))
    memory = memory._replace(
        operations=still_open,
        retries={n: row for n, row in tried.items() if not retries.is_obsolete(n, row, situation)},
        comebacks=comebacks,
        totals=counted(memory.totals, "node_recovery_seconds", recoveries),
    )
    return Decision(memory, results=told), endings


def _sign_of(situation: Situation, name: str, operation: Operation) -> Sign:
    """Deleted means that the machine is gone, and started that its node is back in service."""
    node, machine = situation.pair(name)
    if retries.is_gone(name, operation.target_id, situation):
        return Sign.GONE
    moving = machine and machine.phase in (Phase.STARTING, Phase.STOPPING)
    pending = Sign.UNDER_WAY if moving else Sign.NONE
    runs_on = operation.id and not operation.finished
    if machine is None or runs_on or operation.action is Action.DELETE:
        return pending
    if operation.action in PROTECTIONS:
        return Sign.WORKED if operation.finished else Sign.NONE
    if operation.action is Action.STOP:
        return pending if machine.phase is Phase.RUNNING else Sign.WORKED
    if node is None or node.is_off or machine.mark is Mark.PREEMPTED:
        return Sign.OVERTAKEN
    if machine.phase is Phase.RUNNING:
        # A node that its slurmd has joined and that stays out is somebody else's doing.
        ours_to_resume = node.is_down_by_us and not situation.hold_on(name)
        return Sign.WORKED if node.has_joined(machine) and not ours_to_resume else Sign.BOOTING
    if machine.phase is not Phase.STOPPED or machine.started == operation.last_start:
        return pending
    if causes.cause_of(name, situation) in (StopCause.PREEMPTION, StopCause.PERSON):
        return Sign.OVERTAKEN
    return Sign.WORKED if node.has_joined(machine) else Sign.STOPPED_AGAIN


def repairs_asked_for(situation: Situation) -> dict[str, Operation]:
    """The repairs whose drain still stands, with those that the original began."""
    repairs = {n: row for n, row in situation.memory.repairs.items() if n in situation.unclear}
    for name in situation.asking_for_repair():
        row, theirs = situation.memory.repairs.get(name), situation.seen.their_repairs.get(name)
        node, machine = situation.nodes[name], situation.machines.get(name)
        drained = 0 if node.reason.then else node.reason_time
        # A drain that is newer than the end of a repair is about another fault.
        if row and not (row.finished and drained >= int(row.sent) and drained != row.drain):
            repairs[name] = row
        elif machine and theirs and (theirs.began is None or theirs.began >= drained):
            request = Action.REPORT_HOST, theirs.operation, machine.zone, machine.id, situation.now
            row = Operation(*request, Topic.REPAIR, "the original reported its host")
            repairs[name] = _begun(row._replace(last_start=machine.started), theirs.began)
    return repairs


def _begun(report: Operation, began: float | None) -> Operation:
    """A report can be older than our note of it, and a VM that started since then has moved."""
    moved = began and (report.last_start or 0) > began
    return report._replace(last_start=None) if moved else report


def follow_repairs(situation: Situation) -> Decision:
    def sign_of(_: str, operation: Operation) -> Sign:
        return Sign.WORKED if operation.finished else Sign.NONE

    asked = repairs_asked_for(situation)
    for name, row in asked.items():  # Google answers a repeated report with the first.
        if progress := situation.seen.progress.get(row.id):
            # Only until the report is done is the VM sure to be on the faulty host.
            if not (row.host or progress.done) and (machine := situation.machines.get(name)):
                row = row._replace(host=machine.host)
            asked[name] = _begun(row, progress.began)
    running = {name: row for name, row in asked.items() if not row.finished}
    repairs, ended = operations.follow(running, sign_of, LONGEST_REPAIR, situation)
    repairs |= {name: row for name, row in asked.items() if row.finished}
    for step, _, _, error, _ in ended:
        code = error.code if error else ""
        drain = step.node.reason_time if step.node else 0
        repairs[step.name] = asked[step.name]._replace(
            finished=True, error=code, sent=situation.now, drain=drain
        )
    # Or the original's entry would be taken over again at the node's next drain.
    ours = [name for name in situation.seen.their_repairs if name in repairs]
    over = RepairsOver(tuple((n, not repairs[n].error) for n in ours if repairs[n].finished))
    file, why = situation.settings.repairs_file, "a repair that the original began has ended"
    steps = [Step(Action.WRITE, file, Topic.REPAIR, why, order=over)] if over.worked else []
    memory = situation.memory._replace(repairs=repairs, unanswered=_still_unanswered(situation))
    return Decision(memory, steps, results=ended)


def _still_unanswered(situation: Situation) -> dict[str, Report]:
    asking = {*situation.asking_for_repair(), *situation.unclear}
    return {
        name: report
        for name, report in situation.memory.unanswered.items()
        if name in asking and not retries.is_gone(name, report.machine, situation)
    }
