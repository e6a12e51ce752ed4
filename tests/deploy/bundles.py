"""The bundle, and the surroundings in which a start-up script installs it."""

import json
import platform
import re
import subprocess

from slurmsync.emulator.server import environ
from tests.support.site import ROOT


def make_bundle(folder, offline_pip, more_environment):
    """For this machine's Python. Its passes talk to the emulator."""
    emulated = environ(offline_pip["GCE_METADATA_HOST"])
    variables = {"slurmsync_environment": emulated | more_environment}
    (folder / "variables.yml").write_text(json.dumps(variables))
    python = subprocess.check_output(["/usr/bin/python3", "-V"], text=True)
    version = re.search(r"3\.\d+", python)[0]
    argv = [ROOT / "scripts/bundle", version, "bundle.tar.gz", "variables.yml"]
    this_machine = {"GLIBC": platform.libc_ver()[1], "ARCH": platform.machine()}
    as_published = {"PIP_NO_BINARY": "python-hostlist"}
    subprocess.run(argv, cwd=folder, env=offline_pip | this_machine | as_published, check=True)
    return folder / "bundle.tar.gz"


def at_boot(host, server):
    """The environment on a new VM, which reaches only the metadata server and Cloud Storage."""
    env = {key: host.env[key] for key in host.env if not key.startswith("PIP_")} | server.environ
    del env["PYTHONDONTWRITEBYTECODE"]  # Or its Ansible would be compiled anew for each task.
    return env
