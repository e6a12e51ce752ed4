"""Empties the queue in which the cluster's suspend program notes each delete that it sends."""

from slurmsync.gate import requests as operations
from slurmsync.gate.requests import Sign
from slurmsync.model.decision import Decision
from slurmsync.model.error import Error, ErrorKind
from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.hold import NEVER
from slurmsync.model.machine import Phase
from slurmsync.model.memory import Operation
from slurmsync.model.situation import Situation
from slurmsync.model.step import Action, Step, Topic


def queued(situation: Situation) -> dict[str, Operation]:
    """By file. Google is asked only about those whose machine is there, and is not going."""
    operations = {}
    for entry in (entry for entry in situation.seen.queue if entry.node):
        machine = situation.machines.get(entry.node)
        asked = entry.operation if machine and machine.phase is not Phase.STOPPING else ""
        operations[entry.file] = Operation(Action.DELETE, asked, entry.zone, "", situation.now)
    return operations


def plan(situation: Situation) -> Decision:
    nodes = {entry.file: entry.node for entry in situation.seen.queue}

    def sign_of(file: str, operation: Operation) -> Sign:
        if nodes[file] not in situation.machines and situation.has_seen(nodes[file]):
            return Sign.GONE
        return Sign.WORKED if operation.finished else Sign.NONE

    def step(file: str, error: Error | None = None) -> Step:
        why = "the suspend program deleted its VM" if nodes[file] else "it cannot be understood"
        name, order = nodes[file] or file, (file, error)
        machine = situation.machines.get(name)
        return Step(Action.VERIFY_DELETE, name, Topic.DELETES, why, machine=machine, order=order)

    _, ended = operations.follow(queued(situation), sign_of, NEVER, situation)
    steps = [
        step(done.name, error if error and error.fault is not ErrorKind.GONE else None)
        for done, _, _, error, _ in ended
    ]
    garbled = [file for file in nodes if not nodes[file]]
    findings = [
        Finding(FindingKind.SETUP, f"dropping {f} from the delete queue: it is garbled")
        for f in garbled
    ]
    return Decision(situation.memory, [*steps, *map(step, garbled)], findings)
