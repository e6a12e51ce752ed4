"""The playbook's other sources and schedulers, and how it takes over from the original's timer.

The tests share one host, since an install is slow.
"""

import shutil
import subprocess

import pytest

from slurmsync.clock import Clock
from slurmsync.emulator.cloud import Cloud
from tests.deploy.bundles import at_boot, make_bundle
from tests.deploy.exposure import public_files_with
from tests.support.sandbox import CRON_FILE, LOG, sandbox
from tests.support.site import ROOT

pytestmark = pytest.mark.xdist_group("systemd")
ENVIRONMENT = "/opt/slurmsync/environment"
JOURNAL = "/run/systemd/journal.txt"
SETTINGS = "/slurm/scripts/slurmsync.yaml"
UNITS = "/etc/systemd/system"
WATCH = "slurmsync-watch.service"


@pytest.fixture(scope="module")
def host(offline_pip, checkout):
    with sandbox(offline_pip, checkout) as host:
        host.pretend_systemd_runs()
        host.write("/etc/logrotate.d/cluster", "/var/log/cluster/*.log {\n  size 5M\n}\n")
        yield host


@pytest.fixture(scope="module")
def bundle(offline_pip, tmp_path_factory):
    proxy = {"https_proxy": "http://a%20b:hunter2@proxy"}
    return make_bundle(tmp_path_factory.mktemp("bundle"), offline_pip, proxy)


@pytest.fixture(scope="module")
def wheel(host, bundle):
    """The bundle's, so that both give the same release."""
    unpack = ["tar", "-xf", bundle, "-C", host.shared, "--wildcards", "*/slurmsync-*.whl"]
    subprocess.run(unpack, check=True)
    return str(next(host.shared.glob("wheels/*.whl")))


@pytest.fixture
def shadowed(host, wheel):
    """slurmsync from the wheel in shadow mode, beside the original's running timer."""
    if not host.exists(CRON_FILE) or "shadow: true" not in host.read(SETTINGS):
        host.play(source=wheel, shadow=True)
    host.run("systemctl", "start", "slurmcmd.timer")


def active(host):
    return {unit for unit in host.run("ls", "/run/systemd/active").split() if "slurm" in unit}


def verify(host, *units):
    assert host.run("systemd-analyze", "verify", "--man=no", *units) == ""


def start_up(host, server):
    env = at_boot(host, server) | {"SLURMSYNC_BUNDLE": "gs://bucket/tools/slurmsync.tar.gz"}
    return host.run("bash", ROOT / "terraform/startup.sh", env=env)


def test_a_new_controller_takes_over_by_itself_for_good_and_shadow_hands_back(
    host, wheel, server, bundle
):
    server.cloud = Cloud(Clock(), "p")
    assert "NOT installed" in start_up(host, server)
    assert active(host) == {"slurmcmd.timer"}
    host.run("systemctl", "stop", "slurmcmd.timer")  # The cluster's setup has yet to start it.
    server.cloud.storage.put("tools/slurmsync.tar.gz", bundle.read_bytes())
    assert "NOT installed" not in (said := start_up(host, server)), said

    assert active(host) == {"slurmsync.timer"}
    assert host.run("systemctl", "is-enabled", "slurmsync.timer") == "enabled\n"
    verify(host, "slurmsync.timer", "slurmsync.service", "slurmcmd.timer", "slurmcmd.service")
    assert {
        "User=slurm",
        "TimeoutStartSec=infinity",
        f"EnvironmentFile={ENVIRONMENT}",
    } <= set(host.read(f"{UNITS}/slurmsync.service").splitlines())
    assert 'https_proxy="http://a%20b:hunter2@proxy"\n' in host.read(ENVIRONMENT)
    assert public_files_with(host, "hunter2") == []
    rotation = host.run("logrotate", "--debug", "/etc/logrotate.conf")
    assert (rotation.count(f"considering log {LOG}"), "duplicate" in rotation) == (1, False)
    host.run("systemctl", "start", "slurmcmd.timer")  # As the cluster's setup does at boot.
    assert active(host) == {"slurmsync.timer"}

    # No Slurm runs here, which must not keep the original from taking over.
    play = host.play(source=wheel, shadow=True, environment=server.environ)
    assert "run `slurmsync hand-back` again" in play.out
    assert active(host) == {"slurmcmd.timer"}
    assert host.attempt("systemctl", "is-active", "cron.service").returncode == 0
    assert host.run("find", UNITS, "-name", "slurmsync*") == ""
    assert "shadow: true" in host.read(SETTINGS)


