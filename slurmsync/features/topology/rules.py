"""Which nodes have moved to another physical host since Slurm was last told."""

from collections.abc import Mapping

from slurmsync.model import pins
from slurmsync.model.cluster import Kind
from slurmsync.model.decision import Decision
from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.machine import Machine
from slurmsync.model.node import Flag, Node
from slurmsync.model.observation import Observation
from slurmsync.model.situation import Situation
from slurmsync.model.step import Action, Step, Topic, Wait


def followed_hosts(machines: Mapping[str, Machine], seen: Observation) -> dict[str, str]:
    """By node. A repair has the hosts read even where the topology does not follow them."""
    if not seen.follows_hosts:
        return {}
    return {name: vm.host for name, vm in machines.items() if vm.host and vm.ours}


def physical_hosts(situation: Situation) -> dict[str, str]:
    told = situation.seen.told_hosts
    hosts = {name: host for name, host in told.items() if host and not situation.has_seen(name)}
    for name, host in followed_hosts(situation.machines, situation.seen).items():
        if situation.place(name).defined:
            hosts[name] = host
    return hosts


def summary(hosts: dict[str, str], situation: Situation) -> dict[str, object]:
    """In the form that the original keeps."""
    cluster, machines = situation.cluster, situation.machines
    names = {
        kind: [name for nodeset in cluster.of_kind(kind) for name in cluster.node_names(nodeset)]
        for kind in Kind
    }
    plain = names[Kind.VM] + names[Kind.GKE]
    return {
        "physical_host": {name: "" for name in plain if name in machines} | hosts,
        "down_nodes": [name for name in plain if name not in machines and name not in hosts],
        "tpu_nodes": names[Kind.TPU],
    }


def is_pinned(node: Node) -> bool:
    """Whether we moved it as the controller ran. Such a place outlasts any reload."""
    return pins.is_ours(node.topology)


def plan(situation: Situation) -> Decision:
    seen, why = situation.seen, "its VM is under another switch than Slurm knows"
    steps = [
        Step(Action.PLACE, name, Topic.TOPOLOGY, why, situation.nodes[name], reason=place)
        for name, place in seen.places.items()
        if not situation.nodes[name].is_off
        if situation.is_dyn(name) or situation.place(name).defined
    ]
    if seen.lacks_root:  # A new file comes first. The next pass sets the pins that are still due.
        steps = [step._replace(node=None, reason="") for step in steps]
    # Where nodes are no longer moved like that, a pin keeps its node out of every other topology.
    nodes = {} if seen.moves_live else situation.nodes
    placed = (name for name, node in nodes.items() if node.topology)
    pinned = [name for name in placed if is_pinned(nodes[name]) and situation.place(name).defined]
    unpin = "its place must come from the file now"
    steps += (Step(Action.PLACE, name, Topic.TOPOLOGY, unpin, nodes[name]) for name in pinned)
    hosts = {} if seen.moves_live else followed_hosts(situation.machines, seen)
    # A VM that is gone is no reason to disturb Slurm; its place is dropped with the next move.
    steps += (
        Step(Action.PLACE, name, Topic.TOPOLOGY, why)
        for name, host in hosts.items()
        if host != (told := seen.told_hosts.get(name, ""))
        if _switch(host) != _switch(told) and situation.place(name).defined
        if not (name in nodes and is_pinned(nodes[name]))
    )
    last = situation.memory.topology.get("tried")
    until = last + situation.settings.topology_interval if last else 0
    takes_a_reload = any(not step.reason for step in steps)
    if takes_a_reload and situation.now < until:
        steps = [step.wait(Wait.GRACE, "changes are being gathered", until) for step in steps]
    return Decision(situation.memory, steps, _without_a_place(situation))


def _without_a_place(situation: Situation) -> list[Finding]:
    if not (situation.seen.needs_every_node_placed and situation.cluster.of_kind(Kind.DYN)):
        return []
    registered = situation.where(lambda node, _: node.has(Flag.DYNAMIC))
    dyn = tuple(sorted(filter(situation.is_dyn, registered)))
    text = (
        "dyn nodes take no jobs under topology/tree before Slurm 25.05; upgrade, or drop the tree"
    )
    return [Finding(FindingKind.DYN, text, dyn)] if dyn else []


def _switch(host: str) -> list[str]:
    return host.strip("/").split("/")[:2]
