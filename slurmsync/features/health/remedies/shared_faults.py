"""When many nodes have one fault at once, its cause is probably shared, so only one is tried."""

from collections.abc import Collection, Sequence
from math import ceil

from slurmsync.features.health.remedies.ladder import has_no_remedy_left
from slurmsync.features.health.state import Healing, HealthState, Remedy, Trouble
from slurmsync.model.breaker import Breaker, Trial
from slurmsync.model.fleet import Fleet
from slurmsync.model.grouping import group

EVERY_NODESET = "*"
_SEVERAL = 3


def follow_breakers(
    state: HealthState, healed: Collection[str], fleet: Fleet
) -> tuple[dict[str, Breaker], dict[str, Healing]]:
    """`healed` has the nodes that a remedy has just brought back."""
    worked = {
        key
        for key, breaker in state.shared_faults.items()
        if breaker.node in healed or breaker.trial is Trial.WORKED
    }
    breakers = {}
    healing = {name: row._replace(breaker="") for name, row in state.healing.items()}
    for key, names in _shared(state, fleet).items():
        if key in worked:
            healing |= {name: healing[name]._replace(is_cleared=True) for name in names}
        else:
            breakers[key] = _advanced(state.shared_faults.get(key, Breaker()), names, state)
            healing |= {name: healing[name]._replace(breaker=key) for name in names}
    return breakers, healing


def _shared(state: HealthState, fleet: Fleet) -> dict[str, list[str]]:
    """By nodeset and fault. A shared fault lasts until only its trial's node has it."""

    def counts(name: str) -> bool:
        row = state.healing[name]
        is_old_news = not row.breaker and has_no_remedy_left(state.outages[name], row)
        return bool(row.fault) and not (row.is_cleared or is_old_news)

    a_fifth = max(2, ceil(sum(vm.ours for vm in fleet.machines.values()) / 5))
    shared = {}
    for fault, names in group(
        filter(counts, state.healing), lambda n: state.healing[n].fault
    ).items():
        by_nodeset = group(names, fleet.nodeset_name_of)
        is_wide = len(by_nodeset) > 1 and len(names) >= a_fifth
        if is_wide or f"{EVERY_NODESET}: {fault}" in state.shared_faults:
            by_nodeset = {EVERY_NODESET: names}
        for nodeset, alike in by_nodeset.items():
            key = f"{nodeset}: {fault}"
            goes_on = key in state.shared_faults and alike != [state.shared_faults[key].node]
            if goes_on or len(alike) >= min(_SEVERAL, a_fifth):
                shared[key] = alike
    return shared


def _advanced(breaker: Breaker, names: Sequence[str], state: HealthState) -> Breaker:
    if breaker.trial is Trial.FAILED:
        return breaker
    begun = [name for name in names if _trial_of(name, state) is not Trial.WAITING]
    if begun:  # Perhaps before the fault had spread.
        name = breaker.node if breaker.node in begun else begun[0]
        return Breaker(name, _trial_of(name, state))
    ready = [name for name in names if state.healing[name].due and not state.healing[name].obstacle]
    return Breaker(breaker.node if breaker.node in names else "").trying_one_of(ready)


def _trial_of(name: str, state: HealthState) -> Trial:
    watch, healing = state.outages[name], state.healing[name]
    attempts = watch.outage.attempts[healing.retried :]
    if all(each.remedy in (Remedy.START, Remedy.RECREATE) for each in attempts):
        return Trial.WAITING
    if has_no_remedy_left(watch, healing):
        return Trial.FAILED
    return Trial.UP if watch.trouble is Trouble.TESTING else Trial.BOOTING
