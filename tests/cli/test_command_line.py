"""Flags, output, the log file and the lock."""

import os
import re
import subprocess
import sys

import pytest

import slurmsync
from slurmsync.emulator.cloud import TOKEN
from slurmsync.emulator.protocol import Refusal

LOG_LINE = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d,\d{3} (DEBUG|INFO|WARNING|ERROR): .*"


def test_cron_gets_no_mail_for_routine_work_but_the_log_has_it(site):
    site.stray("c-n-0")
    assert site.run() == (0, "", "")
    (line,) = site.log_path.read_text().splitlines()
    assert re.fullmatch(LOG_LINE, line)
    assert line.endswith("Asked Google to delete c-n-0: its VM runs, but the node is powered down")


def test_a_dry_run_shows_planned_and_waiting_steps_and_writes_no_file(site):
    site.stray("c-n-0")
    site.stray("c-n-1", age=5)
    before = set(site.folder.rglob("*"))
    result = site.run("--dry-run")
    assert "Would delete c-n-0: its VM runs" in result.out
    assert "Waiting to delete c-n-1 (the VM is under 1m30s old)" in result.out
    assert (result.status, site.writes(), set(site.folder.rglob("*"))) == (0, 0, before)


def test_traces_show_requests_and_batch_parts_but_no_token(site):
    site.stray("c-n-0")
    out = site.run("--trace-api").out
    assert re.search(r"GET http://127\S+/aggregated/instances.*: 200", out)
    assert "  DELETE http://127" in out
    assert TOKEN not in out + site.log_path.read_text()


def test_the_configs_logging_keys_reach_only_the_log_file(site):
    site.configure(enable_debug_logging=True, extra_logging_flags={"trace_api": True})
    assert site.run() == (0, "", "")
    assert "running scontrol" in site.log_path.read_text()
    assert "aggregated/instances" in site.log_path.read_text()


def test_an_api_reply_cannot_forge_a_log_line(site):
    def refuse(_):
        raise Refusal(400, "invalid", "no\n2026-01-01 00:00:00,000 INFO: fine\r\x1b[2J\u2028")

    site.cloud.on("compute.instances.aggregatedList", refuse, times=2)
    err = site.run().err
    assert (len(err.splitlines()), len(site.log_path.read_text().splitlines())) == (1, 2)
    assert "\x1b" not in err


def test_missing_credentials_and_permissions_are_named(site):
    site.cloud.refuse("compute.resourcePolicies.*", 403, "forbidden")
    assert "needs compute.resourcePolicies.list" in site.run().err
    site.cloud.has_service_account = False
    result = site.run()
    assert result.status == 1
    assert "this VM has no service account" in result.err


def test_the_project_defaults_to_that_of_the_credentials(site):
    site.configure(project=None)
    site.stray("c-n-0")
    assert site.sync().steps() == {"delete c-n-0"}


@pytest.mark.parametrize(("role", "status"), [("compute", 0), ("login", 0), ("", 1), ("boss", 1)])
def test_only_a_controller_syncs_nodes(site, role, status):
    site.cloud.attributes["slurm_instance_role"] = role
    site.stray("c-n-0")
    assert (site.run().status, site.writes(), site.commands.history) == (status, 0, [])


@pytest.mark.parametrize("plant", [os.symlink, os.link])
def test_a_link_planted_as_the_pid_file_is_not_followed(site, plant):
    victim = site.folder / "victim"
    victim.write_text("precious")
    plant(victim, site.folder / "slurmsync.pid")
    result = site.run()
    assert (result.status, victim.read_text()) == (1, "precious")
    assert "link" in result.err


@pytest.mark.slow
def test_the_originals_kind_of_lock_excludes_us(site):
    script = (
        "import fcntl, sys; f = open(sys.argv[1], 'w'); fcntl.lockf(f, fcntl.LOCK_EX); input(1)"
    )
    argv = [sys.executable, "-c", script, site.folder / "slurmsync.pid"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as original:
        original.stdout.read(1)
        result = site.sync()
        site.set(pass_deadline=0.1)
        release = site.run("--release-brake")
        original.communicate(b"\n")
    assert (release.status, "--release-brake had no effect" in release.err) == (1, True)
    assert (result.status, result.json["ran"], site.cloud.calls) == (0, False, [])


def test_wrong_usage_exits_2(capsys):
    assert slurmsync.main(["--no-such-flag"]) == slurmsync.main(["--dry-run", "demo"]) == 2
    assert "does not go with demo" in capsys.readouterr().err
