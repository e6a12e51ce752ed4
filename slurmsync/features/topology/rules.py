"""Which nodes have moved to another physical host since Slurm was last told.

A step with a reason sets that place as a pin. One without takes a new file and a reload.
"""

from collections.abc import Mapping

from slurmsync.features.topology.places import followed_hosts, rack_of
from slurmsync.features.topology.state import TopologyReading, TopologyState
from slurmsync.model import pins
from slurmsync.model.action import Action, Topic, Wait
from slurmsync.model.cluster import Kind
from slurmsync.model.decision import Decision
from slurmsync.model.finding import THE_NODE, Finding, FindingKind
from slurmsync.model.fleet import Fleet
from slurmsync.model.node import Flag
from slurmsync.model.orders import CONTROLLER, Change, Swap
from slurmsync.model.step import Step

_MOVED = "its VM's place in the network differs from Slurm's topology"


def plan(fleet: Fleet, state: TopologyState, reading: TopologyReading) -> Decision:
    steps = _by_pins(reading, fleet)
    if not reading.moves_live:
        steps += _unpin(fleet) + _by_the_file(reading.told_hosts, fleet)
    last_try = state.topology.get("tried")
    until = last_try + fleet.settings.topology_interval if last_try else 0
    takes_a_reload = any(not step.reason for step in steps)
    if takes_a_reload and fleet.now < until:
        steps = [
            step.wait(
                Wait.GRACE, "slurmsync collects topology changes, to apply them together", until
            )
            for step in steps
        ]
    return Decision(steps, _without_a_place(reading, fleet))


def _by_pins(reading: TopologyReading, fleet: Fleet) -> list[Step]:
    steps = [
        Step(Action.PLACE, name, Topic.TOPOLOGY, _MOVED, fleet.nodes[name], reason=place)
        for name, place in reading.places.items()
        if not fleet.nodes[name].is_off
        if fleet.is_dyn(name) or fleet.place(name).defined
    ]
    if (
        reading.lacks_root
    ):  # A new file comes first. The next pass sets the pins that are still due.
        return [step._replace(node=None, reason="") for step in steps]
    return steps


def _unpin(fleet: Fleet) -> list[Step]:
    """Where nodes are no longer moved by pins, one keeps its node out of every other topology."""
    why = "its place must come from the file now"
    return [
        Step(Action.PLACE, name, Topic.TOPOLOGY, why, node)
        for name, node in fleet.nodes.items()
        if node.topology and pins.is_ours(node.topology) and fleet.place(name).defined
    ]


def _by_the_file(told: Mapping[str, str], fleet: Fleet) -> list[Step]:
    """A VM that is gone is no reason to disturb Slurm. Its place is dropped with the next move."""

    def has_moved(name: str, host: str) -> bool:
        was = told.get(name, "")
        return host != was and rack_of(host) != rack_of(was) and fleet.place(name).defined

    return [
        Step(Action.PLACE, name, Topic.TOPOLOGY, _MOVED)
        for name, host in followed_hosts(fleet).items()
        if has_moved(name, host)
        if not (name in fleet.nodes and pins.is_ours(fleet.nodes[name].topology))
    ]


def change_for(
    file: Swap | None, summary: Swap | None, unpins: bool, slurm: tuple[int, ...]
) -> Change:
    """A new summary alone needs no word to Slurm."""
    daemon = CONTROLLER if file or unpins else ""
    # 23.02 orders its nodes by switch, and can reorder them only at a start.
    return Change("", tuple(filter(None, [file, summary])), daemon, reload_only=slurm != (23, 2))


def _without_a_place(reading: TopologyReading, fleet: Fleet) -> list[Finding]:
    if not (reading.needs_every_node_placed and fleet.cluster.of_kind(Kind.DYN)):
        return []
    registered = fleet.where(lambda node, _: node.has(Flag.DYNAMIC))
    dyn = tuple(sorted(filter(fleet.is_dyn, registered)))
    text = (
        f"{THE_NODE} takes no jobs. Before 25.05, Slurm cannot place a node of a nodeset_dyn in "
        "topology/tree. Upgrade Slurm, or stop using topology/tree"
    )
    cause = (
        "dyn nodes take no jobs under topology/tree before Slurm 25.05; upgrade, or drop the tree"
    )
    return [Finding(FindingKind.DYN, text, dyn, cause=cause)] if dyn else []
