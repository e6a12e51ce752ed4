"""This machine as a cluster's host, on which the playbook runs and nothing lasts."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml

from tests.support.site import ROOT, cluster_config

SUPPORT = ROOT / "tests" / "support"
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
NEEDS = (
    "cron",
    "curl",
    "git",
    "ip",
    "logrotate",
    "pgrep",
    "slurmctld",
    "systemd-analyze",
    "unshare",
)
CRON_FILE = "/etc/cron.d/slurmsync"
LOG = "/var/log/cluster/slurmsync.log"
ORIGINAL = {
    "/slurm/scripts/slurmsync.py": "# The cluster's setup imports this.\n",
    "/etc/systemd/system/slurmcmd.service": "[Service]\nType=oneshot\nExecStart=/bin/true\n",
    "/etc/systemd/system/slurmcmd.timer": (
        "[Timer]\nOnUnitInactiveSec=30\n[Install]\nWantedBy=timers.target\n"
    ),
}


class Play(NamedTuple):
    status: int
    out: str

    @property
    def changed(self):
        return int(re.search(r"changed=(\d+)", self.out)[1])


@contextmanager
def sandbox(environ, checkout):
    """Yield a host that has the original installed, and its own copy of the checkout."""
    if not all(shutil.which(program, path=PATH) for program in NEEDS):
        pytest.skip("needs the Debian packages that `sudo scripts/test` installs")
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True, check=False).returncode:
        pytest.skip("needs root for a private mount namespace: run `sudo scripts/test`")
    with tempfile.TemporaryDirectory() as layers, tempfile.TemporaryDirectory() as shared:
        os.chmod(shared, 0o755)
        needed = [ROOT, sys.prefix, sys.base_prefix]
        namespaces = ["unshare", "--mount", "--pid", "--kill-child"]
        with subprocess.Popen(
            [*namespaces, "sh", SUPPORT / "sandbox.sh", layers, shared, *needed],
            env={"PATH": PATH},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as keeper:
            # Closing its input ends process 1, and with it every process inside.
            assert keeper.stdout.readline() == "ready\n"
            host = Sandbox(keeper.pid, Path(shared), environ, checkout)
            yield host
        assert host.strays.read_text() == ""


class Sandbox:
    def __init__(self, keeper, shared, environ, checkout):
        namespaces = f"/proc/{keeper}/ns"
        self._enter = [
            "nsenter",
            f"--mount={namespaces}/mnt",
            f"--pid={namespaces}/pid_for_children",
        ]
        assert os.readlink(f"{namespaces}/mnt") != os.readlink("/proc/self/ns/mnt")
        self.shared = shared
        self.checkout = shutil.copytree(checkout, shared / "checkout")
        self.strays = shared / "strays"
        self.strays.touch()
        self.strays.chmod(0o666)
        self.guard = {
            "PYTHONPATH": str(shutil.copytree(SUPPORT / "guard", shared / "guard")),
            "SLURMSYNC_TEST_STRAYS": str(self.strays),
        }
        self.env = environ | self.guard | {"PATH": PATH, "HOME": "/tmp/home", "TMPDIR": "/tmp"}
        self.env.pop("SLURMSYNC_PUBLIC_DIR", None)
        self.env |= {"LC_ALL": "C.UTF-8", "PYTHONDONTWRITEBYTECODE": "1"}
        self.ansible = [Path(sys.executable).with_name("ansible-playbook")]
        self._furnish()

    def _furnish(self):
        crontabs = "/etc/crontab /etc/cron.d/* /var/spool/cron/crontabs/*"
        self.run("sh", "-c", f"rm -rf {crontabs} /etc/apt/sources.list* /slurm /opt/slurmsync")
        for path, text in ORIGINAL.items():
            self.write(path, text)
        self.configure(cluster_config())
        self.run("systemctl", "enable", "slurmcmd.timer")

    def configure(self, config):
        config = config | {"slurm_log_dir": os.path.dirname(LOG)}
        self.write("/slurm/scripts/config.yaml", yaml.safe_dump(config), mode="600")
        self.run("chown", "-R", "slurm:", "/slurm")

    def pretend_systemd_runs(self):
        self.run(
            "mkdir", "-p", *(f"/run/systemd/{name}" for name in ("system", "active", "loaded"))
        )
        program = "#!/usr/bin/python3 -S\n" + (SUPPORT / "systemctl.py").read_text()
        self.write("/usr/local/sbin/systemctl", program, mode="755")
        self.run("systemctl", "start", "slurmcmd.timer")

    def attempt(self, *argv, **options):
        options = {"env": self.env, "input": "", "timeout": 200} | options
        return subprocess.run(
            [*self._enter, *argv],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
            **options,
        )

    def run(self, *argv, **options):
        done = self.attempt(*argv, **options)
        assert done.returncode == 0, done.stdout
        return done.stdout

    def write(self, path, text, mode="644"):
        self.run("install", "-D", "-m", mode, "/dev/stdin", path, input=text)

    def read(self, path):
        return self.run("cat", path)

    def exists(self, path):
        return self.attempt("stat", path).returncode == 0

    def changes(self):
        """Every path that differs from the real machine. A folder's times and size are left out."""
        folder, other = r"/%P\t%y %u:%g %m\n", r"/%P\t%y %u:%g %m %s %T@ %l\n"
        find = ["find", "/run/layers/changes", "-type", "d", "-printf", folder]
        return dict(
            line.split("\t") for line in self.run(*find, "-o", "-printf", other).splitlines()
        )

    def changed_since(self, before):
        """The paths that were added, removed or altered, less folders that were only written in."""
        now = self.changes()
        paths = {path for path in before | now if before.get(path) != now.get(path)}
        return {path for path in paths if path in before or not _is_as_on_machine(path, now[path])}

    def try_play(self, *options, **variables):
        env = self.env | {
            "ANSIBLE_CONFIG": "/nonexistent.cfg",
            "ANSIBLE_NOCOLOR": "1",
            "ANSIBLE_PIPELINING": "1",
            "ANSIBLE_REMOTE_TMP": "/tmp/ansible",
            "ANSIBLE_CALLBACK_RESULT_FORMAT": "yaml",
        }
        given = json.dumps({f"slurmsync_{name}": value for name, value in variables.items()})
        argv = [*self.ansible, "-i", "host,", "-c", "local", "-e", given, *options]
        # The strictest umask, since slurm must be able to run what root installs.
        done = self.attempt(*argv, self.checkout / "ansible/playbook.yml", env=env, umask=0o077)
        return Play(done.returncode, " ".join(done.stdout.split()))

    def play(self, *options, **variables):
        play = self.try_play(*options, **variables)
        assert play.status == 0, play.out[-3000:]
        return play


def _is_as_on_machine(path, details):
    if not os.path.isdir(path):
        return False
    real = Path(path)
    return details == f"d {real.owner()}:{real.group()} {real.stat().st_mode & 0o7777:o}"
