"""Which nodes have moved to another physical host since Slurm was last told."""

from collections.abc import Mapping

from slurmsync.core.holds import ALL
from slurmsync.core.situation import Situation
from slurmsync.core.steps import Action, Step


def physical_hosts(told: Mapping[str, str], situation: Situation) -> dict[str, str]:
    hosts = {name: host for name, host in told.items() if host and not situation.has_seen(name)}
    for name, machine in situation.snapshot.machines.items():
        if machine.host and machine.ours and situation.cluster.locate(name).defined:
            hosts[name] = machine.host
    return hosts


def plan_moves(told: Mapping[str, str], situation: Situation) -> list[Step]:
    """A VM that is gone is no reason to disturb Slurm; its place is dropped with the next move."""
    steps = [
        Step(Action.PLACE, name, "topology", "its VM is under another switch than Slurm knows")
        for name, machine in situation.snapshot.machines.items()
        if machine.host
        and machine.host != (before := told.get(name, ""))
        and _switch(machine.host) != _switch(before)
        and machine.ours
        and situation.cluster.locate(name).defined
    ]
    last = situation.memory.topology.get("tried")
    if last and situation.now < (until := last + situation.settings.topology_interval):
        return [step.wait("changes are being gathered", until) for step in steps]
    if ALL in situation.holds:
        return [step.wait("all nodes are held") for step in steps]
    return steps


def _switch(host: str) -> list[str]:
    return host.strip("/").split("/")[:2]
