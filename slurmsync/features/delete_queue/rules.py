"""Empties the queue of the deletes that have ended, and tells of those that failed."""

from slurmsync.features.delete_queue.state import QueueReading
from slurmsync.gate.requests import Sign, Tracker
from slurmsync.model.action import Action, Topic
from slurmsync.model.decision import Decision
from slurmsync.model.error import Error, ErrorKind
from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.fleet import Fleet
from slurmsync.model.hold import NEVER
from slurmsync.model.machine import Phase
from slurmsync.model.orders import Dequeue
from slurmsync.model.request import Operation, ProgressReading
from slurmsync.model.step import Step


def queued(reading: QueueReading, fleet: Fleet) -> dict[str, Operation]:
    """By file. Google is asked only about those whose machine is there, and is not going."""
    operations = {}
    for entry in (entry for entry in reading.queue if entry.node):
        machine = fleet.machines.get(entry.node)
        asked = entry.operation if machine and machine.phase is not Phase.STOPPING else ""
        operations[entry.file] = Operation(Action.DELETE, asked, entry.zone, "", fleet.now)
    return operations


def plan(fleet: Fleet, reading: QueueReading, progress: ProgressReading) -> Decision:
    nodes = {entry.file: entry.node for entry in reading.queue}

    def sign_of(file: str, operation: Operation) -> Sign:
        if nodes[file] not in fleet.machines and fleet.has_seen(nodes[file]):
            return Sign.GONE
        return Sign.WORKED if operation.finished else Sign.NONE

    def dequeue(file: str, error: Error | None = None) -> Step:
        why = "the suspend program deleted its VM" if nodes[file] else "it cannot be understood"
        name = nodes[file] or file
        order = Dequeue(file, error if error and error.fault is not ErrorKind.GONE else None)
        machine = fleet.machines.get(name)
        return Step(Action.VERIFY_DELETE, name, Topic.DELETES, why, machine=machine, order=order)

    _, ended = Tracker(fleet, progress.progress, sign_of, NEVER).follow(queued(reading, fleet))
    steps = [dequeue(result.step.name, result.error) for result in ended]
    garbled = [file for file in nodes if not nodes[file]]
    findings = [
        Finding(
            FindingKind.SETUP,
            f"slurmsync drops the garbled file {file} from the suspend program's queue of VM "
            "deletes, so that delete is not verified",
            cause=f"dropping {file} from the delete queue: it is garbled",
        )
        for file in garbled
    ]
    return Decision([*steps, *map(dequeue, garbled)], findings)
