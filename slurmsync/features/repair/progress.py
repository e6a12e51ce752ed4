"""What has come of the reports of faulty hosts."""

from collections.abc import Mapping

from slurmsync.features.repair.state import RepairsReading, TheirRepair
from slurmsync.gate.requests import Sign, Tracker
from slurmsync.model.action import Action, Topic, Wait
from slurmsync.model.decision import Decision
from slurmsync.model.error import ErrorKind, kind_of_error
from slurmsync.model.fleet import Fleet
from slurmsync.model.machine import Machine
from slurmsync.model.orders import RepairsOver, Report
from slurmsync.model.request import Operation, Progress, ProgressReading, Requests
from slurmsync.model.step import Outcome, Result, Step

LONGEST_REPAIR = 86400


def repairs_asked_for(
    known: Mapping[str, Operation], read: RepairsReading, fleet: Fleet
) -> dict[str, Operation]:
    """The repairs whose drain still stands, with those that the original began."""
    repairs = {name: row for name, row in known.items() if name in fleet.unclear}
    for name in fleet.asking_for_repair():
        node = fleet.nodes[name]
        drained = 0 if node.reason.then else node.reason_time  # Slurm's additions move the time.
        if name in known and not _is_about_another_fault(drained, known[name]):
            repairs[name] = known[name]
        elif theirs := _taken_over(read.their_repairs.get(name), name, drained, fleet):
            repairs[name] = theirs
    return repairs


def _is_about_another_fault(drained: float, repair: Operation) -> bool:
    """So is a drain that is newer than the end of the repair."""
    return repair.finished and drained >= int(repair.sent) and drained != repair.drain


def _taken_over(
    theirs: TheirRepair | None, name: str, drained: float, fleet: Fleet
) -> Operation | None:
    vm = fleet.machines.get(name)
    if not (theirs and vm) or (theirs.began is not None and theirs.began < drained):
        return None
    why = "the original reported its host"
    report = Operation(
        Action.REPORT_HOST, theirs.operation, vm.zone, vm.id, fleet.now, Topic.REPAIR, why
    )
    return _begun(report._replace(last_start=vm.started), theirs.began)


def _begun(report: Operation, began: float | None) -> Operation:
    """A report can be older than our note of it, and a VM that started since then has moved."""
    moved = began and (report.last_start or 0) > began
    return report._replace(last_start=None) if moved else report


def follow_repairs(
    requests: Requests, read: RepairsReading, progress: ProgressReading, fleet: Fleet
) -> Decision:
    def sign_of(_: str, operation: Operation) -> Sign:
        return Sign.WORKED if operation.finished else Sign.NONE

    asked = {
        name: _with_progress(row, progress.progress.get(row.id), fleet.machines.get(name))
        for name, row in repairs_asked_for(requests.repairs, read, fleet).items()
    }
    running = {name: row for name, row in asked.items() if not row.finished}
    repairs, ended = Tracker(fleet, progress.progress, sign_of, LONGEST_REPAIR).follow(running)
    repairs |= {name: row for name, row in asked.items() if row.finished}
    for step, _, _, error, _ in ended:
        repairs[step.name] = asked[step.name]._replace(
            finished=True,
            error=error.code if error else "",
            sent=fleet.now,
            drain=step.node.reason_time if step.node else 0,
        )
    requests = requests._replace(repairs=repairs, unanswered=_still_unanswered(requests, fleet))
    told = [_as_told(result, repairs[result.step.name]) for result in ended]
    return Decision(_close_theirs(read, repairs, fleet), states=[requests], results=told)


def is_put_off(repair: Operation) -> bool:
    """Google limits reports, and answers the same when it has no spare host for now."""
    return bool(repair.error) and kind_of_error(0, repair.error) is ErrorKind.THROTTLED


def _as_told(result: Result, repair: Operation) -> Result:
    if not is_put_off(repair):
        return result
    step = result.step._replace(waiting=Wait.BACK_OFF)
    return Result(step, Outcome.WAITING, f"it ended with {repair.error}, and is sent again later")


def _with_progress(report: Operation, progress: Progress | None, vm: Machine | None) -> Operation:
    """Google answers a repeated report with the first, so it may have begun before our note."""
    if progress is None:
        return report
    # Only until the report is done is the VM sure to be on the faulty host.
    if vm and not (report.host or progress.done):
        report = report._replace(host=vm.host)
    return _begun(report, progress.began)


def _close_theirs(
    read: RepairsReading, repairs: Mapping[str, Operation], fleet: Fleet
) -> list[Step]:
    """Or the original's entry would be taken over again at the node's next drain."""
    over = [name for name in read.their_repairs if name in repairs and repairs[name].finished]
    if not over:
        return []
    order = RepairsOver(tuple((name, not repairs[name].error) for name in over))
    why = "a repair that the original began has ended"
    return [Step(Action.WRITE, fleet.settings.repairs_file, Topic.REPAIR, why, order=order)]


def _still_unanswered(requests: Requests, fleet: Fleet) -> dict[str, Report]:
    asking = {*fleet.asking_for_repair(), *fleet.unclear}
    return {
        name: report
        for name, report in requests.unanswered.items()
        if name in asking and not fleet.is_gone(name, report.machine)
    }
