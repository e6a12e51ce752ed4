"""Holds today's code to the names in the manuals of earlier releases, kept in samples/promises."""

import json
import re
import signal
import subprocess
import sys

import pytest
import yaml

import slurmsync
from slurmsync.cli import for_users
from slurmsync.cli.arguments import parse_arguments
from slurmsync.emulator.original import run_original
from slurmsync.model.action import Action
from slurmsync.model.finding import FindingKind
from slurmsync.model.step import Outcome
from tests.support.bucket import publish, renderable
from tests.support.site import ROOT, SAMPLES, cluster_config, every_sleep

RELEASES = {
    path.stem: yaml.safe_load(path.read_text())
    for path in sorted((SAMPLES / "promises").glob("*.yaml"))
}


def promised(kind):
    return [name for release in RELEASES.values() for name in release.get(kind, ())]


def promised_pairs(kind):
    return [pair for release in RELEASES.values() for pair in release.get(kind, {}).items()]


def test_the_changelog_has_every_release_and_each_earlier_one_has_its_promises():
    newest, *earlier = re.findall(r"(?m)^## (\d+\.\d+)$", (ROOT / "CHANGELOG.md").read_text())
    assert slurmsync.__version__.startswith(f"{newest}.")
    assert set(earlier) <= RELEASES.keys() <= {newest, *earlier}


def test_python_names():
    for name in {*promised("python"), *slurmsync.__all__}:
        assert hasattr(slurmsync, name) and name in slurmsync.__all__, name
    for name in promised("node_statuses"):
        assert slurmsync.NodeStatus[name].value == name
    assert not hasattr(slurmsync, "NoSuchName")


def test_importing_the_package_loads_none_of_its_modules():
    code = "import sys, slurmsync; print([name for name in sys.modules if 'slurmsync.' in name])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_commands_and_flags():
    for line in promised("command_lines"):
        parse_arguments(line.split())
    commands = {parse_arguments(line.split()).command for line in promised("command_lines")}
    for command in commands - {"sync", "completion"}:
        operands = {"explain": ["n"], "wait": ["n"], "replay": ["f"]}.get(command, [])
        parse_arguments([command, *operands, "--json", "--config", "c", "--settings", "s"])


def test_settings(site):
    values = dict(promised_pairs("settings")) | {"pid_file": "slurmsync.pid"}
    site.set(**values)
    site.set(nodesets={"n": {key: values[key] for key in promised("settings_of_a_nodeset")}})
    result = site.run("history")
    assert (result.status, result.err) == (0, "")


@pytest.mark.parametrize(
    ("kind", "values"), [("outcomes", Outcome), ("actions", Action), ("finding_kinds", FindingKind)]
)
def test_values_in_the_json(kind, values):
    assert set(promised(kind)) - {each.value for each in values} == set()


def test_ansible_variables():
    role = ROOT / "ansible/roles/slurmsync"
    specs = yaml.safe_load((role / "meta/argument_specs.yml").read_text())
    taken = specs["argument_specs"]["main"]["options"]
    assert set(promised("ansible_variables")) - taken.keys() == set()


def test_exit_statuses(site):
    site.up(0)
    site.stray("c-n-2")
    site.force("c-n-2", "IDLE+POWERING_UP")
    site.stray("c-n-3", status="PROVISIONING")
    site.force("c-n-3", "IDLE+POWERING_UP")
    site.force("c-n-4", "DOWN+POWERED_DOWN", "GCP Error: no capacity")
    site.up(5)
    site.slurm.update("c-n-5", "drain", "mine")
    waits = [site.run("wait", f"c-n-{index}", "--timeout=1").status for index in range(6)]
    assert waits == [0, 3, 6, 5, 4, 7]
    assert site.run("wait", "c-n-0", "--until=gone", "--timeout=1").status == 1
    assert (site.run().status, site.run("--no-such-flag").status) == (0, 2)
    site.commands.is_up = False
    assert site.run().status == 1


