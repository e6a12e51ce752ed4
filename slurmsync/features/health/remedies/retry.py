"""What `slurmsync retry` starts again: the remedies of a node, and the trial of a shared fault."""

from collections.abc import Callable

from slurmsync.features.health.remedies.ladder import has_no_remedy_left
from slurmsync.features.health.state import HealthState
from slurmsync.model.breaker import Breaker, Trial


def try_again(
    state: HealthState, is_node: Callable[[str], bool], is_nodeset: Callable[[str], bool]
) -> tuple[HealthState, list[str], list[str]]:
    """For `retry`. Also returns the nodesets whose trial had failed, and the nodes that had."""
    failed = [key for key, row in state.shared_faults.items() if row.trial is Trial.FAILED]
    afresh = [key for key in failed if _is_meant(key, state, is_node, is_nodeset)]
    healing, given_up = dict(state.healing), []
    for name, row in state.healing.items():
        watch = state.outages[name]
        if has_no_remedy_left(watch, row) and (is_node(name) or row.breaker in afresh):
            healing[name] = row._replace(retried=len(watch.outage.attempts), obstacle=None)
            given_up.append(name)

    def stays(name: str) -> bool:
        return not is_node(name) and name not in given_up

    state = state._replace(
        healing=healing,
        shared_faults={**state.shared_faults, **dict.fromkeys(afresh, Breaker())},
        relapses={name: times for name, times in state.relapses.items() if stays(name)},
        rebooted={name: row for name, row in state.rebooted.items() if stays(name)},
    )
    return state, sorted({key.partition(":")[0] for key in afresh}), given_up


def _is_meant(
    key: str, state: HealthState, is_node: Callable[[str], bool], is_nodeset: Callable[[str], bool]
) -> bool:
    members = (name for name, row in state.healing.items() if row.breaker == key)
    return is_nodeset(key.partition(":")[0]) or any(map(is_node, members))
