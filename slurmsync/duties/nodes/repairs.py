"""Follows host repairs, including those that the original began."""

import json
from typing import Any

from slurmsync.core.memory import Operation
from slurmsync.core.model import Node
from slurmsync.core.situation import Situation
from slurmsync.core.steps import Action, Outcome, Step, Topic
from slurmsync.duties.context import Context
from slurmsync.files import read_if_present
from slurmsync.gcp.listing import timestamp
from slurmsync.gcp.operations import check_operations

_IN_PROGRESS = "REPAIR_IN_PROGRESS"
_LONGEST_REPAIR = 86400


def follow_repairs(context: Context, situation: Situation, names: list[str]) -> None:
    nodes, memory, now = situation.snapshot.nodes, context.memory, context.now()
    asking = [name for name in names if name in nodes and situation.asks_for_repair(nodes[name])]
    # A drain that is newer than the end of a repair is about another fault.
    memory.repairs = {
        name: row
        for name, row in memory.repairs.items()
        if name in situation.snapshot.unclear
        or (name in asking and not (row.finished and nodes[name].reason_time >= int(row.sent)))
    }
    if not asking:
        return
    theirs = _read_theirs(context)
    for name in asking:
        machine = situation.snapshot.machines.get(name)
        if machine and name not in memory.repairs and _is_under_way(theirs.get(name), nodes[name]):
            operation = str(theirs[name].get("operation_id")).rpartition("/")[2] or "unknown"
            why = "the original reported its host"
            memory.repairs[name] = Operation(
                Action.REPORT_HOST, operation, machine.zone, machine.id, now, Topic.REPAIR, why
            )

    running = {name: row for name, row in memory.repairs.items() if not row.finished}
    with context.deadline.share(0.2):
        checked = check_operations(context.google, running)
    for name, progress in checked.items():
        repair = running[name]
        if progress.unreadable:
            context.report.error(f"cannot check on host repairs: {progress.unreadable}")
        elif progress.done or now > repair.sent + _LONGEST_REPAIR:
            error = progress.error.code if progress.error else "" if progress.done else "TIMEOUT"
            memory.repairs[name] = repair._replace(finished=True, error=error, sent=now)
            step = Step(repair.action, name, repair.topic, repair.why)
            outcome = Outcome.FAILED if error else Outcome.DONE
            context.report.add([step], outcome, str(progress.error or error), error)
            if isinstance(theirs.get(name), dict) and not context.dry_run:
                # Or it would be taken over again at the node's next drain.
                theirs[name]["status"] = "FAILURE" if error else "SUCCESS"
                context.files.write(context.repairs_path, json.dumps(theirs).encode(), 0o644)


def _is_under_way(entry: object, node: Node) -> bool:
    if not isinstance(entry, dict) or entry.get("status") != _IN_PROGRESS:
        return False
    began = timestamp(str(entry.get("timestamp")))
    return began is None or began >= node.reason_time


def _read_theirs(context: Context) -> dict[str, Any]:
    try:
        return dict(json.loads(read_if_present(context.repairs_path) or b"{}"))
    except (OSError, ValueError, TypeError) as error:
        context.report.notice(f"cannot take over the repairs in {context.repairs_path}: {error}")
        return {}
