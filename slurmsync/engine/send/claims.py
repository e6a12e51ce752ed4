"""Sends the steps that get an interrupted job running again."""

from slurmsync.engine.send.writers import Writers, one_at_a_time
from slurmsync.model.orders import JobChange
from slurmsync.model.step import Outcome, Result, Step
from slurmsync.slurm.complaints import NO_ASSOCIATION

# Slurm says the first of the user nobody.
_OWNER_IS_REFUSED = ("reservation: Unspecified error", "Invalid user id", NO_ASSOCIATION)


def claim(writers: Writers, steps: list[Step]) -> list[Result]:
    """Where Slurm refuses a claim, the job waits like any other, and nobody need act."""

    def unless_refused(result: Result) -> Result:
        said = result.error.text if result.error else ""
        if "nodes are busy" in said:
            return Result(result.step, Outcome.SKIPPED, "another reservation has some of its nodes")
        if said.endswith(_OWNER_IS_REFUSED):
            return Result(result.step, Outcome.SKIPPED, "Slurm reserves no nodes for its owner")
        return result

    send = one_at_a_time(lambda to, _, order: to.slurm.claim(order))
    return list(map(unless_refused, send(writers, steps)))


def requeue(writers: Writers, step: Step, order: JobChange) -> None:
    """Slurm may have requeued it since, and its new run must not be ended."""
    job = writers.slurm.jobs().get(step.name)
    if job and (job.state, job.started) == ("RUNNING", order.run_started):
        writers.confirm(step)
        writers.slurm.requeue(order.job)
