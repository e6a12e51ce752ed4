"""The playbook from a checkout, on a host where cron runs and systemd does not."""

import shutil
import sysconfig
import venv

import pytest

from slurmsync.clock import Clock
from slurmsync.emulator.cloud import Cloud
from tests.deploy.exposure import public_files_with
from tests.support.isolation import wait_for
from tests.support.sandbox import CRON_FILE, LOG, sandbox
from tests.support.site import cluster_config

DROP_IN = "/etc/systemd/system/slurmcmd.service.d/slurmsync.conf"
STATE = "/slurm/scripts/.slurmsync"
PROXY = "http://me:hunter2$x`y'%20@proxy"


@pytest.fixture
def host(offline_pip, checkout):
    with sandbox(offline_pip, checkout) as host:
        yield host


@pytest.fixture
def orphan(host, slurm, server):
    """The cloud of a cluster with a real controller, in which the VM c-n-0 is an orphan."""
    for path in (slurm.folder, slurm.folder / "state"):
        shutil.chown(path, "slurm")
    slurm.start("c-n-[0-1]", SlurmUser="slurm")
    host.write("/etc/slurm/slurm.conf", slurm.conf.read_text())
    host.configure(cluster_config(2, slurm_bin_dir=str(slurm.bin)))
    server.cloud = Cloud(Clock(), "p")
    server.cloud.compute.add_instance("c-n-0", "c")
    return server.cloud


def hide_python(host):
    """Leave only one that is too old, and no package manager. Ansible keeps a copy of its own."""
    venv.create(own := host.shared / "control")
    (next(own.glob("lib/*/site-packages")) / "tests.pth").write_text(sysconfig.get_path("purelib"))
    host.ansible = [own / "bin/python", *host.ansible]
    host.run("sh", "-c", "mkdir /hidden && mv /usr/bin/python3* /usr/bin/apt-get /hidden")
    host.run("sh", "-c", "rm -f /usr/local/bin/python3*")
    old = "import sys; sys.version_info = (3, 6, 8)"
    host.write("/usr/bin/python3", f'#!/bin/sh\nexec /hidden/python3 -c "{old}$2"\n', mode="755")


def test_shadow_then_switch_and_upgrade_then_absent(host, orphan, server, slurm):
    environment = server.environ | host.guard | {"SLURMSYNC_PUBLIC_DIR": "", "ftp_proxy": PROXY}
    before = host.changes()

    host.play(shadow=True, scheduler="timer", environment=environment)
    assert host.run("runuser", "-u", "slurm", "slurmsync") == ""
    assert "delete c-n-0" in host.read(LOG)
    assert (orphan.mutations(), host.exists(DROP_IN)) == ([], False)
    assert host.run("systemctl", "is-enabled", "slurmsync.timer") == "enabled\n"
    version = host.run("slurmsync", "--version")

    module = host.checkout / "slurmsync/cli/help_texts.py"
    module.write_text(module.read_text().replace("With no command", "Upgraded"))
    told = {"notify_url": "http://127.0.0.1:9/hunter2", "mailto": "oncall@example.com"}
    told["notify_command"] = ["/bin/true", "--password", "hunter2"]
    assert "hunter2" not in host.play("--diff", "-vvv", environment=environment, **told).out
    assert public_files_with(host, "hunter2") == []
    assert 'MAILTO="oncall@example.com"\n' in host.read(CRON_FILE)
    assert host.run("stat", "-c%a %U", "/slurm/scripts/slurmsync.yaml") == "600 slurm\n"
    assert "hunter2" in host.read("/slurm/scripts/slurmsync.yaml")
    assert "Upgraded" in host.run("slurmsync", "--help")
    assert (host.run("slurmsync", "--version"), host.exists(DROP_IN)) == (version, True)
    assert host.run("find", "/etc/systemd", "-name", "slurmsync.[st]*") == ""
    assert not orphan.mutations()
    assert f"considering log {LOG}" in host.run("logrotate", "--debug", "/etc/logrotate.conf")

    # Cron starts with no environment, so a job has only what the role wrote.
    job = host.read(CRON_FILE).partition("* slurm ")[2].replace("/usr/local/bin/slurmsync", "env")
    given = host.run("runuser", "-u", "slurm", "--", "env", "-i", "sh", "-c", job).splitlines()
    assert {f"{name}={value}" for name, value in environment.items()} <= set(given)
    host.run("env", "-i", "/usr/sbin/cron")
    assert host.play(environment=environment, **told).changed == 0
    wait_for(lambda: "Asked Google to delete c-n-0" in host.read(LOG), "cron's pass", seconds=90)
    orphan.finish_operations()
    assert orphan.compute.find("c-n-0") is None
    assert host.run("stat", "-c", "%U", "/tmp/slurmsync.pid") == "slurm\n"
    as_a_user = ["runuser", "-u", "nobody", "--", "slurmsync", "status"]
    wait_for(lambda: "last successful pass" in host.attempt(*as_a_user).stdout, "the status")

    host.run(
        "runuser",
        "-u",
        "slurm",
        "--",
        "slurmsync",
        "hold",
        "c-n-1",
        "--why",
        "a test",
        env=host.env | server.environ,
    )
    assert "DRAIN" in slurm.states()["c-n-1"]
    slurm.stop_controller()
    said = host.play("-vvv", state="absent", environment=environment).out
    assert "on c-n-1: a test" in said and "NOT handed back" in said and "hunter2" not in said
    assert (host.exists(DROP_IN), host.exists(CRON_FILE)) == (False, False)

    slurm.start_controller()
    assert "DRAIN" in slurm.states()["c-n-1"]
    assert "NOT handed back" not in host.play(state="absent", environment=environment).out
    assert "DRAIN" not in slurm.states()["c-n-1"]
    left = {path for path in host.changed_since(before) if not path.startswith(STATE)}
    assert left == {LOG, "/var/log/cluster"}
    assert host.exists(f"{STATE}/state.json")


