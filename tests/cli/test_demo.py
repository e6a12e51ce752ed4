import json
import os
import re
import subprocess
import sys

import pytest

import slurmsync
from slurmsync.model.node import NodeStatus


def demo(*words, **environ):
    argv = [sys.executable, "-m", "slurmsync", "demo", *words]
    env = os.environ | {"COLUMNS": "80"} | environ
    return subprocess.run(argv, capture_output=True, text=True, check=True, env=env).stdout


@pytest.fixture(scope="module")
def story():
    return json.loads(demo("--json"))


@pytest.fixture(scope="module")
def text():
    return demo()


def test_the_demo_stages_every_status_and_ends_with_its_job_running(story):
    assert all(story["passes"][0]["nodes"][status.value] for status in NodeStatus)
    assert story["passes"][-1]["steps"] == []
    jobs = {node["name"]: node["job"] for node in story["after"]["nodes"] if node["job"]}
    assert jobs == {"demo-spot-0": 2, "demo-spot-1": 2}


def test_the_statuses_shown_are_those_of_the_first_pass(story, text):
    statuses = [node["status"] for node in story["before"]["nodes"]]
    assert {status: statuses.count(status) for status in statuses} == story["passes"][0]["nodes"]
    assert re.search(r"(?m)^demo-spot-1 +ALLOCATED +TERMINATED +2 +preempted$", text)
    assert re.search(r"(?m)^demo-cpu-4 +IDLE\+POWERED_DOWN +RUNNING +- +orphan$", text)


def test_the_demo_is_short_and_fits_80_columns(text):
    lines = text.splitlines()
    assert (max(map(len, lines)) <= 80, len(lines) < 100) == (True, True)


def test_the_story_ends_with_the_report(text):
    assert "1 job interruption" in text.partition("`slurmsync report`")[2]


@pytest.mark.slow
@pytest.mark.parametrize("command", ["", "history", "explain demo-spot-1", "--after 1 status"])
def test_every_reader_sees_the_same(command):
    here = demo(*command.split(), TZ="America/Los_Angeles", PYTHONHASHSEED="1")
    assert here == demo(*command.split(), TZ="Asia/Kolkata", PYTHONHASHSEED="2")
    assert "09:" in here


@pytest.mark.slow
def test_a_command_runs_at_the_chosen_moment():
    def status_of_the_node(*moment):
        return json.loads(demo("explain", "demo-spot-1", "--json", *moment))["status"]

    assert (status_of_the_node("--after", "0"), status_of_the_node()) == ("preempted", "unchanged")
    (kept,) = json.loads(demo("--after=1", "--json", "jobs", "2"))["kept"]
    assert kept["names"] == ["demo-spot-0", "demo-spot-1"]


def test_a_dry_run_before_the_first_pass_only_plans():
    plan = json.loads(demo("--after", "0", "--dry-run", "--json"))
    assert {step["outcome"] for step in plan["steps"]} == {"planned", "waiting"}


@pytest.mark.slow
@pytest.mark.parametrize("passes", [0, 1, 12])
def test_the_story_can_stop_at_any_pass(passes):
    assert len(json.loads(demo("--json", f"--after={passes}"))["passes"]) == passes
    assert ("afterwards" in demo(f"--after={passes}")) == (passes > 0)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("watch", "can run only"),
        ("--force", "can run only"),
        ("staus", "invalid choice"),
        ("explain", "NODE"),
        ("status --config /nonexistent", "no --config"),
        ("--trial status", "neither a command"),
        ("--after=-1", "from 0 to"),
        ("--after=9999", "from 0 to"),
    ],
)
def test_what_the_demo_cannot_run_exits_2(words, complaint, capsys):
    assert slurmsync.main(["demo", *words.split()]) == 2
    assert complaint in capsys.readouterr().err


@pytest.mark.slow
def test_the_demo_shows_a_trial_that_ends_in_a_verdict():
    shown = demo("--trial")
    assert max(map(len, shown.splitlines())) <= 80
    for part in ("mode for 100%", "Both agreed", "Only the original did", "ready to switch"):
        assert part in shown


def test_the_demo_heals_a_hung_node(story):
    steps = [step for each in story["passes"] for step in each["steps"]]
    assert [s["names"] for s in steps if (s["action"], s["outcome"]) == ("reset", "done")] == [
        ["demo-base-1"]
    ]
    states = [
        n["slurm"]
        for when in ("before", "after")
        for n in story[when]["nodes"]
        if n["name"] == "demo-base-1"
    ]
    assert states == ["DOWN+NOT_RESPONDING", "IDLE"]
