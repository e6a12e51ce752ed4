"""Sends the steps that get an interrupted job running again."""

from slurmsync.engine.send.writers import Writers, one_at_a_time
from slurmsync.model.orders import JobChange
from slurmsync.model.step import Outcome, Result, Step


def claim(writers: Writers, steps: list[Step]) -> list[Result]:
    """Where another reservation is in the way of a claim, the job waits like any other."""

    def unless_busy(result: Result) -> Result:
        if result.error and "nodes are busy" in result.error.text:
            return Result(result.step, Outcome.SKIPPED, "another reservation has some of its nodes")
        return result

    send = one_at_a_time(lambda to, _, order: to.slurm.claim(order))
    return list(map(unless_busy, send(writers, steps)))


def requeue(writers: Writers, step: Step, order: JobChange) -> None:
    """Slurm may have requeued it since, and its new run must not be ended."""
    job = writers.slurm.jobs().get(step.name)
    if job and (job.state, job.started) == ("RUNNING", order.run_started):
        writers.confirm(step)
        writers.slurm.requeue(order.job)
