"""What `replace`, `replace --cancel` and `retry` change in the state."""

from collections.abc import Callable, Collection, Iterable

from slurmsync.features.replace.state import Replacement, ReplaceState, Roll, Stage
from slurmsync.features.replace.wanted import RELAPSE_LIMIT, why_not
from slurmsync.model.cluster import Cluster
from slurmsync.model.fleet import Fleet


def why_not_marked(name: str, fleet: Fleet, is_named: bool) -> str:
    if why := why_not(name, fleet, is_named):
        return why
    vm = fleet.machines.get(name)
    return "" if vm and vm.ours else "it has no VM, and its next one will be new"


def mark(state: ReplaceState, names: Iterable[str], why: str, fleet: Fleet) -> ReplaceState:
    rows = dict(state.replacements)
    for name in names:
        vm = fleet.machines[name].id
        if name in rows and rows[name].has_begun:
            rows[name] = rows[name]._replace(marked=vm)
        else:
            rows[name] = Replacement(vm, fleet.now, why, marked=vm)
    return state._replace(replacements=rows)


def cancel(
    state: ReplaceState, names: Collection[str], nodesets: set[str], cluster: Cluster
) -> ReplaceState:
    """The next pass lifts our drains. A node that has left comes back as any other would.

    `nodesets` has those whose rolls end, which are not the ones with `replace_outdated`.
    """

    def nodeset_of(name: str) -> str:
        nodeset = cluster.locate(name).nodeset
        return nodeset.name if nodeset else ""

    rows = dict(state.replacements)
    for name in rows.keys() & names:
        row = rows.pop(name)
        # A drain rule goes on, and so does a roll that passes would only begin again.
        if row.drain or (row.leg is Stage.RETURNING and nodeset_of(name) not in nodesets):
            rows[name] = row._replace(marked="")
    over = nodesets - {nodeset_of(name) for name, row in rows.items() if row.marked}
    lifted = {name: state.rolls[name]._replace(stopped="") for name in over & state.rolls.keys()}
    return state._replace(replacements=rows, rolls={**state.rolls, **lifted})


def end_stops(
    state: ReplaceState,
    is_chosen_nodeset: Callable[[str], bool],
    is_chosen_node: Callable[[str], bool],
    cluster: Cluster,
) -> tuple[ReplaceState, list[str]]:
    """A stop ends with the node that it stopped at, unless that has left the config."""

    def is_meant(roll: Roll) -> bool:
        return (
            not roll.stopped or is_chosen_node(roll.node) or not cluster.locate(roll.node).defined
        )

    chosen = {n: roll for n, roll in state.rolls.items() if is_chosen_nodeset(n) and is_meant(roll)}
    going_on = {
        name: roll._replace(stopped="", shared=(), insisted=roll.insisted or bool(roll.shared))
        for name, roll in chosen.items()
    }
    ended = [name for name, roll in chosen.items() if roll.stopped or roll.shared]
    return state._replace(rolls={**state.rolls, **going_on}), ended


def forget_relapses(
    state: ReplaceState, is_chosen: Callable[[str], bool]
) -> tuple[ReplaceState, list[str]]:
    others = {name: times for name, times in state.relapses.items() if not is_chosen(name)}
    left_alone = [name for name, times in state.relapses.items() if RELAPSE_LIMIT.is_reached(times)]
    return state._replace(relapses=others), list(filter(is_chosen, left_alone))
