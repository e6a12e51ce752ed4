import json
import subprocess
import sys

import pytest

from slurmsync.model.node import NodeStatus


def test_the_demo_stages_every_status_and_ends_with_its_jobs_running():
    argv = [sys.executable, "-m", "slurmsync", "demo", "--json"]
    story = json.loads(subprocess.run(argv, capture_output=True, check=True).stdout)
    assert all(story["passes"][0]["nodes"][status.value] for status in NodeStatus)
    assert story["passes"][-1]["steps"] == []
    jobs = {node["name"]: node["job"] for node in story["after"]["nodes"] if node["job"]}
    assert jobs == {"demo-cpu-0": 1, "demo-spot-0": 2, "demo-spot-1": 2}


def test_the_demo_is_short_and_fits_80_columns():
    argv = [sys.executable, "-m", "slurmsync", "demo"]
    lines = subprocess.run(argv, capture_output=True, text=True, check=True).stdout.splitlines()
    assert (max(map(len, lines)) <= 80, len(lines) < 130) == (True, True)


@pytest.mark.slow
def test_the_demo_shows_a_trial_that_ends_in_a_verdict():
    argv = [sys.executable, "-m", "slurmsync", "demo", "--trial"]
    shown = subprocess.run(argv, capture_output=True, text=True, check=True).stdout
    assert max(map(len, shown.splitlines())) <= 80
    for part in ("watched 100%", "Both agreed", "Only the original did", "ready to switch"):
        assert part in shown


def test_the_demo_heals_a_hung_node():
    argv = [sys.executable, "-m", "slurmsync", "demo", "--json"]
    story = json.loads(subprocess.run(argv, capture_output=True, check=True).stdout)
    steps = [step for each in story["passes"] for step in each["steps"]]
    assert [s["names"] for s in steps if (s["action"], s["outcome"]) == ("reset", "done")] == [
        ["demo-base-2"]
    ]
    states = [
        n["slurm"]
        for when in ("before", "after")
        for n in story[when]["nodes"]
        if n["name"] == "demo-base-2"
    ]
    assert states == ["DOWN+NOT_RESPONDING", "IDLE"]
