"""What a sender is given. Nothing outside the executor ever holds one of these."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from slurmsync.engine.knowledge import Knowledge
from slurmsync.engine.second_look import SecondLook
from slurmsync.errors import Failure
from slurmsync.gcp.writer import GoogleWriter
from slurmsync.model.error import Error
from slurmsync.model.step import Outcome, Result, Step, failed
from slurmsync.reading.readers import Readers
from slurmsync.slurm.writer import SlurmWriter
from slurmsync.state.folder import StateFolder


class _Dropped(Exception):
    """The second look has the step's result."""


class Writers:
    def __init__(
        self, readers: Readers, state: StateFolder, known: Knowledge, look: SecondLook
    ) -> None:
        self.readers = readers
        self.state = state
        self.known = known
        self.look = look
        self.files = state.files
        self.installation = readers.installation
        timeout = readers.settings.command_timeout
        self.slurm = SlurmWriter(readers.host, readers.cluster, readers.deadline, timeout)

    @cached_property
    def google(self) -> GoogleWriter:
        reader = self.readers.google
        return GoogleWriter(reader.transport, reader.credentials, reader.project, reader.refused)

    def confirm(self, step: Step) -> None:
        """Before each command of a step that goes `one_at_a_time`. It ends there if it must."""
        if not self.look.confirm([step]):
            raise _Dropped


Sender = Callable[[Writers, list[Step]], list[Result]]


def one_at_a_time(send: Callable[[Writers, Step, Any], Error | None]) -> Sender:
    """For what has no batch form. `send` is given each step with its order."""

    def sender(writers: Writers, steps: list[Step]) -> list[Result]:
        outcomes = []
        for step in steps:
            try:
                writers.confirm(step)
                error = send(writers, step, step.order)
            except _Dropped:
                continue
            except (Failure, OSError) as failure:
                error = Error(str(failure))
            outcomes.append(failed(step, error) if error else Result(step, Outcome.DONE))
        return outcomes

    return sender
