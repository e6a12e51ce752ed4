"""Deletes the placement policies of jobs that have ended."""

from collections.abc import Callable

from slurmsync.core.faults import Fault
from slurmsync.core.memory import Operation
from slurmsync.core.placement import Policy, made_for_jobs, of_ended_jobs
from slurmsync.core.steps import Action, Outcome, Step
from slurmsync.duties.context import Context
from slurmsync.errors import Failure
from slurmsync.gcp.listing import Listing
from slurmsync.gcp.operations import check_operations
from slurmsync.gcp.policies import delete_policy, list_policies


def prepare_placement(context: Context) -> Callable[[Context], None]:
    """Start listing the policies now, beside the VMs, and return the duty that uses them."""
    try:
        google, cluster = context.google, context.cluster.name
    except Failure:
        return lambda context: None  # The nodes duty meets the same failure, and reports it.
    reading = context.host.start(lambda: list_policies(google, cluster))
    # Policies before jobs: the other way round, a new job's policy would seem to have no job.
    return lambda context: _delete_ended(context, *reading.result())


def _delete_ended(context: Context, policies: list[Policy], listing: Listing) -> None:
    if listing.gaps:
        context.report.error(f"cannot list every placement policy: {listing.problem()}")
    jobs_by_policy = made_for_jobs(policies, context.cluster)
    in_progress = _follow(context, {policy.name for policy in policies})
    if not jobs_by_policy:
        return
    ended = {p.name: p for p in of_ended_jobs(jobs_by_policy, context.slurm.job_states())}
    steps = [
        _step(name).wait("an earlier delete is in progress") if name in in_progress else _step(name)
        for name in ended
    ]
    _delete(context, [ended[step.name] for step in context.report.sift(steps, context.dry_run)])


def _step(name: str) -> Step:
    return Step(Action.DELETE_POLICY, name, "placement", "its job has ended")


def _delete(context: Context, policies: list[Policy]) -> None:
    calls = {policy: delete_policy(context.google, policy) for policy in policies}
    requested, errors = [], {}
    for policy, result in context.google.batch(calls).items():
        if isinstance(result, Failure):
            errors[policy.name] = result
            continue
        requested.append(_step(policy.name))
        context.memory.policy_operations[policy.name] = Operation(
            Action.DELETE_POLICY,
            result.get("name") or "unknown",
            policy.region,
            policy.id,
            context.now(),
        )
    context.report.add(requested, Outcome.REQUESTED)
    _report_errors(context, errors)


def _follow(context: Context, listed: set[str]) -> set[str]:
    """Check on earlier deletes, and return the policies that must not get another yet."""
    operations = context.memory.policy_operations
    done, errors = [], dict[str, Failure]()
    for name, progress in check_operations(context.google, operations).items():
        if progress.unreadable:
            context.report.error(f"cannot check on earlier requests: {progress.unreadable}")
        if progress.error:
            errors[name] = progress.error
        elif progress.done and name not in listed:
            done.append(_step(name))
        elif context.now() < operations[name].sent + context.settings.operation_deadline:
            continue
        del operations[name]
    context.report.add(done, Outcome.DONE)
    _report_errors(context, errors)
    return set(operations)


def _report_errors(context: Context, errors: dict[str, Failure]) -> None:
    in_use, failures = [], []
    for name, error in errors.items():
        fault = error.fault
        if fault in (Fault.IN_USE, Fault.BUSY):  # VMs outlive their job by SuspendTime.
            in_use.append(_step(name))
        elif fault is not Fault.GONE:
            failures.append((_step(name), error))
    context.report.add(in_use, Outcome.WAITING, "VMs still use it")
    context.report.add_failures(failures)
