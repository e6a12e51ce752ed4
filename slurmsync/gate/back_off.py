"""How long to wait after a request has failed."""

from collections.abc import Callable, Mapping

from slurmsync.model.action import Action
from slurmsync.model.error import REFUSALS, SHORTAGES, Error, ErrorKind
from slurmsync.model.machine import Machine
from slurmsync.model.request import Requests, Retry
from slurmsync.model.timers import Past

_FIRST_PAUSE = 60
_HOUR = 3600


def retry_at(retry: Retry) -> float:
    if retry.fault is ErrorKind.NEEDS_PERSON:
        return retry.at + _HOUR
    doubled = _FIRST_PAUSE << min(retry.failures - 1, 10)
    return retry.at + min(doubled, _HOUR)


def after_failure(
    earlier: Retry | None, action: Action, target_id: str, error: Error, now: Past
) -> Retry:
    if earlier is None or (earlier.action, earlier.target_id) != (action, target_id):
        earlier = Retry(action, target_id, now)
    return earlier._replace(
        at=now,
        failures=earlier.failures + 1,
        refusals=earlier.refusals + (error.fault in REFUSALS),
        fault=error.fault,
        error=error.text,
        shortages=earlier.shortages + (error.fault in SHORTAGES),
    )


def retry_of(machine: Machine, retries: Mapping[str, Retry]) -> Retry | None:
    """Not that of an earlier machine of the same name."""
    retry = retries.get(machine.name)
    return retry if retry and retry.target_id == machine.id else None


def machines_first(retries: Mapping[str, Retry]) -> list[tuple[str, Retry]]:
    return sorted(retries.items(), key=lambda item: item[1].action is Action.DELETE_POLICY)


def end_back_offs(
    requests: Requests, is_chosen: Callable[[str], bool]
) -> tuple[Requests, list[str]]:
    """The rows stay, and with them their finding, until a request has worked."""
    names = [name for name, _ in machines_first(requests.retries) if is_chosen(name)]
    afresh = {
        name: requests.retries[name]._replace(at=Past(0), refusals=0, shortages=0) for name in names
    }
    return requests._replace(retries={**requests.retries, **afresh}), names
