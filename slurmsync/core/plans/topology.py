"""Which nodes have moved to another physical host since Slurm was last told."""

from slurmsync.core.model.cluster import Kind
from slurmsync.core.model.decision import Decision
from slurmsync.core.model.situation import Situation
from slurmsync.core.model.step import Action, Step, Topic, Wait


def physical_hosts(situation: Situation) -> dict[str, str]:
    told = situation.seen.told_hosts
    hosts = {name: host for name, host in told.items() if host and not situation.has_seen(name)}
    for name, machine in situation.machines.items():
        if machine.host and machine.ours and situation.place(name).defined:
            hosts[name] = machine.host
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


def plan(situation: Situation) -> Decision:
    """A VM that is gone is no reason to disturb Slurm; its place is dropped with the next move."""
    told, why = situation.seen.told_hosts, "its VM is under another switch than Slurm knows"
    steps = [
        Step(Action.PLACE, name, Topic.TOPOLOGY, why)
        for name, machine in situation.machines.items()
        if machine.host
        and machine.host != (before := told.get(name, ""))
        and _switch(machine.host) != _switch(before)
        and machine.ours
        and situation.place(name).defined
    ]
    last = situation.memory.topology.get("tried")
    if last and situation.now < (until := last + situation.settings.topology_interval):
        steps = [step.wait(Wait.GRACE, "changes are being gathered", until) for step in steps]
    return Decision(situation.memory, steps)


def _switch(host: str) -> list[str]:
    return host.strip("/").split("/")[:2]