@pytest.fixture
def troubled(make_site):
    """A job has lost its Spot VM, the restart has met a quota, and a static node is drained."""
    site = make_site(cluster_config(6, static=2))
    rule = {"reason": "NHC*", "action": "report"}
    site.set(metrics_file="m.prom", price_per_hour=2, drain_rules=[rule], stuck_after=60)
    publish(site, renderable(site, 6))
    (vm,) = site.up(2, spot=True)
    site.up(0, 1, 4)
    site.slurm.submit(["c-n-2"])
    site.minutes(1)
    site.slurm.update("c-n-0", "drain", "NHC: no disk")
    site.stray("c-n-3", age=0)
    site.stray("c-old-0", status="TERMINATED")
    site.compute.start_errors["c-n-2"] = "QUOTA_EXCEEDED"
    site.compute.halt(vm)
    return site


def test_metrics(troubled):
    troubled.minutes(2)
    text = (troubled.folder / "m.prom").read_text()
    written = {
        name: set(re.findall(r'(\w+)="', labels))
        for name, labels in re.findall(r"(?m)^slurmsync_(\w+)(.*)", text)
    }
    for name, labels in promised_pairs("metrics"):
        assert name in written and written[name] >= set(labels), name


def has(value, path):
    """Whether these keys lead somewhere. `*` is any item of a list or a map."""
    if not path:
        return True
    key, *rest = path
    if key != "*":
        return isinstance(value, dict) and key in value and has(value[key], rest)
    items = value.values() if isinstance(value, dict) else value
    return any(has(item, rest) for item in items)


def assert_keys(outputs):
    missing = [
        f"{command}: {path}"
        for command, paths in promised_pairs("json")
        if command in outputs
        for path in paths
        if not any(has(output, path.split(".")) for output in outputs[command])
    ]
    assert missing == []


def test_json_keys(troubled, monkeypatch):
    site, outputs = troubled, {}

    def run(*words, name=None):
        outputs.setdefault(name or words[0], []).append(site.run(*words, "--json").json)

    record, messages = str(site.folder / "record.json"), []
    site.host.environ["SLURMSYNC_PUBLIC_DIR"] = str(site.folder)
    site.host.feed = lambda argv, content, patience: messages.append(json.loads(content))
    site.set(notify_command=["page"])
    run("explain", "c-n-2")
    run("--record", record, name="pass")
    site.minutes(1)
    run("explain", "c-n-0")
    run("replay", record)
    run("replay", record, "c-n-2", name="replay of a node")
    run("hold", "c-n-[5-6]", "--for", "1h")
    run("release", "c-n-5")
    run("replace", "c-n-4")
    site.minutes(2)
    run("pause")
    run("status")
    run("unpause")
    run("wait", "c-n-7", "--timeout=1")
    run("jobs", "1")
    run("retry", "--all")
    run("history")
    run("doctor")
    every_sleep(site, lambda _: signal.raise_signal(signal.SIGTERM))
    with monkeypatch.context() as patch:  # Root can read any config.
        patch.setattr(for_users, "is_ordinary", lambda *_: True)
        run("status", name="status for users")
    run("watch")
    del site.world.clock.sleep
    run("hand-back")
    outputs["notification"] = messages

    assert_keys(outputs)
    assert outputs.keys() | {"trial", "demo"} == dict(promised_pairs("json")).keys()


def test_json_keys_of_a_trial(site):
    site.set(shadow=True)
    stopped, crashed = site.up(0, spot=True) + site.up(1)
    site.compute.halt(stopped, "stop", user="admin@example.com")
    site.compute.halt(crashed, "compute.instances.guestTerminate")
    site.stray("c-old-0", status="TERMINATED")
    for minute in range(4):
        site.minutes(1)
        if minute == 1:
            site.stray("c-old-1")  # It comes and goes between two passes.
        run_original(site.world, site.log_path)
    assert_keys({"trial": [site.run("trial", "--json").json]})


def test_json_keys_of_the_demo():
    printed = subprocess.check_output([sys.executable, "-m", "slurmsync", "demo", "--json"])
    assert_keys({"demo": [json.loads(printed)]})
