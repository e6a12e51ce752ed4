"""Takes steps for which Slurm has no batch form: reservations and jobs."""

from collections.abc import Callable, Sequence

from slurmsync.clock import OutOfTime
from slurmsync.core.holds import ALL
from slurmsync.core.steps import Action, Outcome, Step, Topic
from slurmsync.duties.context import Context
from slurmsync.errors import Failure


def take_each(context: Context, steps: Sequence[Step], take: Callable[[Step], bool]) -> list[Step]:
    """`take` returns False to put a step off. Either way, a node's later steps depend on it."""
    ready, holds = context.report.sift(steps, context.dry_run), context.holds()
    done, put_off, failures, stopped = [], [], [], set()
    for step in ready:
        if step.name in stopped:
            continue
        try:
            held = (step.name in holds or ALL in holds) and not _serves_a_hold(step)
            if not held and take(step):
                done.append(step)
                continue
            put_off.append(step)
        except OutOfTime:
            put_off.append(step)
        except Failure as failure:
            failures.append((step, failure))
        stopped.add(step.name)
    context.report.add(done, Outcome.DONE)
    context.report.add(put_off, Outcome.WAITING, "it is left to the next pass")
    context.report.add_failures(failures)
    return done


def _serves_a_hold(step: Step) -> bool:
    return step.action is Action.CANCEL or (step.action, step.topic) == (
        Action.RESERVE,
        Topic.CHECKS,
    )
