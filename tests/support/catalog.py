"""What rendering looks up, in the emulator's catalog and on a controller's disk."""

import copy
import json

from slurmsync.config.section import Section
from slurmsync.engine.session import Options, Session
from slurmsync.features.reconfigure.render_files import render_files, render_topology
from slurmsync.host import Finished
from tests.support.site import sample_config

PASSWORD = "c0rrect-h0rse"
SECRET = {"db_name": "acct", "user": "dbd", "password": PASSWORD, "server_ip": "10.9.0.3:3307"}
A100S = [{"guestAcceleratorCount": 4, "guestAcceleratorType": "nvidia-tesla-a100"}]
MACHINE_TYPES = {
    "c2-standard-60": {"guestCpus": 60, "memoryMb": 245760},
    "n2-standard-32": {"guestCpus": 32, "memoryMb": 131072},
    "a2-highgpu-4g": {"guestCpus": 48, "memoryMb": 348160, "accelerators": A100S},
    # One CPU and little memory, so that a real slurmd on any machine measures up to it.
    "t2d-tiny-1": {"guestCpus": 1, "memoryMb": 1024},
}
_SMT = {"advancedMachineFeatures": {}}
_NO_SMT = {"advancedMachineFeatures": {"threadsPerCore": 1}}
_TEMPLATES = {
    **dict.fromkeys(["mpi", "later"], {"machineType": "c2-standard-60"} | _NO_SMT),
    **dict.fromkeys(["burst", "kube"], {"machineType": "n2-standard-32"} | _SMT),
    **dict.fromkeys(["gpu", "flex"], {"machineType": "a2-highgpu-4g"} | _NO_SMT),
}
LUA = """\
-- Scripts live in {scripts_dir}; {{}} is a table.
function slurm_job_submit() return slurm.SUCCESS end
function slurm_job_modify() return slurm.SUCCESS end
"""


def stock_catalog(cloud, config):
    """Whatever this config names. The samples' nodesets are known, and others are tiny."""
    catalog = cloud.catalog
    catalog.machine_types |= MACHINE_TYPES
    catalog.tpu_topologies |= {"v2-8": "2x2", "v3-8": "2x2", "v3-32": "4x4"}
    for name, nodeset in (config.get("nodeset") or {}).items():
        if link := nodeset.get("instance_template"):
            properties = _TEMPLATES.get(name, {"machineType": "t2d-tiny-1"})
            catalog.templates.setdefault(link.rpartition("/")[2], copy.deepcopy(properties))
    if config.get("cloudsql_secret"):
        secret = f"{config['slurm_cluster_name']}-slurm-secret-cloudsql"
        catalog.secrets.setdefault(secret, json.dumps(SECRET).encode())


class Renderer:
    """A controller with a sample cluster's scripts in place, and a new config to render."""

    def __init__(self, make_site, sample, version="22.05.8"):
        self.split = sample == "split"
        config = sample_config("split/local" if self.split else sample)
        self.site = make_site(config | {"google_app_cred_path": None})
        self.scripts, self.catalog = self.site.folder, self.site.cloud.catalog
        self.config = copy.deepcopy(config) | {"install_dir": None}
        self.etc = self.scripts / "etc"
        self.site.set(custom_scripts_dir=str(self.scripts / "custom"))
        self.site.commands.run = lambda argv: Finished(0, f"slurm {version}\n".encode())
        self.add("etc/job_submit.lua", LUA.format(scripts_dir=self.scripts))
        self.add("job_submit.lua.tpl", LUA)
        self.add("custom/task_prolog.d/task-prolog")
        for name in ("resume.py", "suspend.py", "resume_wrapper.sh", "suspend_wrapper.sh"):
            self.add(name)
        self.add("repair.py")
        stock_catalog(self.site.cloud, self.config)

    def add(self, name, text="#!/bin/sh\n"):
        path = self.scripts / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)

    def change(self, path, value):
        *outer, last = path.split(".")
        section = self.config
        for key in outer:
            section = section.setdefault(key, {})
        section[last] = value

    def readers(self):
        return Session(self.site.host, Options(str(self.site.config_path))).readers

    def render(self, hosts=None, readers=None):
        config, readers = Section(self.config, "new.yaml"), readers or self.readers()
        return render_files(readers, config, readers.cluster.release, self.etc, hosts or {})

    def files(self, hosts=None):
        return {file.name: file.content for file in self.render(hosts)}

    def topology(self, hosts):
        return render_topology(self.readers(), Section(self.config, "new.yaml"), hosts)

    def line(self, start, name="cloud.conf"):
        """The one line that starts so, or "" if there is none."""
        lines = [line for line in self.files()[name].splitlines() if line.startswith(start)]
        assert len(lines) <= 1, lines
        return "".join(lines)
