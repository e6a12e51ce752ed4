"""Each rule as a table, through the one decision: what is seen, and what comes of it."""

from copy import deepcopy

import pytest

from slurmsync.engine.decide import decide
from slurmsync.engine.features import NODES
from slurmsync.features.capacity.state import Rest
from slurmsync.features.reconfigure.state import OldVm
from slurmsync.features.replace.state import Replacement, Stage
from slurmsync.gate.state import Clocks
from slurmsync.model.action import Action, Topic
from slurmsync.model.boot import BootFailure
from slurmsync.model.breaker import Breaker, Trial
from slurmsync.model.cluster import Cluster, Kind, Nodeset
from slurmsync.model.hold import Hold, Holds
from slurmsync.model.machine import Event, StopCause
from slurmsync.model.observation import Observation, Snapshot
from slurmsync.model.request import Operation
from slurmsync.model.settings import Cure, DrainRule, NodeSettings, Settings
from slurmsync.model.timers import FirstSeen
from tests.support.observed import knowledge, node, vm

NOW = 10_000_000
NODESETS = [
    Nodeset("n", dynamic=1),
    Nodeset("flex", dynamic=1, flex=True, in_group=True),
    Nodeset("later", dynamic=1, future_reservation="spring"),
    Nodeset("guest", Kind.DYN),
]
HELD = {"holds": Holds((Hold("c-n-0", "admin", "looking", 0, NOW + 1),))}
RESTS = {"rests": {"n": Rest(NOW, 1, BootFailure.STOCKOUT)}}
REPAIR = Operation(Action.REPORT_HOST, "op", "r1-a", "1", NOW - 9, Topic.REPAIR)


def decision_on(nodeset, state, status, reason="", started=1, **more):
    """`more` has settings, tables of memory and parts of the observation."""

    def take(shape):
        return {key: more.pop(key) for key in list(more) if key in shape._fields}

    name = f"c-{nodeset}-0"
    nodes = {name: node(name, state, reason, slurmd_started=2)}
    snapshot = Snapshot(nodes, {name: vm(name, status, started)} if status else {})
    cluster = Cluster("c", {nodeset: next(n for n in NODESETS if n.name == nodeset)}, split=True)
    settings = Settings(**take(Settings), nodes=NodeSettings(**take(NodeSettings)))
    seen = Observation(cluster, settings, NOW, 0, duties=(NODES,), snapshot=snapshot)
    seen = seen._replace(**take(Observation))
    usual = {"unsuspendable": frozenset(), "clocks": {"last": Clocks(NOW, looked=NOW)}}
    known = knowledge(seen, **usual | more)
    given = deepcopy(known)
    decision, _ = decide(known)
    assert known == given
    return decision


def watched(trouble, seconds, more=""):
    return {"troubles": {"c-n-0": FirstSeen(f"{trouble} 1 1{more}", NOW - seconds)}}


def shared(trial):
    return {"shared_faults": {"n: Epilog error": Breaker("c-n-9", trial)}}


def repairing(**changes):
    return {"repairs": {"c-n-0": REPAIR._replace(**changes)}}


CLEANS, REMOVES = {"clean_up": True}, {"remove_dead_dyn_nodes": True}
FAULTY, HUNG = (
    ("n", "IDLE+DRAIN", "RUNNING", "Epilog error"),
    ("n", "DOWN+NOT_RESPONDING", "RUNNING"),
)
LOST_IN_REPAIR = "n", "IDLE+DRAIN", "TERMINATED", "XID"
A_STOP = Event("c-n-0", "1", StopCause.PERSON, NOW)
REJECTED = "n", "IDLE+DRAIN+INVALID_REG", "RUNNING", "Low RealMemory"
SILENT, OFF = "IDLE+NOT_RESPONDING", "IDLE+POWERED_DOWN"


# A nodeset, its node's state, the VM and the reason; anything else; the step or notice expected.
def turn(leg=Stage.DRAINING):
    return {"replacements": {"c-n-0": Replacement("1", NOW, "asked", marked="1", leg=leg)}}


def old_vm(persons_reason=""):
    return {"old_vms": {"c-n-0": OldVm("1", NOW - 1, persons_reason)}}


def rule(action):
    return {"drain_rules": (DrainRule("NHC: *", action),)}


