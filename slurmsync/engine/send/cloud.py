"""Sends requests about machines, groups and policies, in batches where the API has them."""

from collections.abc import Iterator

from slurmsync.engine.send.writers import Writers
from slurmsync.errors import Failure
from slurmsync.gcp.forms import Form
from slurmsync.model.error import Error, ErrorKind
from slurmsync.model.step import Outcome, Result, Step, failed, results

_NOT_UNDERSTOOD = ("notFound", "invalid", "invalidParameter", "badRequest", "INVALID_ARGUMENT")


def request(writers: Writers, steps: list[Step]) -> list[Result]:
    tpus = [step for step in steps if step.machine and step.machine.is_tpu]
    others = [step for step in steps if not (step.machine and step.machine.is_tpu)]
    return [*_with_ids_or_names(writers, others), *_about_tpus(writers, tpus)]


def protect(writers: Writers, steps: list[Step]) -> list[Result]:
    """They are noted as ours first, so that a kill leaves no VM protected for good."""
    vms = {step.name: step.machine.id for step in steps if step.machine}
    try:
        writers.state.holds.change(lambda was: was._replace(protected={**was.protected, **vms}))
    except (Failure, OSError) as failure:
        return [failed(step, Error(str(failure))) for step in steps]
    return request(writers, steps)


def _with_ids_or_names(writers: Writers, steps: list[Step]) -> list[Result]:
    """If Google denies a VM by its id that it shows by its name, it does not take ids."""
    outcomes, readers = _in_batches(writers, steps), writers.readers
    denied = {
        step: step.machine
        for step, _, _, error, _ in outcomes
        if error and error.code in _NOT_UNDERSTOOD and step.machine and not step.machine.group
    }
    if not denied or Form.INSTANCE_ID in readers.refused:
        return outcomes
    step, vm = next(iter(denied.items()))
    if not (now := writers.look.vm_now(vm)) or now.id != vm.id:
        return outcomes
    readers.refused.add(Form.INSTANCE_ID)
    again = {result.step.name: result for result in _in_batches(writers, list(denied))}
    if (first := again.get(step.name)) and first.error and first.error.code in _NOT_UNDERSTOOD:
        readers.refused.discard(Form.INSTANCE_ID)
    return [again.get(result.step.name, result) for result in outcomes]


def _in_batches(writers: Writers, steps: list[Step]) -> list[Result]:
    def still_wanted(numbers: list[int]) -> list[int]:
        asked = [step for number in numbers for step in requests[number].steps]
        wanted = {step.name for step in writers.look.confirm(asked)}
        dropped.update(step.name for step in asked if step.name not in wanted)
        return [n for n in numbers if all(step.name in wanted for step in requests[n].steps)]

    requests, dropped, outcomes = writers.google.requests(steps), set[str](), []
    replies = writers.google.batch({n: each.call for n, each in enumerate(requests)}, still_wanted)
    for number, (_, where, alike) in enumerate(requests):
        if (reply := replies.get(number)) is None:
            rest = (step for step in alike if step.name not in dropped)
            outcomes += results(rest, Outcome.SKIPPED, "another member of its group has changed")
        elif isinstance(reply, Failure):
            outcomes += (failed(step, reply.error) for step in alike)
        else:
            operation = reply.get("name") or "unknown", where
            outcomes += (Result(step, Outcome.REQUESTED, operation=operation) for step in alike)
    return outcomes


def _about_tpus(writers: Writers, steps: list[Step]) -> Iterator[Result]:
    throttled = None
    for step in steps:
        if throttled:
            yield failed(step, throttled)
        elif step.machine and writers.look.confirm([step]):
            try:
                name = writers.google.change_tpu(step.action, step.machine).get("name") or "unknown"
                yield Result(step, Outcome.REQUESTED, operation=(name, step.machine.zone))
            except Failure as failure:
                throttled = failure.error if failure.fault is ErrorKind.THROTTLED else None
                yield failed(step, failure.error)
