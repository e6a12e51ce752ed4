"""A controller as Cluster Toolkit makes it: slurmdbd, MariaDB, munge, and the user slurm."""

import itertools
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from tests.support.accounting import CONTROLLER_LINES, Accounting
from tests.support.isolation import wait_for
from tests.support.site import ROOT

MUNGED = Path("/usr/sbin/munged")
USER = "daemon"  # An ordinary one. Slurm reserves nothing for the user `nobody`.
CURE = "sacctmgr -i add user slurm account=root"
# In the tests' own /run, so that no clean-up of a temporary folder can follow these mounts.
_CHECKOUT, _LIBRARIES = Path("/run/for-slurm/checkout"), Path("/run/for-slurm/libraries")


def as_user(name):
    return ["/usr/bin/setpriv", f"--reuid={name}", f"--regid={name}", "--clear-groups"]


class Services:
    """munged, MariaDB and slurmdbd, which many controllers can use in turn."""

    def __init__(self, owner):
        """They end with the daemons of `owner`, a RealSlurm."""
        self._socket = _start_munged(owner)
        self._numbers = itertools.count()
        munge = {"AuthType": "auth/munge", "AuthInfo": f"socket={self._socket}"}
        Accounting(owner, SlurmUser="slurm", **munge)

    def for_a_new_cluster(self):
        """Settings for slurm.conf. Each cluster has associations and jobs of its own."""
        return dict(line.split("=") for line in CONTROLLER_LINES) | {
            "ClusterName": f"test{next(self._numbers)}",
            "SlurmUser": "slurm",
            "AuthType": "auth/munge",
            "CredType": "cred/munge",
            "AuthInfo": f"socket={self._socket}",
            "AccountingStoragePass": self._socket,
        }


def _start_munged(owner):
    (folder := owner.folder / "munge").mkdir()
    (folder / "key").write_bytes(os.urandom(128))
    (folder / "key").chmod(0o600)
    files = [f"--{name}-file={folder / name}" for name in ("key", "pid", "seed")]
    owner.daemon("munged", MUNGED, "--foreground", f"--socket={folder}/socket", *files)
    wait_for((folder / "socket").exists, "munged")
    return folder / "socket"


def hand_to_slurm(site):
    """From now on slurmsync runs as the user slurm, who owns its files and the controller's."""
    # The folders above the checkout and its virtual environment may be closed to that user.
    for source, target in ((ROOT, _CHECKOUT), (sysconfig.get_path("purelib"), _LIBRARIES)):
        if not target.exists():
            target.mkdir(parents=True)
            subprocess.run(["mount", "-n", "--bind", "-o", "ro", source, target], check=True)
    site.env["PYTHONPATH"] = f"{_CHECKOUT}/tests/support/guard:{_CHECKOUT}:{_LIBRARIES}"
    site.program = [*as_user("slurm"), os.path.realpath(sys.executable), "-m", "slurmsync"]
    for folder in (site.folder, site.slurm.folder):
        for path in (folder, *folder.rglob("*")):
            shutil.chown(path, "slurm")
