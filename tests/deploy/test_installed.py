"""slurmsync installed outside the checkout, as users get it."""

import os
import pwd
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.site import cluster_config

pytestmark = pytest.mark.xdist_group("installed")  # They share one install.
# The distribution's, since the user slurm may not be allowed into the folder of ours.
SYSTEM_PYTHON = "/usr/bin/python3"


def install(folder, source, env, python=sys.executable):
    subprocess.run([python, "-m", "venv", "--without-pip", folder], check=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    subprocess.run([*pip, "install", "-q", "--no-compile", source], env=env, check=True)
    return folder / "bin/slurmsync"


@pytest.fixture(scope="module")
def from_wheel(checkout, offline_pip):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        source = shutil.copytree(checkout, folder / "source")
        build = [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, source]
        subprocess.run(build, env=offline_pip, check=True)
        shutil.rmtree(source)
        yield install(folder / "venv", next(folder.glob("*.whl")), offline_pip, SYSTEM_PYTHON)


def demo(program, folder):
    done = subprocess.run([program, "demo"], cwd=folder, capture_output=True, text=True, check=True)
    return done.stdout


def test_the_demo_runs_from_a_wheel(from_wheel, tmp_path):
    assert "Nothing is left to do" in demo(from_wheel, tmp_path)


def test_the_demo_runs_from_a_git_url(checkout, offline_pip, tmp_path):
    program = install(tmp_path / "venv", f"git+file://{checkout}", offline_pip)
    assert "Nothing is left to do" in demo(program, tmp_path)


@pytest.mark.parametrize("owner", ["slurm", "root"])
def test_passes_as_root_then_slurm_then_root(slurm, make_real_site, from_wheel, open_folder, owner):
    user = pwd.getpwnam("slurm")
    site = make_real_site(cluster_config(3))
    site.program = [from_wheel]
    sticky = open_folder / "tmp"
    sticky.mkdir()
    sticky.chmod(0o1777)
    site.set(pid_file=str(sticky / "slurmsync.pid"))
    for path in (site.folder, site.config_path, slurm.folder, slurm.folder / "state"):
        os.chown(path, user.pw_uid, user.pw_gid)
    shutil.chown(site.config_path, owner)
    site.config_path.chmod(0o640)
    slurm.start("c-n-[0-2]", SlurmUser="slurm")
    as_slurm = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}

    for index, who in enumerate([{"umask": 0o077}, as_slurm, {}]):
        slurm.update(f"c-n-{index}", "down", "broken")
        site.add_vm(f"c-old-{index}")
        result = site.run("--json", **who)
        assert (result.status, result.err) == (0, "")
        assert f"resume c-n-{index}" in result.steps("done")
        assert result.steps("requested") == {f"delete c-old-{index}"}
    made = [*site.state_dir.iterdir(), site.log_path, sticky / "slurmsync.pid"]
    assert {path.owner() for path in made} == {"slurm"}
