"""The runner that the Terraform module outputs, on a host that is being set up."""

import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from slurmsync.clock import Clock
from slurmsync.emulator.cloud import Cloud
from tests.deploy.bundles import at_boot, make_bundle
from tests.support.isolation import wait_for
from tests.support.opentofu import deployment
from tests.support.sandbox import LOG, sandbox
from tests.support.site import cluster_config

ORIGINAL_IN_CHARGE = "slurmsync is NOT installed, so the original is in charge.\n"
# Stops the original's timer, which is the playbook's last step, and then never returns.
HANGING_SYSTEMCTL = """#!/bin/sh
/usr/local/sbin/working-systemctl "$@" || exit
case "$*" in *stop*slurmcmd.timer*) touch {note} && exec sleep 600 ;; esac
"""


@pytest.fixture
def host(offline_pip, checkout):
    with sandbox(offline_pip, checkout) as host:
        host.pretend_systemd_runs()
        yield host


@pytest.fixture
def deploy(host, server, tmp_path):
    """Applies the module, and returns a function that runs its runner as the setup would."""
    server.cloud = Cloud(Clock(), "p")

    def apply(bundle, **settings):
        settings |= {"gcs_bucket_path": "gs://bucket", "alert_email": "oncall@example.com"}
        runner = tofu.apply_as_second_cluster(bundle=str(bundle), **settings)["runner"]
        for name, content in tofu.google.storage.contents.items():
            server.cloud.storage.put(name, content)
        assert runner["type"] == "shell"
        host.write(path := f"/tmp/{runner['destination']}", runner["content"], mode="700")
        return lambda: host.run(path, env=at_boot(host, server), timeout=290)

    with deployment(tmp_path) as tofu:
        yield apply


def bundle_for(version, folder):
    """Enough of one for the script to choose a Python."""
    (folder / "python-version").write_text(f"{version}\n")
    subprocess.run(["tar", "-czf", "bundle.tar.gz", "python-version"], cwd=folder, check=True)
    return folder / "bundle.tar.gz"


def active(host):
    return set(host.run("ls", "/run/systemd/active").split())


def processes(host):
    """Less the sandbox's own."""
    return set(host.run("ps", "-eo", "comm=").split()) - {"sh", "cat", "ps"}


def test_a_switch_that_is_cut_off_is_undone_and_a_whole_one_runs_a_pass(
    host, deploy, server, slurm, offline_pip, tmp_path
):
    host.configure(cluster_config(2, slurm_bin_dir=str(slurm.bin)))
    run = deploy(make_bundle(tmp_path, offline_pip, host.guard), install_seconds=240)
    systemctl, working = "/usr/local/sbin/systemctl", "/usr/local/sbin/working-systemctl"
    host.run("mv", systemctl, working)
    hangs = host.shared / "hangs"
    host.write(systemctl, HANGING_SYSTEMCTL.format(note=hangs), mode="755")

    with ThreadPoolExecutor() as pool:
        running = pool.submit(run)
        wait_for(lambda: hangs.exists() or running.done(), "the playbook's last step", 250)
        assert active(host) == {"slurmsync.timer"}, running.result()
        # This is how `timeout` learns that the time is up, so the test need not wait for that.
        host.run("kill", "-ALRM", host.run("pgrep", "-x", "timeout").strip())
        assert running.result().endswith(f"Gave up after 240 s.\n{ORIGINAL_IN_CHARGE}")
    assert (active(host), processes(host)) == ({"slurmcmd.timer"}, set())
    assert host.attempt("systemctl", "is-enabled", "slurmsync.timer").stdout == "disabled\n"

    host.run("mv", working, systemctl)
    assert "NOT installed" not in (said := run()), said
    assert active(host) == {"slurmsync.timer"}

    # The setup starts Slurm only now.
    for path in (slurm.folder, slurm.folder / "state"):
        shutil.chown(path, "slurm")
    slurm.start("c-n-[0-1]", SlurmUser="slurm")
    host.write("/etc/slurm/slurm.conf", slurm.conf.read_text())
    server.cloud.compute.add_instance("c-n-0", "c")
    as_the_unit = "set -a && . /opt/slurmsync/environment && exec /usr/local/bin/slurmsync"
    host.run("runuser", "-u", "slurm", "--", "sh", "-c", as_the_unit)
    assert "delete c-n-0" in host.read(LOG)
    assert "compute.instances.delete" in [call.method for call in server.cloud.calls]

    server.cloud.storage.objects.clear()
    assert run().endswith("so the slurmsync that this host had stays.\n")
    assert (active(host), host.exists("/usr/local/bin/slurmsync")) == ({"slurmsync.timer"}, True)


def test_a_stalled_download_gives_up_in_time_and_the_setup_goes_on(host, deploy, server, tmp_path):
    run = deploy(bundle_for("3.13", tmp_path), install_seconds=2)
    server.trickles = "slurmsync-c.tar.gz"
    before, began = host.changes(), time.monotonic()

    said = run()

    assert time.monotonic() - began < 12
    assert said.endswith(f"slurmsync-c.tar.gz\nGave up after 2 s.\n{ORIGINAL_IN_CHARGE}")
    assert (active(host), processes(host)) == ({"slurmcmd.timer"}, set())
    assert host.changed_since(before) == set()


def test_it_says_why_it_cannot_install_and_changes_nothing(host, deploy, server, tmp_path):
    run = deploy(bundle_for("3.19", tmp_path))

    def reason():
        before = host.changes()
        said = run()
        assert said.endswith(ORIGINAL_IN_CHARGE)
        assert (active(host), host.changed_since(before)) == ({"slurmcmd.timer"}, set())
        return said.splitlines()[-2]

    assert "for Python 3.19, which this host lacks. Pythons of 3.10 or later here: /" in reason()

    host.write("/slurm/python/_ctypes.py", "raise ImportError('No module named _ctypes')")
    built_from_source = '#!/bin/sh\nPYTHONPATH=/slurm/python exec /usr/bin/python3 -B "$@"\n'
    host.write("/slurm/python/venv/bin/python3.19", built_from_source, mode="755")
    assert "python3.19 cannot run Ansible (ImportError: No module named _ctypes)" in reason()

    server.cloud.storage.put("slurmsync-c.tar.gz", b"something else")
    assert "is not a file that scripts/bundle made" in reason()

    server.cloud.refuse("storage.objects.get", 403, "forbidden")
    assert "needs roles/storage.objectViewer" in reason()

    server.cloud.has_service_account = False
    assert "Does this VM have a service account?" in reason()
