"""A critical finding gets out whatever else fails, and its cure can be pasted."""

import os
import re
import shlex
import threading
import time
from pathlib import Path

import pytest

from slurmsync.engine import run
from slurmsync.files import Files
from slurmsync.model.finding import TERMS
from slurmsync.notify import channels
from slurmsync.notify.commands import ready_to_paste
from slurmsync.notify.outbox import Outbox
from tests.notify.conftest import events
from tests.support.site import ROOT, cluster_config

pytestmark = pytest.mark.slow


@pytest.fixture
def site(site, hook):
    site.set(notify_url=hook.url)
    site.minutes(1)
    return site


def fill_the_disk(monkeypatch):
    def refuse(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Files, "write", refuse)


def test_250_drains_with_a_number_each_are_one_message_after_the_critical_one(make_site, hook):
    site = make_site(cluster_config(250))
    site.set(notify_url=hook.url, stuck_after=60)
    site.up(*range(249))
    site.up(249, zone="us-central1-b")
    for index in range(249):
        site.slurm.update(
            f"c-n-{index}", "drain", f"NHC: {index + 7} ECC errors on 0000:{index:x}0"
        )
    hook.status = 500
    site.minutes(3)
    site.compute.unreachable = {"us-central1-b"}
    hook.status = 200
    site.minutes(3)
    assert events(hook) == [("open", "google"), ("open", "drained")]
    assert hook.messages[1]["finding"]["nodes"] == "c-n-[0-248]"


def test_a_storm_trims_no_critical_finding_and_keeps_its_turns_in_order(tmp_path):
    outbox = Outbox(tmp_path, Files(tmp_path))
    outbox.post(["hook"], {"n": "warning"}, "out: x", False, 1e9)
    outbox.post(["hook"], {"n": "critical"}, "out: x", True, 1e9 + 1)
    for number in range(250):
        outbox.post(["hook"], {"n": number}, f"other {number}", False, 1e9 + 2)
    outbox.post(["hook"], {"n": "over"}, "out: x", False, 1e9 + 3)
    outbox.trim("hook")
    order = [each.content.decode()[6:-1].strip('"') for each in outbox.waiting("hook")]
    assert order == ["warning", "critical", "over", *map(str, range(50, 250))]


@pytest.mark.parametrize("killed_at", ["outbox", "state.json"])
def test_a_pass_that_is_killed_as_it_tells_loses_no_message(site, hook, monkeypatch, killed_at):
    def write(files, path, content, *mode):
        if killed_at in path.parts and b"scontrol" in content and b"critical" in content:
            raise KeyboardInterrupt
        real_write(files, path, content, *mode)

    real_write, site.commands.is_up = Files.write, False
    with monkeypatch.context() as patch:
        patch.setattr(Files, "write", write)
        assert site.run().status == 130
    site.minutes(2)
    assert events(hook) in ([("open", "slurm")], [("open", "slurm")] * 2)


class TestSlowAndDeadChannels:
    @pytest.fixture(autouse=True)
    def two_findings(self, site):
        site.stray("c-old-0", status="TERMINATED")
        site.set(stuck_after=0)
        site.slurm.update("c-n-0", "drain", "mine")

    def test_a_receiver_that_takes_6_s_gets_each_message_once(self, site, hook):
        waits = iter([6])
        hook.before_answer = lambda: time.sleep(next(waits, 0))
        site.minutes(3)
        assert sorted(events(hook)) == [("open", "drained"), ("open", "unknown")]

    def test_a_command_that_hangs_gets_each_twice_and_leaves_no_child(self, site, monkeypatch):
        monkeypatch.setattr(channels, "_PATIENCE", 0.5)
        script = f"cd {site.folder}; cat >>got; echo >>got; sleep 99 & echo $! >>pids; wait"
        site.set(notify_command=["sh", "-c", script])
        results = site.minutes(7)
        got = (site.folder / "got").read_text().splitlines()
        assert [got.count(each) for each in dict.fromkeys(got)] == [2, 2, 2]
        assert "to notify_command, and wait on the controller: no answer" in str(results)
        for pid in (site.folder / "pids").read_text().split():
            stat = Path("/proc", pid, "stat")
            assert not stat.exists() or ") Z " in stat.read_text()

    def test_a_slow_webhook_holds_up_no_other_channel(self, site, hook):
        written, in_time = threading.Event(), []
        site.cloud.on("logging.*", lambda _: written.set())
        hook.before_answer = lambda: in_time.append(written.wait(5))
        site.sync()
        assert in_time == [True, True]

    def test_messages_are_a_second_apart_and_a_429_is_waited_out(self, site, hook):
        hook.status, times = 429, []
        hook.before_answer = lambda: times.append(site.world.clock.now() - began)
        began = site.world.clock.now()
        site.minutes(1)
        hook.status = 200
        site.minutes(4)
        assert times == [0, 180, 181]

    @pytest.mark.parametrize("status", [403, 404, 410])
    def test_a_dead_webhook_is_a_finding_and_is_left_until_it_is_changed(self, site, hook, status):
        hook.status, tries = status, []
        hook.before_answer = lambda: tries.append(1)
        results = site.minutes(10)
        assert ("the webhook no longer works" in results[1].err, len(tries)) == (True, 1)
        hook.status = 200
        site.set(notify_url=hook.url + "2")
        site.minutes(1)
        assert events(hook)[2:] == [("open", "undelivered"), ("close", "undelivered")]


