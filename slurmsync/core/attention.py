"""Everything in memory that will not mend without a person."""

from typing import NamedTuple

from slurmsync.core.faults import Fault
from slurmsync.core.memory import Memory
from slurmsync.core.steps import group


class Finding(NamedTuple):
    text: str
    names: tuple[str, ...]
    since: float


def needs_person(memory: Memory) -> list[Finding]:
    findings = [Finding(text, row.names, row.since) for text, row in memory.notices.items()]
    retries = memory.retries
    refused = [name for name in retries if retries[name].fault is Fault.NEEDS_PERSON]
    for names in group(
        refused, lambda n: (retries[n].action, retries[n].error.split(":")[0])
    ).values():
        retry = retries[names[0]]
        text = f"{retry.action.value} is refused, and retried hourly: {retry.error}"
        findings.append(Finding(text, tuple(names), retry.at))
    if memory.braked:
        since = min(row.since for row in memory.braked.values())
        text = "the brake holds steps; `slurmsync --dry-run` shows them"
        findings.append(Finding(text, tuple(memory.braked), since))
    return findings
