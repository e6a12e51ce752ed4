"""Whatever step a feature asks for, none that does harm gets through the gate."""

from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slurmsync.gate import guards
from slurmsync.gate.brake import Brake
from slurmsync.gate.state import BrakeState
from slurmsync.model.action import Action, Risk, Topic
from slurmsync.model.claims import Claims
from slurmsync.model.cluster import Cluster, Nodeset
from slurmsync.model.fleet import Fleet
from slurmsync.model.hold import NEVER, Hold, Holds
from slurmsync.model.machine import EVERYWHERE
from slurmsync.model.observation import Observation, Snapshot
from slurmsync.model.settings import Settings
from slurmsync.model.step import Step
from tests.support.observed import node, vm

NAME, NOW = "c-n-0", 10_000_000
HOLD = Hold(NAME, "admin", "looking", 0, NEVER)
NO_HOLDS = Holds()
PERSONS = "ticket 7"
REMOVE_THE_VM = {"delete", "stop", "power_down", "power_down_force"}
RESET = {"reboot", "reset", "perform_maintenance"}
INTERRUPT = {*RESET, "report_host", "remove"}
REOPEN = {"resume", "undrain", "power_up"}


def fleet_of(state, reason, status, holds=NO_HOLDS, unread=False):
    machines = {NAME: vm(NAME, status)} if status else {}
    unreachable = frozenset([EVERYWHERE] if unread else [])
    snapshot = Snapshot({NAME: node(NAME, state, reason)}, machines, unreachable=unreachable)
    cluster = Cluster("c", {"n": Nodeset("n", dynamic=1)})
    return Fleet(Observation(cluster, Settings(), NOW, 0, holds, snapshot=snapshot), Claims())


def harm_of(step, state, reason, status, holds, unread):
    """By docs/contributing/rules.md alone, with the exceptions that it lists."""
    action, words = step.action.value, set(state.split("+"))
    booting = "POWERING_UP" in words
    off = bool(words & {"POWERED_DOWN", "POWERING_DOWN"}) and not booting
    busy, runs = (
        bool(words & {"ALLOCATED", "MIXED", "COMPLETING"}),
        status in ("RUNNING", "PENDING_STOP"),
    )
    if holds.pause or holds.holds:
        keeps_the_hold = step.topic is Topic.HOLD and action in (
            "drain",
            "protect",
            "spare",
            "write",
        )
        withdraws_checks = step.topic is Topic.CHECKS and action in ("cancel", "reserve")
        goes_despite_a_hold = keeps_the_hold or withdraws_checks or action == "place"
        goes_despite_a_pause = keeps_the_hold and action != "write"
        if not (goes_despite_a_pause if holds.pause else goes_despite_a_hold):
            return "a hold or the pause"
    is_orphan = step.topic is Topic.ORPHAN and action in ("delete", "stop") and off and runs
    if not is_orphan and (harm := harm_to_people(step, words, reason, status, off or booting)):
        return harm
    requeues_a_boot = booting and action == "power_down_force"
    if busy and runs and not requeues_a_boot and action in REMOVE_THE_VM | INTERRUPT | {"down"}:
        return "a job"
    if busy and booting and action == "drain" and "DOWN" not in words:
        return "the job that it boots for"
    return (
        "a VM that may be there"
        if unread and not status and action in REMOVE_THE_VM | {"down"}
        else ""
    )


def harm_to_people(step, words, reason, status, is_off_or_booting):
    action = step.action.value
    drained = "FAIL" in words or ("DRAIN" in words and reason == PERSONS)
    set_down = "DOWN" in words and reason == PERSONS
    if drained and action in REMOVE_THE_VM | INTERRUPT | REOPEN:
        return "a person's drain"
    if (
        set_down
        and status
        and not is_off_or_booting
        and action in REMOVE_THE_VM | INTERRUPT | {"resume"}
    ):
        return "a person's DOWN"
    if (drained or set_down) and reason and action in ("down", "drain") and step.reason != reason:
        return "a person's reason"
    if "MAINTENANCE" in words and status == "RUNNING" and action in RESET | {"power_down"}:
        return "a person's maintenance"
    if "REBOOT_REQUESTED" in words and action in (REMOVE_THE_VM | INTERRUPT | REOPEN) - {"undrain"}:
        return "a reboot"
    return ""


def gets_through(step, *facts):
    return not guards.guard([step], fleet_of(*facts))[0].waiting


