"""What a pass does: steps are plain data, so a batch is a group-by and a dry run stops early."""

from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

from slurmsync.model.action import Action, Risk, Topic, Wait
from slurmsync.model.error import Error
from slurmsync.model.machine import Machine
from slurmsync.model.node import Node
from slurmsync.model.orders import Order


class Step(NamedTuple):
    action: Action
    name: str
    topic: Topic
    why: str
    node: Node | None = None
    machine: Machine | None = None
    reason: str = ""  # For Slurm's Reason field.
    risk: Risk | None = None
    judged: bool = False  # It comes from the rules, so a second look can judge it again.
    order: Order = None  # Whatever else its sender needs.
    waiting: Wait | None = None
    detail: str = ""  # The wait, in words.
    until: float | None = None

    def wait(self, kind: Wait, detail: str, until: float | None = None) -> "Step":
        """The first cause to put a step off is the one that is told."""
        return self if self.waiting else self._replace(waiting=kind, detail=detail, until=until)


class Outcome(Enum):
    PLANNED = "planned"
    WAITING = "waiting"
    SENDING = "sending"
    SKIPPED = "skipped"
    REQUESTED = "requested"
    DONE = "done"
    FAILED = "failed"
    REFUSED_AGAIN = "refused_again"


class Result(NamedTuple):
    step: Step
    outcome: Outcome
    detail: str = ""
    error: Error | None = None
    operation: tuple[str, str] = ("", "")  # The id and location of what the cloud accepted.

    @property
    def was_taken(self) -> bool:
        return self.outcome in (Outcome.DONE, Outcome.REQUESTED)


def results(steps: Iterable[Step], outcome: Outcome, detail: str = "") -> list[Result]:
    return [Result(step, outcome, detail or step.detail) for step in steps]


def failed(step: Step, error: Error) -> Result:
    return Result(step, Outcome.FAILED, error.text, error)
