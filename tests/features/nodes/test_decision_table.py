"""The pure decisions: row by row, and then for every combination."""

from itertools import chain, combinations, product

import pytest

from slurmsync.engine.nodes.rulebook import Rulebook
from slurmsync.features.nodes.state import NodesState, StopsReading
from slurmsync.features.nodes.stops import learn_losses
from slurmsync.gate.guards import guard
from slurmsync.gcp.instances import PHASES
from slurmsync.model.action import MACHINE_ACTIONS, Action
from slurmsync.model.cluster import Cluster, Kind, Nodeset
from slurmsync.model.grouping import group
from slurmsync.model.node import NodeStatus
from slurmsync.model.observation import Observation, Snapshot
from slurmsync.model.settings import Settings
from tests.support.observed import knowledge, node, vm

CLUSTER = Cluster(
    "c",
    {
        "n": Nodeset("n", static=1, dynamic=1, region="r1"),
        "kube-a": Nodeset("kube-a", Kind.GKE, static=1),
        "guest": Nodeset("guest", Kind.DYN),
    },
)
UNCHANGED = NodeStatus.unchanged
STATIC, DYNAMIC, BEYOND = "c-n-0", "c-n-1", "c-n-2"


def decide(name, state, status, reason="", spot=False):
    ((_, verdict, steps),) = decide_each({name: (state, spot)}, status, reason, CLUSTER)
    return verdict, steps


def decide_each(rows, status, reason, cluster):
    nodes = {name: node(name, state, reason) for name, (state, _) in rows.items() if state}
    machines = {n: vm(n, status, spot=spot) for n, (_, spot) in rows.items() if status is not None}
    stops = dict.fromkeys(rows, ())
    seen = Observation(cluster, Settings(), 9999, snapshot=Snapshot(nodes, machines))
    book = Rulebook(knowledge(seen, unsuspendable=frozenset()))
    losses = learn_losses(book.stops, StopsReading(stops), in_flight=())
    book = Rulebook(book.known.remembering(NodesState(losses)), book.fleet)
    verdicts = book.judge_all()
    ready = (step for step in guard(book.steps_for(verdicts), book.fleet) if not step.waiting)
    steps = group(ready, lambda step: step.name)
    for name, (state, _) in rows.items():
        verdict = verdicts.get(name) or book.table.classify(name)
        # A name that is nobody's candidate must be one with nothing to do.
        assert name in verdicts or (verdict.status, verdict.action) == (UNCHANGED, None)
        yield state, verdict, steps.get(name, [])