FLAGS = [
    "DRAIN",
    "FAIL",
    "COMPLETING",
    "NOT_RESPONDING",
    "REBOOT_REQUESTED",
    "POWER_DOWN",
    "MAINTENANCE",
]
POWER = [[], ["POWERING_UP"], ["POWERING_DOWN"], ["POWERED_DOWN"]]
REASONS = ["", PERSONS, "Epilog error", "slurmsync: held by admin: looking"]
STATUSES = [None, "RUNNING", "PENDING_STOP", "STAGING", "STOPPING", "TERMINATED"]
states = st.builds(
    lambda base, power, flags: "+".join([base, *power, *flags]),
    st.sampled_from(["IDLE", "ALLOCATED", "MIXED", "DOWN"]),
    st.sampled_from(POWER),
    st.lists(st.sampled_from(FLAGS), unique=True, max_size=3),
)
steps = st.builds(
    Step,
    st.sampled_from(Action),
    st.just(NAME),
    st.sampled_from(Topic),
    st.just("any"),
    node=st.none(),
    machine=st.none(),
    reason=st.sampled_from(REASONS),
    risk=st.sampled_from([None, *Risk]),
    judged=st.booleans(),
    order=st.none(),
    waiting=st.none(),
    detail=st.just(""),
    until=st.none(),
)
holds = st.sampled_from([Holds(), Holds(), Holds(), Holds((HOLD,)), Holds(pause=HOLD)])


@pytest.mark.slow
@settings(max_examples=1500, derandomize=True, deadline=None)
@given(steps, states, st.sampled_from(REASONS), st.sampled_from(STATUSES), holds, st.booleans())
def test_no_harmful_step_gets_through(step, state, reason, status, holds, unread):
    facts = state, reason, status, holds, unread
    assert not (gets_through(step, *facts) and harm_of(step, *facts))


def harms_that_get_through():
    """Every action, on every node with up to one flag."""
    harms = set()
    mixes = product(["IDLE", "ALLOCATED", "DOWN"], POWER, [[], *([flag] for flag in FLAGS)])
    for (base, power, flag), status, unread in product(
        mixes, STATUSES[:2] + STATUSES[-1:], [False, True]
    ):
        facts = "+".join([base, *power, *flag]), PERSONS, status, Holds(), unread
        asked = [Step(action, NAME, Topic.LEAK, "any") for action in Action]
        passed = (step for step in guards.guard(asked, fleet_of(*facts)) if not step.waiting)
        harms.update(harm_of(step, *facts) for step in passed)
    return harms - {""}


def test_with_every_guard_none_does():
    assert harms_that_get_through() == set()


@pytest.mark.parametrize("guard", guards.GUARDS, ids=lambda guard: guard.__name__)
def test_without_any_one_guard_some_do(monkeypatch, guard):
    monkeypatch.setattr(guards, "GUARDS", [each for each in guards.GUARDS if each is not guard])
    assert harms_that_get_through()


def test_a_step_on_an_idle_node_that_is_nobodys_gets_through():
    asked = [Step(action, NAME, Topic.LEAK, "any") for action in Action]
    assert guards.guard(asked, fleet_of("IDLE", "", "RUNNING")) == asked


def test_the_brake_holds_the_steps_of_any_duty_until_their_own_wait_is_over():
    def waits(state, now):
        fleet = fleet_of("IDLE", "", "RUNNING")
        fleet = Fleet(fleet.seen._replace(now=now, settings=strict), Claims())
        (state,) = Brake(state, fleet).apply([]).states  # The duty for nodes wants nothing.
        decision = Brake(state, fleet, "another").apply([step])
        return bool(decision.steps[0].waiting), decision.states[0]

    strict = Settings(brake_minimum=0, brake_percent=0)
    step = Step(Action.DELETE, NAME, Topic.LEAK, "any", risk=Risk.DELETE)
    at_first, state = waits(BrakeState(), NOW)
    assert (at_first, waits(state, NOW + 599)[0], waits(state, NOW + 600)[0]) == (True, True, False)


def test_the_brake_holds_only_the_risky_one_of_a_nodes_steps():
    strict = Settings(brake_minimum=0, brake_percent=0)
    fleet = Fleet(fleet_of("IDLE", "", "RUNNING").seen._replace(settings=strict), Claims())
    drain = Step(Action.DRAIN, NAME, Topic.ORPHAN, "any")
    delete = drain._replace(action=Action.DELETE, risk=Risk.DELETE)
    first, second = Brake(BrakeState(), fleet).apply([drain, delete]).steps
    assert (first, second.action, bool(second.waiting)) == (drain, Action.DELETE, True)