def test_a_failed_install_leaves_the_working_one_and_the_original(host, wheel, shadowed):
    before = host.changes()
    broken = shutil.copytree(host.checkout, host.shared / "broken")
    (broken / "slurmsync/gcp/client.py").write_text("import a_missing_dependency\n")

    assert "No module named 'a_missing_dependency'" in host.try_play(source=str(broken)).out
    mistyped = host.try_play(source=wheel, settings={"orphan_grase": "5m"})
    one_string = host.try_play("-vvv", source=wheel, notify_command="page --password hunter2")
    host.write("/slurm/scripts/slurmsync.yml", "shadow: true\n")
    misnamed = host.try_play(source=wheel)
    host.run("rm", "/slurm/scripts/slurmsync.yml")

    assert "notify_command: expected a list" in one_string.out and "hunter2" not in one_string.out
    assert (misnamed.status, "/slurm/scripts/slurmsync.yml" in misnamed.out) == (2, True)
    assert (mistyped.status, "did you mean orphan_grace?" in mistyped.out) == (2, True)
    assert (host.changed_since(before), active(host)) == (set(), {"slurmcmd.timer"})
    assert host.run("runuser", "-u", "slurm", "--", "slurmsync", "--version")


def test_absent_starts_the_original_although_slurmctld_is_down(host, wheel, shadowed, server):
    server.cloud = Cloud(Clock(), "p")
    host.play(source=wheel, environment=server.environ)
    assert active(host) == set()

    said = host.play(state="absent", environment=server.environ).out

    assert (active(host), host.exists(CRON_FILE)) == ({"slurmcmd.timer"}, False)
    assert "NOT handed back: the drains" in said, said[-3000:]
    assert host.run("slurmsync", "--version")


def test_watch_from_a_git_url_and_back_to_a_timer_that_was_stopped(host, shadowed, server):
    host.run("systemctl", "stop", "slurmcmd.timer")
    repository = shutil.copytree(host.checkout, host.shared / "repository")
    (repository / "slurmsync/__init__.py").write_text('__version__ = "0.1+git"\n')
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in (["switch", "-c", "a/branch"], ["commit", "-am", "Mark"], ["switch", "-"]):
        host.run(*git, *words)
    watch = {"source": f"git+file://{repository}@a/branch", "scheduler": "watch"}
    watch["environment"] = {"ftp_proxy": "http://me:hunter2@proxy"}

    assert "hunter2" not in host.play("--diff", **watch).out

    assert host.run("slurmsync", "--version") == "slurmsync 0.1+git\n"
    assert (active(host), host.exists(CRON_FILE)) == ({WATCH}, False)
    assert host.run("systemctl", "is-enabled", WATCH) == "enabled\n"
    verify(host, WATCH)
    assert public_files_with(host, "hunter2") == []
    assert {
        "ExecStart=/usr/local/bin/slurmsync watch",
        "User=slurm",
        f"EnvironmentFile={ENVIRONMENT}",
        "Restart=always",
        "KillMode=mixed",
        "TimeoutStopSec=10min",
    } <= set(host.read(f"{UNITS}/{WATCH}").splitlines())

    host.write(JOURNAL, "")
    assert host.play(**watch, settings={"role": "login"}).changed == 2
    assert host.read(JOURNAL) == f"restart {WATCH}\n"

    host.play(state="absent", environment=server.environ)

    assert (active(host), host.run("find", UNITS, "-name", "slurmsync*")) == (set(), "")