TABLES = {
    "dyn": [
        (("guest", "IDLE+DYNAMIC_NORM", "RUNNING"), REMOVES, ""),
        (("guest", "IDLE+DYNAMIC_NORM", None), REMOVES, "dyn:"),
        (("guest", "DOWN+DYNAMIC_NORM", None), {}, "dyn:"),
        (("guest", "DOWN+DYNAMIC_NORM", None), REMOVES, "remove ABSENCE dyn:"),
        (("guest", "MIXED+DYNAMIC_NORM+NOT_RESPONDING", None), REMOVES, "down ABSENCE dyn:"),
        (("guest", "DOWN+DRAIN+DYNAMIC_NORM", None, "mine"), REMOVES, "dyn:"),
    ],
    "repair": [
        (("n", "IDLE+DRAIN", "RUNNING", "XID [79]"), {}, "report_host REPAIR"),
        (("n", "IDLE+DRAIN", "RUNNING", "XID 79"), {}, ""),
        (("n", "IDLE+DRAIN", "RUNNING", "XID"), {"host_repair": False}, ""),
        (("n", "MIXED+DRAIN", "RUNNING", "XID"), {}, ""),
        (("n", "IDLE+DRAIN", "TERMINATED", "XID"), repairing(), ""),
        (("n", "IDLE+DRAIN", "RUNNING", "XID"), repairing(finished=True), "resume"),
        (LOST_IN_REPAIR, repairing(finished=True) | {"stops": {"c-n-0": ()}}, "power_down"),
        (LOST_IN_REPAIR, repairing(finished=True) | {"stops": {"c-n-0": (A_STOP,)}}, ""),
        (LOST_IN_REPAIR, repairing(finished=True), ""),
        (("n", "IDLE+DRAIN", "RUNNING", "XID"), repairing(finished=True, error="NO"), "drain"),
    ],
    "flex": [
        (("flex", "IDLE+POWERING_UP", None), {}, ""),
        (("flex", "IDLE+POWERING_UP", "PENDING"), {}, ""),
        (("flex", "IDLE+POWERING_UP", "RUNNING", "", NOW - 599), {}, ""),
        (("flex", "IDLE+POWERING_UP", "RUNNING", "", NOW - 600), {}, "power_down_force DELETE"),
        (("flex", "IDLE+POWERING_UP", "RUNNING", "", NOW - 600), {"skew": 60}, ""),
        (("n", "IDLE+POWERING_UP", "RUNNING"), {}, ""),
    ],
    "leaks": [
        (("n", "IDLE+POWERING_UP", "RUNNING"), watched("BOOTING", 900, " RUNNING"), "stuck"),
    ],
    "remedies": [
        (("n", SILENT, "RUNNING"), watched("SILENT", 899), ""),
        (("n", SILENT, "RUNNING"), watched("SILENT", 900), "out:"),
        (HUNG, watched("DEAD", 299), "out:"),
        (HUNG, watched("DEAD", 300), "reset RESET out:"),
        (HUNG, watched("DEAD", 1800) | CLEANS | {"recovery": "leave"}, "out:"),
        (("n", "DOWN+NOT_RESPONDING", "RUNNING", "mine"), watched("PERSON", 1800), "set"),
        (("n", "DOWN", "RUNNING", "Not responding"), {"reservations": {}}, "resume reserve out:"),
        (FAULTY, {}, "out:"),
        (FAULTY, {"has_reboot_program": True}, "reboot RESET out:"),
        (FAULTY, {"has_reboot_program": False}, "reset RESET out:"),
        (FAULTY, {"has_reboot_program": False} | shared(Trial.FAILED), "shared"),
        (FAULTY, {"has_reboot_program": False} | shared(Trial.WAITING), "reset RESET shared"),
    ],
    "exclusive": [
        (("n", "ALLOCATED+POWER_DOWN", "RUNNING"), {}, ""),
        (("n", "ALLOCATED+POWER_DOWN", "RUNNING"), HELD, "drain"),
        (("n", "ALLOCATED+DRAIN+POWER_DOWN", "RUNNING", "XID"), {}, "its"),
    ],
    "left_out": [
        (("n", "MIXED+DRAIN", "RUNNING", "slurmsync: check a failed; see b"), {}, "drained,"),
        (("n", "MIXED+DRAIN", "RUNNING", "slurmsync: its VM was lost"), {}, "drained"),
        (("n", "MIXED+DRAIN", "RUNNING", "mine"), {}, ""),
    ],
    "drains": [
        (("n", "ALLOCATED", "RUNNING"), HELD, "drain"),
        (("n", OFF, "RUNNING"), HELD, "drain"),
        (("n", "MIXED+DRAIN", "RUNNING", "mine"), HELD, ""),
        (("n", "MIXED+DRAIN", "RUNNING", "slurmsync: held by admin: looking"), HELD, ""),
        (("n", "MIXED+DRAIN", "RUNNING", "slurmsync: held by admin: looking"), {}, "undrain"),
        (("n", "ALLOCATED+POWERING_UP", "RUNNING"), HELD, ""),
        (("n", OFF, "TERMINATED"), {}, "drain"),
        (("n", OFF + "+DRAIN", None, "slurmsync: name clash with a VM"), {}, "undrain"),
        (("n", OFF, None), RESTS, "drain nodeset"),
        (("n", "IDLE", "RUNNING"), RESTS, "nodeset"),
        (("later", OFF, None), {"windows": {"later": (NOW + 1, NOW + 9)}}, "drain"),
        (("later", OFF, None), {"windows": {"later": (NOW, NOW + 9)}}, ""),
        (("later", OFF, None), {}, ""),
    ],
    "old_size": [
        (REJECTED, {}, "out:"),
        (REJECTED, old_vm("ticket 7"), "Slurm"),
        (("n", "IDLE+DRAIN", "RUNNING", "Low RealMemory"), old_vm(), "undrain"),
        (("n", "IDLE+DRAIN", "RUNNING", "Low RealMemory"), old_vm() | HELD, ""),
    ],
    "replace": [
        (("n", "IDLE", "RUNNING"), turn(), "drain"),
        (("n", "IDLE", "RUNNING"), turn(leg=Stage.WAITING) | HELD, "drain"),
        (("n", "MIXED+DRAIN", "RUNNING", "slurmsync: replacing"), turn(), ""),
        (("n", "IDLE+DRAIN", "RUNNING", "slurmsync: replacing"), turn(), "power_down DELETE"),
        (("n", "IDLE+DRAIN", "RUNNING", "mine"), turn(), ""),
        (("n", "IDLE+DRAIN", "RUNNING", "NHC: x"), rule(Cure.REPLACE), "power_down DELETE out:"),
        (("n", "MIXED+DRAIN", "RUNNING", "NHC: x"), rule(Cure.REPLACE), "out:"),
        (("n", "IDLE+FAIL", "RUNNING", "NHC: x"), rule(Cure.REPLACE), ""),
        (
            ("n", "IDLE+DRAIN", "RUNNING", "NHC: x"),
            rule(Cure.REBOOT) | {"has_reboot_program": True},
            "reboot RESET out:",
        ),
        (("n", "IDLE+DRAIN", "RUNNING", "NHC: x"), rule(Cure.REPAIR), "report_host REPAIR out:"),
        (("n", "IDLE+DRAIN", "RUNNING", "NHC: x"), rule(Cure.REPORT), "drained"),
    ],
    "exclusions": [
        (("n", "DOWN", None), {"unsuspendable": frozenset({"DRAIN"})}, "power_down"),
        (("n", "DOWN", None), {"unsuspendable": frozenset({"DOWN"})}, ""),
        (("n", "DOWN", None), {"unsuspendable": None}, ""),
    ],
}


