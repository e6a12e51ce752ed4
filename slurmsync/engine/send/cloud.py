"""Sends requests about machines and policies, in batches where the API has them."""

from slurmsync.core.model.step import Outcome, Result, Step, failed
from slurmsync.engine.send.writers import Writers
from slurmsync.errors import Failure


def request(writers: Writers, steps: list[Step]) -> list[Result]:
    def still_wanted(names: list[str]) -> list[str]:
        return [step.name for step in writers.look.confirm([by_name[name] for name in names])]

    google, by_name = writers.google, {step.name: step for step in steps}
    tpus = {step.name: step.machine for step in steps if step.machine and step.machine.is_tpu}
    requests = {name: google.request(step) for name, step in by_name.items() if name not in tpus}
    replies = google.batch({name: call for name, (call, _) in requests.items()}, still_wanted)
    for name in (name for name in tpus if still_wanted([name])):
        try:
            replies[name] = google.change_tpu(by_name[name].action, tpus[name])
        except Failure as failure:
            replies[name] = failure
    outcomes = []
    for name, reply in replies.items():
        if isinstance(reply, Failure):
            outcomes.append(failed(by_name[name], reply.error))
        else:
            where = tpus[name].zone if name in tpus else requests[name][1]
            operation = reply.get("name") or "unknown", where
            outcomes.append(Result(by_name[name], Outcome.REQUESTED, operation=operation))
    return outcomes
