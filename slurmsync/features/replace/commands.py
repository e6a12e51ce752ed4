"""What `replace`, `replace --cancel` and `retry` change in the state."""

from collections.abc import Callable, Collection, Container, Iterable

from slurmsync.features.replace.state import Replacement, ReplaceState, Roll, Stage
from slurmsync.features.replace.wanted import why_not
from slurmsync.model.cluster import Cluster
from slurmsync.model.drain import is_drained_as
from slurmsync.model.fleet import Fleet
from slurmsync.model.reason import Why


def why_not_marked(name: str, fleet: Fleet, is_named: bool) -> str:
    if why := why_not(name, fleet, is_named):
        return why
    vm = fleet.machines.get(name)
    return "" if vm and vm.ours else "it has no VM, and its next one will be new"


def mark(
    state: ReplaceState, names: Iterable[str], named: Container[str], why: str, fleet: Fleet
) -> ReplaceState:
    """To name a node that is out, rather than its nodeset, is to ask that it goes all the same."""
    rows = dict(state.replacements)
    for name in names:
        node, vm = fleet.nodes[name], fleet.machines[name].id
        is_out = node.is_down_or_drained and not is_drained_as(node, Why.REPLACING)
        drain = node.reason.head if is_out and name in named else ""
        if name in state.begun:
            rows[name] = _marked_again(rows[name], vm, drain)
        else:
            rows[name] = Replacement(vm, fleet.now, why, marked=vm, drain=drain)
    return state._replace(replacements=rows)


def _marked_again(row: Replacement, vm: str, drain: str) -> Replacement:
    if not drain:
        return row._replace(marked=vm)
    return row._replace(marked=vm, drain=drain, job="", parked=False)  # It waits for no group.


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
        # A roll that passes would only begin again goes on.
        if row.leg is Stage.RETURNING and nodeset_of(name) not in nodesets:
            rows[name] = row._replace(marked="", drain="")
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
    going_on = {name: roll._replace(stopped="") for name, roll in chosen.items()}
    ended = [name for name, roll in chosen.items() if roll.stopped]
    return state._replace(rolls={**state.rolls, **going_on}), ended
