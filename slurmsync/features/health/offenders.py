"""Names the nodes and the physical hosts that keep failing."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from slurmsync.features.health.state import HealthState, Outage
from slurmsync.features.health.troubles import TRAITS
from slurmsync.model.finding import THE_NODE, Finding, FindingKind
from slurmsync.model.grouping import group
from slurmsync.model.timers import Past, RepeatLimit

_LIMIT = RepeatLimit(times=3, within=7 * 86400)


def with_offences(
    state: HealthState, ended: Iterable[Outage], now: Past
) -> Mapping[str, tuple[Past, ...]]:
    """The keys are nodes, and hosts with the node that was on each, as `HOST NODE`."""
    offences = _LIMIT.recent(state.offences, now)
    for outage in ended:
        healing = state.healing.get(outage.node)
        was_shared = healing is not None and bool(healing.breaker or healing.is_cleared)
        if TRAITS[outage.cause].is_offence and not was_shared:
            key = f"{outage.host} {outage.node}".strip()
            offences[key] = (*offences.get(key, ()), now)[-_LIMIT.times :]
    return offences


def findings_of_offenders(offences: Mapping[str, tuple[Past, ...]]) -> Iterator[Finding]:
    def is_offender(keys: Iterable[str]) -> bool:
        return sum(len(offences[key]) for key in keys) >= _LIMIT.times

    named: set[str] = set()
    for host, keys in group(offences, lambda key: key.rpartition(" ")[0]).items():
        if host and is_offender(keys):
            names = tuple(map(_node_in, keys))
            named.update(names)
            text = (
                f"The physical host {host} has had three outages in a week, and may fail more "
                "jobs. A new VM may land on another host. To have this host repaired, report it "
                "to Google as faulty"
            )
            yield Finding(FindingKind.REPEAT, text, names, subject=host)
    nodes = (name for name, keys in group(offences, _node_in).items() if is_offender(keys))
    if others := tuple(name for name in nodes if name not in named):
        text = f"{THE_NODE} has had three outages in a week, not counting preemptions"
        yield Finding(FindingKind.REPEAT, text, others, subject="nodes")


def forgive(state: HealthState, is_chosen: Callable[[str], bool]) -> tuple[HealthState, list[str]]:
    named = [name for each in findings_of_offenders(state.offences) for name in each.names]
    others = {key: times for key, times in state.offences.items() if not is_chosen(_node_in(key))}
    return state._replace(offences=others), sorted(set(filter(is_chosen, named)))


def _node_in(key: str) -> str:
    return key.rpartition(" ")[2]
