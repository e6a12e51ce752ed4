"""Holds the emulator's Slurm model to the real controller's transitions."""

import subprocess
from itertools import product

import pytest

from slurmsync.emulator.slurm import Controller, Node
from slurmsync.emulator.slurm_commands import Commands
from slurmsync.emulator.world import SimulatedClock
from tests.support.isolation import wait_for

RECIPES = [
    "",
    "power_up",
    "power_down",
    "down",
    "drain",
    "fail",
    "power_up down",
    "power_down drain",
    "boot",
    "boot down",
    "boot drain",
    "boot drain down",
    "boot job",
]
ACTIONS = ["down", "drain", "undrain", "resume", "power_up", "power_down", "power_down_force"]


@pytest.mark.on_slurm
def test_every_update_that_slurmsync_sends_has_the_same_result(slurm):
    cases = {f"n{index}": pair for index, pair in enumerate(product(RECIPES, ACTIONS))}
    slurm.start(",".join(cases), ReturnToService=0)
    model = Controller(SimulatedClock())
    model.nodes = {name: Node(name) for name in cases}
    commands = Commands(model)

    def update(name, state):
        argv = ["scontrol", "update", f"nodename={name}", f"state={state}"]
        argv += ["reason=why"] if state in ("down", "drain", "fail") else []
        real = subprocess.run(argv, env=slurm.env, capture_output=True, check=False)
        assert commands.run(argv).status == real.returncode, cases[name]

    def differences():
        real, ignored = slurm.states(), {"CLOUD", "NOT_RESPONDING"}
        ours = {name: {node.base, *node.flags} - ignored for name, node in model.nodes.items()}
        return {cases[name]: (real[name], ours[name]) for name in cases if real[name] != ours[name]}

    def settle():
        model.tick()
        try:
            wait_for(lambda: not differences(), "the model's states", 10)
        except AssertionError:
            assert not differences()

    booted = [name for name, (recipe, _) in cases.items() if "boot" in recipe]
    slurm.boot(",".join(booted))
    for name in booted:
        model.register(name)
    for turn in range(3):
        for name, (recipe, _) in cases.items():
            for word in recipe.split()[turn : turn + 1]:
                if word == "job":
                    slurm.submit(name)
                    model.submit([name])
                elif word != "boot":
                    update(name, word)
        settle()
    for name, (_, action) in cases.items():
        update(name, action)
    settle()
    expected = {str(job.id): job.state for job in model.jobs.values()}
    assert set(expected.values()) == {"RUNNING", "PENDING"}
    wait_for(lambda: slurm.jobs() == expected, "the same jobs to be requeued")
