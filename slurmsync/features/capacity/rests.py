"""Rests a nodeset whose boots keep failing, then tries one node, then reopens all."""

from collections.abc import Callable, Iterator, Sequence

from slurmsync.features.capacity.boots import by_nodeset, count_failures, tally
from slurmsync.features.capacity.state import CapacityState, Rest, Tally
from slurmsync.model.boot import BootEnd, BootFailure
from slurmsync.model.cluster import Cluster, Nodeset
from slurmsync.model.decision import Decision
from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.fleet import Fleet
from slurmsync.model.node import Flag
from slurmsync.model.reason import Why, parse_reason
from slurmsync.model.settings import NodeSettings
from slurmsync.model.timers import Past

_LONGEST_REST = 1800
_PROBE_PATIENCE = 600  # No job may want the one open node, as when all of them need two.
_REMEMBERED_FOR = 7200  # A nodeset that fails again this soon rests for longer.


def follow_rests(state: CapacityState, ends: Sequence[BootEnd], fleet: Fleet) -> Decision:
    """`ends` has the boots and restarts that have ended since the last pass."""
    ends_in = by_nodeset(ends, fleet)
    tallies = tally(state.tallies, ends_in, fleet.now)
    rests = {}
    for name, nodeset in fleet.cluster.nodesets.items():
        rest, own_ends = state.rests.get(name), ends_in.get(name, [])
        if rest and rest.is_resting:
            rest = _while_resting(rest, nodeset, own_ends, fleet)
        elif any(end.failure for end in own_ends):
            rest = _after_failures(rest, tallies[name], fleet.settings.of(name), fleet.now)
        if rest and (rest.reopened is None or fleet.now < rest.reopened + _REMEMBERED_FOR):
            rests[name] = rest
    state = state._replace(tallies=tallies, rests=rests)
    return Decision(states=[state], counts=count_failures(ends_in))


def _after_failures(
    earlier: Rest | None, tallies: Sequence[Tally], settings: NodeSettings, now: Past
) -> Rest | None:
    reopened = (earlier.reopened or 0) if earlier else 0
    recent = [row for row in tallies if row.at > reopened]
    failures = [row for row in recent if row.failed]
    if not _keeps_failing(recent, settings.rest_after):
        return earlier
    rounds = earlier.rounds + 1 if earlier else 1
    return Rest(now, rounds, failures[-1].cause, words=failures[-1].words)


def _keeps_failing(tallies: Sequence[Tally], rest_after: int) -> bool:
    """A few bad boots among thousands are no loop. One for one is: a quota with room for half."""
    failed = sum(row.failed for row in tallies)
    worked = sum(row.worked for row in tallies)
    return 0 < rest_after <= failed and 2 * failed >= worked


def _while_resting(rest: Rest, nodeset: Nodeset, ends: Sequence[BootEnd], fleet: Fleet) -> Rest:
    settings = fleet.settings.of(nodeset.name)
    if not settings.rest_after:
        return _reopened(rest, fleet.now)
    if resumed := [end for end in ends if end.name in rest.opened]:
        failed_again = {end.name for end in resumed if end.failure}
        if not failed_again:
            return _reopened(rest, fleet.now)
        rest = rest._replace(opened=tuple(n for n in rest.opened if n not in failed_again))
    return _towards_the_probe(rest, nodeset, ends, fleet)


def _towards_the_probe(rest: Rest, nodeset: Nodeset, ends: Sequence[BootEnd], fleet: Fleet) -> Rest:
    if rest.probing is None:
        if fleet.now < rest_ends(rest, fleet.settings.of(nodeset.name)):
            return rest
        return rest._replace(
            probe=rest.breaker.trying_one_of(_off(nodeset, fleet)).node, probing=fleet.now
        )
    if failures := [end for end in ends if end.failure]:
        return Rest(fleet.now, rest.rounds + 1, failures[0].failure, words=failures[0].words)
    probe = fleet.nodes.get(rest.probe)
    if ends or probe is None or probe.is_up:
        return _reopened(rest, fleet.now)
    is_unwanted = fleet.now >= rest.probing + _PROBE_PATIENCE and not probe.is_booting
    return _reopened(rest, fleet.now) if is_unwanted else rest


def _reopened(rest: Rest, now: Past) -> Rest:
    return rest._replace(reopened=now, probe="")


def _off(nodeset: Nodeset, fleet: Fleet) -> list[str]:
    """The nodes that could be tried, the static ones first."""

    def is_free(name: str) -> bool:
        node = fleet.nodes.get(name)
        if node is None or not node.is_off:
            return False
        return not (fleet.drained_by_person(node) or fleet.hold_on(name))

    return list(filter(is_free, fleet.cluster.node_names(nodeset)))


def rest_ends(rest: Rest, settings: NodeSettings) -> float:
    """Each round is twice as long as the one before, up to a limit."""
    doubled = settings.rest_for * (1 << min(rest.rounds - 1, 10))
    return rest.since + min(doubled, max(settings.rest_for, _LONGEST_REST))


def with_nodes_resumed_by_people(state: CapacityState, fleet: Fleet) -> CapacityState:
    """Those are the nodes whose drain has gone, though no power-down has cleared it."""
    rests = dict(state.rests)
    for name, reason in fleet.claims.our_drains.items():
        node, nodeset = fleet.nodes.get(name), fleet.nodeset_name_of(name)
        if node is None or nodeset not in rests or parse_reason(reason).why is not Why.RESTING:
            continue
        if not (node.is_drained or node.is_down or node.has(Flag.POWERING_DOWN)):
            rests[nodeset] = rests[nodeset]._replace(opened=(*rests[nodeset].opened, name))
    return state._replace(rests=rests)


def findings_of_rests(state: CapacityState, cluster: Cluster) -> Iterator[Finding]:
    for name, rest in state.resting.items():
        if nodeset := cluster.nodesets.get(name):
            why = f"nodeset {name} rests after {rest.story}, so that jobs go elsewhere"
            grave = nodeset.static > 0 and rest.cause is not BootFailure.STOCKOUT
            text = f"{why}; it reopens by itself"
            yield Finding(FindingKind.CAPACITY, text, subject=name, grave=grave)


def end_rests(
    state: CapacityState, is_chosen: Callable[[str], bool]
) -> tuple[CapacityState, list[str]]:
    tallies = {nodeset: rows for nodeset, rows in state.tallies.items() if not is_chosen(nodeset)}
    rests = {nodeset: rest for nodeset, rest in state.rests.items() if not is_chosen(nodeset)}
    return state._replace(tallies=tallies, rests=rests), list(filter(is_chosen, state.resting))