@pytest.mark.parametrize("slip", ["stuck_afer: 5m\n", "notify_url: [\n"])
def test_a_mistyped_setting_is_told_once_by_the_channels_that_last_worked(site, hook, slip):
    (site.folder / "slurmsync.yaml").write_text(slip)
    assert site.run("--force").status == 2
    assert hook.messages == []  # Whoever typed that has seen it.
    assert {each.status for each in site.minutes(3)} == {2}
    assert (events(hook), hook.messages[0]["finding"]["severity"]) == (
        [("open", "config")],
        "critical",
    )
    assert [each["severity"] for each in site.cloud.logging.entries] == ["CRITICAL"]
    site.set()
    site.minutes(1)
    assert events(hook)[1:] == [("close", "config")]


def test_on_a_full_disk_a_new_critical_finding_gets_out_and_room_closes_it(site, hook, monkeypatch):
    with monkeypatch.context() as patch:
        fill_the_disk(patch)
        site.minutes(3)
        assert events(hook) == [("open", "files")]
        site.commands.is_up = False
        site.minutes(3)
        assert events(hook).count(("open", "slurm")) == 1
    site.commands.is_up = True
    hook.messages.clear()
    site.minutes(3)
    assert events(hook) == [("close", "files")]


def test_a_lock_file_that_cannot_be_made_is_told(site, hook):
    site.set(pid_file=f"{os.devnull}/pid")
    assert {each.status for each in site.minutes(2)} == {1}
    assert events(hook) == [("open", "files")]


def test_a_bug_at_the_end_of_a_pass_loses_no_finding(site, hook, monkeypatch):
    monkeypatch.setattr(run, "_finish", lambda _: 1 / 0)
    site.commands.is_up = False
    with pytest.raises(ZeroDivisionError):
        site.sync()
    assert events(hook) == [("open", "slurm"), ("open", "bug")]


def commands_in_findings():
    folders = (ROOT / "slurmsync" / each for each in ("features", "gate", "engine", "state"))
    lines = (
        line
        for folder in folders
        for path in folder.rglob("*.py")
        for line in path.read_text().splitlines()
        if '"""' not in line and "# " not in line
    )
    texts = [*lines, *(terms.cure for terms in TERMS.values())]
    return sorted({each for text in texts for each in re.findall(r"`slurmsync[^`{]*`", text)})


@pytest.mark.parametrize("command", commands_in_findings())
def test_every_command_that_a_cure_prints_works_when_pasted(site, command):
    site.up(0, 1)
    job = site.slurm.submit(["c-n-0"])
    names = [str(job.id)] if "JOBID" in command else ["c-n-0", "c-n-1"]
    _, *arguments = shlex.split(ready_to_paste(command, names).strip("`"))
    result = site.run(*arguments)
    assert (result.status != 2, result.err.startswith("usage")) == (True, False), result.err


def test_a_message_has_its_nodes_in_its_commands(site, hook):
    site.set(stuck_after=0)
    site.slurm.update("c-n-3", "drain", "mine")
    site.sync()
    assert "`scontrol update nodename=c-n-3 state=resume`" in hook.messages[0]["text"]


def test_a_mistyped_setting_is_told_although_the_metadata_server_is_silent(site, hook):
    (site.folder / "slurmsync.yaml").write_text("stuck_afer: 5m\n")
    site.cloud.drop("metadata", times=99)
    site.minutes(1)
    assert events(hook) == [("open", "config")]


def test_a_check_that_cannot_be_read_has_no_placeholder_in_its_command(site, hook):
    site.set(nodesets={"n": {"checks": [str(site.folder / "missing")]}})
    site.up(0, spot=True)
    site.minutes(1)
    site.compute.halt(site.vm("c-n-0"))
    site.minutes(3)
    about_it = [each for each in hook.messages if "missing" in each["text"]]
    assert not any("NODE" in each["text"] for each in hook.messages)
    assert about_it[-1]["finding"]["nodes"] == "c-n-0"


def test_doctor_knows_of_a_dead_webhook_and_a_test_that_it_takes_revives_it(site, hook):
    def results(*arguments):
        checks = site.run("doctor", "--json", *arguments).json["findings"]
        return [each["result"] for each in checks if each["check"] == "notify"]

    hook.status, site.commands.is_up = 404, False
    site.minutes(3)
    assert results() == ["warning"]
    hook.status = 200
    assert (results("--notify"), results()) == (["ok"], ["ok"])
    hook.messages.clear()
    site.minutes(1)
    assert events(hook) == [("open", "slurm"), ("open", "undelivered"), ("close", "undelivered")]