@pytest.mark.parametrize(
    ("name", "state", "machine", "status", "actions"),
    [
        (DYNAMIC, "IDLE+POWERED_DOWN", "RUNNING", "orphan", "delete"),
        (BEYOND, None, "RUNNING", "orphan", "delete"),
        ("c-removed-0", None, "RUNNING", "orphan", "delete"),
        (DYNAMIC, None, "RUNNING", "unchanged", ""),
        (DYNAMIC, "ALLOCATED+POWERED_DOWN", "RUNNING", "unchanged", ""),
        (DYNAMIC, "IDLE+POWER_UP+POWERED_DOWN+POWERING_UP", "RUNNING", "unchanged", ""),
        (DYNAMIC, "IDLE+POWERING_DOWN", "RUNNING", "unchanged", ""),
        (DYNAMIC, "ALLOCATED", "spot TERMINATED", "preempted", "down start"),
        (DYNAMIC, "ALLOCATED+POWER_DOWN", "spot TERMINATED", "preempted", "down"),
        (DYNAMIC, "DOWN", "spot STOPPED", "preempted", "start"),
        (DYNAMIC, "IDLE+POWERING_DOWN", "spot TERMINATED", "unchanged", ""),
        (DYNAMIC, "IDLE+POWERED_DOWN", "spot TERMINATED", "unchanged", "drain"),
        (DYNAMIC, "MIXED", "TERMINATED", "terminated", "down"),
        (DYNAMIC, "DOWN", "TERMINATED", "terminated", ""),
        (DYNAMIC, "ALLOCATED", "STOPPED", "terminated", "down"),
        (DYNAMIC, "ALLOCATED", "SUSPENDED", "terminated", "down"),
        (DYNAMIC, "ALLOCATED", "spot SUSPENDED", "terminated", "down"),
        (DYNAMIC, "ALLOCATED", "SUSPENDING", "terminated", "down"),
        (DYNAMIC, "ALLOCATED", "spot STOPPING", "preempted", "down"),
        (DYNAMIC, "ALLOCATED", "PENDING_STOP", "unchanged", "drain"),
        (DYNAMIC, "ALLOCATED", "REPAIRING", "terminated", ""),
        (DYNAMIC, "ALLOCATED+POWERING_UP", "STOPPING", "unchanged", ""),
        (DYNAMIC, "IDLE", None, "unbacked", "down"),
        (DYNAMIC, "ALLOCATED+POWER_DOWN", None, "unbacked", "down"),
        (DYNAMIC, "IDLE+COMPLETING+POWERING_DOWN", None, "unbacked", "down"),
        (DYNAMIC, "ALLOCATED+POWERING_UP", None, "unchanged", ""),
        (DYNAMIC, "DOWN+NOT_RESPONDING", None, "power_down", "power_down"),
        (DYNAMIC, "DOWN+POWER_DOWN", None, "unchanged", ""),
        (DYNAMIC, "IDLE+POWERING_DOWN", None, "restore", "resume"),
        (DYNAMIC, "DOWN+POWERED_DOWN", None, "restore", "resume"),
        (STATIC, "IDLE+POWERED_DOWN", None, "resume", "power_up"),
        (STATIC, "IDLE+POWER_UP+POWERED_DOWN", None, "unchanged", ""),
        (DYNAMIC, "IDLE+POWERED_DOWN", None, "unchanged", ""),
        (BEYOND, None, "TERMINATED", "unknown", ""),
        (DYNAMIC, "IDLE", "HIBERNATING", "unknown", ""),
        (DYNAMIC, "ERROR", None, "unknown", ""),
        ("c-kube-a-0", "IDLE", None, "unchanged", ""),
        ("c-guest-x7-k2", None, "RUNNING", "unchanged", ""),
        ("aws-n-0", "IDLE", None, "unchanged", ""),
    ],
)
def test_row(name, state, machine, status, actions):
    spot = "spot" in (machine or "")
    verdict, steps = decide(name, state, machine and machine.split()[-1], spot=spot)
    assert verdict.status is NodeStatus[status]
    assert [step.action.value for step in steps] == actions.split()


def subsets(items):
    return chain.from_iterable(combinations(items, size) for size in range(len(items) + 1))


BASES = ["IDLE", "ALLOCATED", "MIXED", "DOWN", "UNKNOWN", "ERROR", "FUTURE"]
POWER = ["POWER_UP", "POWERING_UP", "POWER_DOWN", "POWERING_DOWN", "POWERED_DOWN"]
RULED = ["DRAIN", "FAIL", "COMPLETING", "INVALID_REG", "REBOOT_REQUESTED", "REBOOT_ISSUED"]
BYSTANDERS = ("NOT_RESPONDING", "MAINTENANCE", "RESERVED", "PLANNED", "BLOCKED", "NEW")
CLEARS_DRAIN = set(Action) - {Action.DOWN, *MACHINE_ACTIONS}


@pytest.mark.parametrize("status", [None, "", "NEW_STATUS", *PHASES])
@pytest.mark.slow
def test_no_combination_raises_or_harms(status):
    mixes = product([(True, ()), (False, BYSTANDERS)], BASES, subsets(POWER + RULED))
    rows = {
        f"c-n-{index}": ("+".join([base, *flags, *more]), spot)
        for index, ((spot, more), base, flags) in enumerate(mixes)
    }
    half = len(rows) // 2  # The static ones are Spot.
    cluster = Cluster("c", {"n": Nodeset("n", static=half, dynamic=half, region="r1")})
    for state, verdict, steps in decide_each(rows, status, "a person's words", cluster):
        base, *flags = state.split("+")
        actions = {step.action for step in steps}
        assert verdict.why, state
        if status == "RUNNING" and ("POWERED_DOWN" not in flags or base in ("ALLOCATED", "MIXED")):
            assert not actions, state
        if status in ("PENDING", "PROVISIONING", "STAGING", "", "NEW_STATUS"):
            assert not actions, state
        if {"DRAIN", "FAIL", "REBOOT_REQUESTED", "REBOOT_ISSUED"} & set(flags):
            assert not actions & CLEARS_DRAIN, state
            assert {step.reason for step in steps} <= {"", "a person's words"}, state
        if base == "DOWN":
            assert Action.DOWN not in actions, state