def test_check_mode_reports_the_install_and_changes_nothing(host):
    before = host.changes()
    assert host.play("--check").changed > 0
    assert host.changed_since(before) == set()


def test_a_host_with_no_usable_python_is_left_unchanged(host):
    hide_python(host)
    before = host.changes()
    play = host.try_play()
    assert (play.status, play.changed, host.changed_since(before)) == (2, 0, set())
    assert "slurmsync needs Python 3.10 or later" in play.out
    assert "neither apt-get nor dnf" in play.out


def test_an_old_red_hat_host_gets_the_first_python_that_dnf_has(host):
    hide_python(host)
    dnf = '#!/bin/sh\n[ "$4" = python3.11 ] && ln -s /hidden/python3 /usr/bin/python3.11\n'
    host.write("/usr/bin/dnf", dnf, mode="755")
    # The wrong config ends the play just after the first module has run on the new Python.
    play = host.try_play(config="/elsewhere/config.yaml")
    assert (play.changed, host.exists("/usr/bin/python3.11")) == (1, True)
    assert "/elsewhere does not exist" in play.out


def test_files_of_others_are_neither_replaced_nor_removed(host):
    host.write(CRON_FILE, "* * * * * slurm /opt/slurmsync/bin/slurmsync\n")
    host.write("/opt/slurmsync/pyvenv.cfg", "")
    before = host.changes()
    assert f"did not write {CRON_FILE}, /opt/slurmsync," in host.try_play().out
    assert host.play(state="absent").changed == 0
    assert host.changed_since(before) == set()


def test_it_does_not_take_over_while_cron_runs_the_original(host):
    host.write("/etc/cron.d/retired", "# * * * * * slurm /slurm/scripts/slurmsync.py\n")
    host.write("/etc/cron.d/site", "* * * * * slurm /slurm/scripts/slurmsync.py\n")
    play = host.try_play()
    assert (play.status, play.changed) == (2, 0)
    assert "Cron runs slurmsync.py from /etc/cron.d/site." in play.out


def test_an_environment_that_would_break_the_crontab_is_refused(host):
    play = host.try_play(environment={"https_proxy": "one\ntwo"})
    assert (play.status, play.changed) == (2, 0)
    assert "no double quote, backslash or line break" in play.out