@pytest.mark.parametrize(
    ("seen", "more", "expected"),
    [pytest.param(*row, id=rule) for rule in TABLES for row in TABLES[rule]],
)
def test_row(seen, more, expected):
    decision = decision_on(*seen, **more)
    ready = [step for step in decision.steps if not step.waiting]
    words = [word for s in ready for word in (s.action.value, s.risk and s.risk.name) if word]
    causes = [(finding.cause or finding.text).split()[0] for finding in decision.findings]
    assert words + causes == expected.split()


GONE_DYN = "guest", "DOWN+DYNAMIC_NORM", None
STOPPED = {"stops": {"c-n-0": (Event("c-n-0", "1", StopCause.HOST, NOW),)}, "recovery": "recreate"}


@pytest.mark.parametrize(
    ("harmless", "harmful", "more", "action"),
    [
        (
            ("n", "IDLE+DRAIN+NOT_RESPONDING", "RUNNING", "Epilog error"),
            ("n", "MIXED+DRAIN+NOT_RESPONDING", "RUNNING", "Epilog error"),
            {"has_reboot_program": True},
            "reset",
        ),
        (("n", "DOWN", "TERMINATED"), ("n", "DOWN+DRAIN", "TERMINATED", "mine"), STOPPED, "delete"),
        (
            ("flex", "IDLE+POWERING_UP", "RUNNING"),
            ("flex", "IDLE+DRAIN+POWERING_UP", "RUNNING", "mine"),
            {},
            "power_down_force",
        ),
        (GONE_DYN, ("guest", "DOWN+DRAIN+DYNAMIC_NORM", None, "mine"), REMOVES, "remove"),
    ],
)
def test_a_rule_that_checks_nothing_itself_meets_the_guards(harmless, harmful, more, action):
    def actions(seen):
        return [step.action.value for step in decision_on(*seen, **more).steps if not step.waiting]

    assert (action in actions(harmless), action in actions(harmful)) == (True, False)
