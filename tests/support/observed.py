"""Nodes and VMs for the pure functions, written as Slurm and Google would show them."""

from slurmsync.gcp.instances import MARKS, PHASES
from slurmsync.model.machine import Machine, Phase
from slurmsync.model.node import Node
from slurmsync.model.reason import parse_reason


def node(name, state, reason="", **more):
    base, *flags = state.split("+")
    cloud = () if "DYNAMIC_NORM" in flags else ("CLOUD",)
    return Node(name, base, frozenset({*cloud, *flags}), parse_reason(reason), **more)


def vm(name, status, started=1, **more):
    phase, mark = PHASES.get(status, Phase.UNKNOWN), MARKS.get(status)
    return Machine(name, "1", "r1-a", status, phase, mark, started=started, **more)
