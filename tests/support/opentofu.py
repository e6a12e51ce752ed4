"""Real OpenTofu and Google's real provider, on a copy of our module."""

import json
import re
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from tests.conftest import PRIVATE_NETWORK
from tests.support.admin_apis import AdminApis
from tests.support.site import ROOT

PREFIX = ROOT / ".cache" / "opentofu"
HEARTBEAT = "custom.googleapis.com/slurmsync/heartbeat"


class Deployment:
    """As the Toolkit makes one: the module's folder alone, called from a root module."""

    def __init__(self, folder, google):
        self.folder, self.google = folder, google
        shutil.copytree(ROOT / "terraform", folder / "module")
        mirror = json.dumps(str(folder / "mirror"))
        config = folder / "tofurc"
        config.write_text(f"provider_installation {{\nfilesystem_mirror {{ path = {mirror} }}\n}}")
        self._env = google.environ | {"HOME": str(folder), "TF_CLI_CONFIG_FILE": str(config)}
        self.set()
        self.run("get")
        self._mirror_provider()
        self.run("init")

    def _mirror_provider(self):
        """The package files it under Terraform's registry, and OpenTofu looks under its own."""
        address = re.search(r"provider\[(.*?)\]", self.run("providers"))[1]
        (packaged,) = PREFIX.glob("plugins/*/hashicorp/google")
        for program in packaged.glob("*/*/terraform-provider-*"):
            link = self.folder / "mirror" / address / program.relative_to(packaged)
            link.parent.mkdir(parents=True)
            link.symlink_to(program)

    def set(self, **settings):
        settings = {"source": "./module", "project_id": "p", "slurm_cluster_name": "c"} | settings
        root = {
            "module": {"slurmsync": settings},
            "output": {"all": {"value": "${module.slurmsync}"}},
        }
        (self.folder / "main.tf.json").write_text(json.dumps(root))

    def attempt(self, command, *arguments):
        return subprocess.run(
            [PREFIX / "bin/tofu", command, "-no-color", *arguments],
            cwd=self.folder,
            env=self._env,
            input="",
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=200,
            check=False,
        )

    def run(self, *arguments):
        done = self.attempt(*arguments)
        assert not self.google.problems, self.google.problems
        assert done.returncode == 0, done.stdout[-3000:]
        return done.stdout

    def apply(self, **settings):
        """Returns the module's outputs."""
        self.set(**settings)
        self.run("apply", "-auto-approve")
        return json.loads(self.run("output", "-json", "all"))

    def apply_as_second_cluster(self, **settings):
        """Also far quicker, since the provider polls a new descriptor for ten seconds."""
        name = f"projects/p/metricDescriptors/{HEARTBEAT}"
        self.google.resources[name] = {"name": name, "type": HEARTBEAT}
        return self.apply(create_heartbeat_metric=False, **settings)


@contextmanager
def deployment(folder):
    if not (PREFIX / "made-by").exists():
        pytest.skip("needs OpenTofu, which scripts/test fetches with micromamba, mamba or conda")
    if not PRIVATE_NETWORK:
        pytest.skip("needs root for a private network namespace: run `sudo scripts/test`")
    with AdminApis() as google:
        yield Deployment(folder, google)
