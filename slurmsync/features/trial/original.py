"""What is known of the original: its table, its traces, and how slurmsync is meant to differ."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from enum import Enum
from typing import NamedTuple

from slurmsync.features.nodes.stops import Stops
from slurmsync.model.action import Action, Topic, Wait
from slurmsync.model.fleet import Fleet
from slurmsync.model.hostlists import expand
from slurmsync.model.machine import Machine, StopCause
from slurmsync.model.node import Flag, Node
from slurmsync.model.step import Step

DOWN_REASONS = frozenset(
    {"Instance stopped/deleted", "Unbacked instance", "Instance terminated", "Preempted instance"}
)
# Releases word these lines differently, but each has a count, a verb and a hostlist.
_ACTION = re.compile(r"(?:deleted )?[0-9]+ (?:of [0-9]+ )?([a-z ]+) \(([^() ]+)\)")
_STATUS = re.compile(r" due to node status '\w+'")  # In a DOWN, up to v1.43.
_MOVED = "Topology configuration updated"
UNNAMED = "*"  # In place of the nodes, where a line does not name them.
_TRACEBACK = "Traceback (most recent call last):"
_EXCEPTION = re.compile(r"([A-Za-z_][\w.]*)(?::|$)")
_VERBS = {
    "placement": Action.DELETE_POLICY,
    "power down": Action.POWER_DOWN,
    "power up": Action.POWER_UP,
    "resume": Action.POWER_UP,
    "idle": Action.RESUME,
    "down": Action.DOWN,
    "start": Action.START,
    "delete": Action.DELETE,
}


class Difference(str, Enum):
    """The subjects of docs/reference/differences.md."""

    UNREACHABLE = "A zone is unreachable"
    FOREIGN_VM = "A VM of another deployment with the same cluster name"
    BRAKE = "Harmful steps"
    DRAINED = "A drained node with no VM"
    NAME_TAKEN = "A node that is off, with a stopped VM of its name"
    REBOOTING = "Rebooting nodes"
    EXCLUDED = "`SuspendExcStates`"
    SPOT = "A stopped Spot VM"
    STOPPED = "Any other stopped VM"
    STOPPING = "A stopping or suspended VM, or one under repair"
    FAILED_BOOT = "A refused boot"
    LOST_BOOT = "A boot whose VM ran and is gone"
    LEFT_OUT = "A node that is off and could take no job"
    COMMENT = "A job that loses a node"
    TPU = "A preempted TPU"
    HEALING = "A node that hangs, or has a fault"
    REPAIR = "A repaired node"
    FUTURE = "Nodes outside their future reservation"
    TOPOLOGY = "A change of topology"
    ASKED_FOR = "Duties that a setting switches on"


_BY_TOPIC = {
    Topic.REST: Difference.FAILED_BOOT,
    Topic.BLOCKED: Difference.NAME_TAKEN,
    Topic.REPAIR: Difference.REPAIR,
    Topic.HEAL: Difference.HEALING,
    Topic.FUTURE: Difference.FUTURE,
    Topic.TOPOLOGY: Difference.TOPOLOGY,
    Topic.JOBS: Difference.COMMENT,
    **dict.fromkeys([Topic.LEAK, Topic.DYN, Topic.REPLACE, Topic.CHECKS], Difference.ASKED_FOR),
}


def action_in(message: str) -> tuple[Action, list[str]] | None:
    """What one message of its log says that it did."""
    if message.startswith(_MOVED):
        return Action.PLACE, [UNNAMED]
    if match := _ACTION.match(_STATUS.sub("", message)):
        with suppress(ValueError, StopIteration):
            return next(_VERBS[verb] for verb in _VERBS if verb in match[1]), expand(match[2])
    return None


def error_in(message: str, more: Sequence[str]) -> str:
    """An error of the log in a few words, if it is the original's. `more` has its other lines.

    The shadow's errors are in the same file. None starts with "failed to", or has a second line.
    """
    if _TRACEBACK not in more:
        return message[:200] if message.lower().startswith("failed to ") else ""
    # Only the exception's name, since its text may quote the config.
    names = filter(None, map(_EXCEPTION.match, more[more.index(_TRACEBACK) :]))
    exception = next(names, None)
    return f"{message[:200]} ({exception[1]})" if exception else message[:200]


def would(name: str, fleet: Fleet) -> tuple[Action, ...]:
    """By its table. This only says which nodes to note: what it did is read from its traces."""
    node, machine = fleet.pair(name)
    if not fleet.is_managed(name):
        return ()
    if machine:
        return _would_with(machine, node)
    return _would_without_a_machine(node, fleet.place(name).static) if node else ()


def _would_with(machine: Machine, node: Node | None) -> tuple[Action, ...]:
    if machine.is_running:
        return (Action.DELETE,) if node is None or node.has(Flag.POWERED_DOWN) else ()
    if node is None or node.is_off or not machine.is_stopped:
        return ()
    down = () if node.is_down else (Action.DOWN,)
    return (*down, Action.START) if machine.spot else down


def _would_without_a_machine(node: Node, is_static: bool) -> tuple[Action, ...]:
    if node.has(Flag.POWERING_UP):
        return ()
    if node.has(Flag.POWERING_DOWN) or (node.is_down and node.is_off):
        return (Action.RESUME,)
    if node.is_off:
        return (Action.POWER_UP,) if is_static else ()
    if node.has(Flag.POWER_DOWN):
        return ()
    return (Action.POWER_DOWN,) if node.is_down else (Action.DOWN,)


def difference_of(step: Step, fleet: Fleet) -> str:
    """Why the two may part over this step, if that is documented."""
    node, machine = step.node, step.machine
    if step.waiting is Wait.BRAKED:
        return Difference.BRAKE
    if step.topic in _BY_TOPIC or node is None:
        return _BY_TOPIC.get(step.topic, "")
    if step.action in would(step.name, fleet):
        return ""
    if machine and step.topic in (Topic.PREEMPTED, Topic.TERMINATED):
        return _difference_in_recovery(machine)
    return _difference_in_booting(step.action, node, machine)


def _difference_in_recovery(machine: Machine) -> Difference:
    if machine.is_tpu:
        return Difference.TPU
    if not machine.is_stopped:
        return Difference.STOPPING
    return Difference.SPOT if machine.spot else Difference.STOPPED


def _difference_in_booting(action: Action, node: Node, machine: Machine | None) -> str:
    if node.is_booting:
        return Difference.LOST_BOOT if action is Action.DOWN else Difference.FAILED_BOOT
    return Difference.LEFT_OUT if node.is_off and machine is None else ""


class Restraints(NamedTuple):
    """What keeps slurmsync from some steps that the original takes."""

    stops: Stops
    resting: Collection[str]  # Nodesets.
    exc_states: frozenset[str]

    def difference_in_leaving(self, name: str, action: Action) -> str:
        """Why slurmsync would not take this action of the original's, if that is documented."""
        fleet = self.stops.fleet
        node, machine = fleet.pair(name)
        if not fleet.has_seen(name):
            return Difference.UNREACHABLE
        if machine and not machine.ours:
            return Difference.FOREIGN_VM
        return self._of_the_node(name, node, action) if node else ""

    def _of_the_node(self, name: str, node: Node, action: Action) -> str:
        fleet = self.stops.fleet
        if node.is_rebooting:
            return Difference.REBOOTING
        if action is Action.START and self.stops.cause_of(name) is StopCause.PERSON:
            return Difference.SPOT
        if node.is_drained and name not in fleet.machines:
            return Difference.DRAINED
        if node.is_off and fleet.nodeset_name_of(name) in self.resting:
            return Difference.FAILED_BOOT
        return Difference.EXCLUDED if self.exc_states & {node.base, *node.flags} else ""
