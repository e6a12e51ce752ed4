"""Rule 16 over every mix: a node that takes no job has a deadline, and then a finding."""

import os
from itertools import combinations, cycle, product

import pytest

from slurmsync.engine.decide import decide
from slurmsync.engine.features import NODES
from slurmsync.engine.nodes.rulebook import Rulebook
from slurmsync.gcp.instances import PHASES
from slurmsync.model.cluster import Cluster, Nodeset
from slurmsync.model.observation import Observation, Snapshot
from slurmsync.model.reason import Why
from slurmsync.model.settings import NodeSettings, Settings
from tests.support.observed import knowledge, node, vm

BASES = ["IDLE", "ALLOCATED", "DOWN", "FUTURE"]
POWER = [(), ("POWERING_UP",), ("POWERING_DOWN",), ("POWERED_DOWN",)]
BARS = ["DRAIN", "FAIL", "COMPLETING", "INVALID_REG", "NOT_RESPONDING", "REBOOT_ISSUED"]
FLAGS = [*BARS, "REBOOT_REQUESTED", "POWER_UP", "POWER_DOWN"]
REASONS = [*(why.value for why in Why), "mine", "XID", "XID : Not responding", "Epilog error"]
STATUSES = [None, *{phase: status for status, phase in PHASES.items()}.values(), "PENDING", "NEW"]
NOW = 10_000_000


def mixes():
    """Every state with some reason, and those with up to one flag with every reason."""
    reasons, most = cycle(REASONS), 9 if os.environ.get("SLURMSYNC_TEST_ALL_MIXES") else 1
    for size in range(len(FLAGS) + 1):
        for base, power, flags in product(BASES, POWER, combinations(FLAGS, size)):
            for reason in REASONS if size <= most else [next(reasons)]:
                yield "+".join([base, *power, *flags]), reason


def can_take_a_job(state, status):
    words = set(state.split("+"))
    if words & {"DOWN", "FUTURE", "POWERING_UP", "POWERING_DOWN", *BARS}:
        return False
    if "POWERED_DOWN" in words:
        return status is None and not words & {"ALLOCATED", "POWER_UP", "POWER_DOWN"}
    return status == "RUNNING"


@pytest.mark.slow
@pytest.mark.parametrize("status", STATUSES)
def test_no_mix_falls_through_though_none_of_our_steps_has_any_effect(status):
    rows = {f"c-n-{index}": row for index, row in enumerate(mixes())}
    nodes = {name: node(name, *row, slurmd_started=2) for name, row in rows.items()}
    machines = {name: vm(name, status) for name in rows if status}
    each = Nodeset("n", static=len(rows) // 2, dynamic=len(rows) - len(rows) // 2)
    settings = Settings(nodes=NodeSettings(stuck_after=600))
    cluster, snapshot = Cluster("c", {"n": each}, split=True), Snapshot(nodes, machines)
    seen = Observation(cluster, settings, NOW, 0, duties=(NODES,), snapshot=snapshot)
    out = {name for name, (state, _) in rows.items() if not can_take_a_job(state, status)}

    _, known = decide(knowledge(seen, unsuspendable=frozenset()))
    health = Rulebook(known).health
    assert [rows[name] for name in out if health.outlook_of(name) is None] == []

    later, _ = decide(known._replace(seen=seen._replace(now=NOW + 600)))
    told = {name for finding in later.findings for name in finding.names}
    # Slurm itself ends the wait of a VM that is queued for capacity, and a rest is told by nodeset.
    told |= {name for name in out if status == "PENDING" and "POWERING_UP" in rows[name][0]}
    # So does the time limit of the jobs that a reboot, a power-down or a host's report waits for.
    for name in out if status == "RUNNING" else ():
        words, reason = set(rows[name][0].split("+")), rows[name][1]
        asked = words & {"REBOOT_REQUESTED", "REBOOT_ISSUED", "POWER_DOWN"} or "XID" in reason
        busy = "ALLOCATED" in words and not words & {
            "NOT_RESPONDING",
            "COMPLETING",
            *sum(POWER, ()),
        }
        told |= {name} if asked and busy and words & {"DRAIN", "FAIL"} else set()
    rests = any("has drained its powered-down nodes" in each.text for each in later.findings)
    told |= {n for n in out if rests and "DRAIN" in rows[n][0] and rows[n][1] == Why.RESTING.value}
    assert [rows[name] for name in sorted(out - told)][:9] == []
    assert len(out) > 7000
