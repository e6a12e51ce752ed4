"""Nodes and VMs for the pure functions, written as Slurm and Google would show them."""

from slurmsync.engine.features import READINGS, STATES
from slurmsync.engine.knowledge import Knowledge
from slurmsync.gcp.instances import MARKS, PHASES
from slurmsync.model.machine import Machine, Phase
from slurmsync.model.node import Node
from slurmsync.model.reason import parse_reason
from slurmsync.state.parts import Parts, shapes_of


def node(name, state, reason="", **more):
    base, *flags = state.split("+")
    cloud = () if "DYNAMIC_NORM" in flags else ("CLOUD",)
    return Node(name, base, frozenset({*cloud, *flags}), parse_reason(reason), **more)


def vm(name, status, started=1, **more):
    phase, mark = PHASES.get(status, Phase.UNKNOWN), MARKS.get(status)
    return Machine(name, "1", "r1-a", status, phase, mark, started=started, **more)


def knowledge(seen, **fields):
    """Each field goes to the reading that has it, or else to the state."""
    read = shapes_of(READINGS)
    assert fields.keys() <= {*read, *shapes_of(STATES)}
    readings = {name: value for name, value in fields.items() if name in read}
    memory = {name: value for name, value in fields.items() if name not in read}
    return Knowledge(seen, Parts(memory), Parts(readings))
