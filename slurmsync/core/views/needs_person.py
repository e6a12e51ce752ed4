"""Everything in memory that will not mend without a person."""

from typing import NamedTuple

from slurmsync.core.model.faults import Fault
from slurmsync.core.model.memory import Memory
from slurmsync.core.model.step import group


class Need(NamedTuple):
    text: str
    names: tuple[str, ...]
    since: float


def needs_person(memory: Memory) -> list[Need]:
    needs = [Need(text, row.names, row.since) for text, row in memory.notices.items()]
    retries = {**memory.retries, **memory.policy_retries}
    refused = [name for name in retries if retries[name].fault is Fault.NEEDS_PERSON]
    alike = group(refused, lambda name: (retries[name].action, retries[name].error.split(":")[0]))
    for names in alike.values():
        retry = retries[names[0]]
        text = f"{retry.action.value} is refused, and retried hourly: {retry.error}"
        needs.append(Need(text, tuple(names), retry.at))
    if memory.braked:
        since = min(row.since for row in memory.braked.values())
        text = "the brake holds steps; `slurmsync --dry-run` shows them"
        needs.append(Need(text, tuple(memory.braked), since))
    return needs
