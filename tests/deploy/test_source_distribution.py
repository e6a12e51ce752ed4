"""The source distribution holds all that the manual tells an operator to use."""

import shutil
import subprocess
import sys
import tarfile

from tests.support.site import ROOT

FOLDERS = ("ansible", "docs", "scripts", "slurmsync", "terraform", "tests")
FILES = ("CHANGELOG.md", "MANIFEST.in", "README.md", "constraints.txt", "pyproject.toml")
# What tools leave in a checkout. Terraform's state and variables may hold secrets.
LITTER = (
    "ansible/.ansible/cache",
    "terraform/.terraform/providers/google",
    "terraform/terraform.tfstate",
    "terraform/terraform.tfstate.backup",
    "terraform/site.tfvars",
    "tests/__pycache__/conftest.pyc",
)


def copy_of_the_checkout(copy):
    litter = shutil.ignore_patterns(
        "__pycache__", ".ansible", ".terraform", "*.tfstate*", "*.tfvars"
    )
    for name in FOLDERS:
        if (ROOT / name).exists():
            shutil.copytree(ROOT / name, copy / name, ignore=litter)
    for name in FILES:
        if (ROOT / name).exists():
            shutil.copy(ROOT / name, copy)
    return copy


def add(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()


def files_in_the_archive(source, scratch, env):
    tools = scratch / "tools"
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-compile"]
    subprocess.run([*pip, "--target", tools, "setuptools"], env=env, check=True)
    build = "import sys, setuptools.build_meta as backend; backend.build_sdist(sys.argv[1])"
    env = env | {"PYTHONPATH": f"{tools}:{env['PYTHONPATH']}"}
    subprocess.run([sys.executable, "-c", build, scratch], cwd=source, env=env, check=True)
    with tarfile.open(next(scratch.glob("*.tar.gz"))) as archive:
        return {each.name.partition("/")[2]: each.mode for each in archive if each.isfile()}


def test_it_has_the_role_the_module_and_the_docs_but_no_litter(tmp_path, offline_pip):
    source = copy_of_the_checkout(tmp_path / "source")
    add(source / "terraform/new.tf")
    wanted = {str(path.relative_to(source)) for path in source.rglob("*") if path.is_file()}
    assert {"ansible/playbook.yml", "docs/alerts.yml", "docs/dashboard.json"} < wanted
    for name in LITTER:
        add(source / name)

    modes = files_in_the_archive(source, tmp_path, offline_pip)
    assert sorted(wanted - modes.keys()) == []
    assert sorted(modes.keys() & LITTER) == []
    assert modes["scripts/bundle"] & 0o100
