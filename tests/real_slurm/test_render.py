"""A real slurmctld on the files rendered for each sample cluster."""

import re

import pytest

from tests.support.catalog import Renderer

MPI, BURST, GPU = "238160 30", "126832 32", "337560 24"
POD = "307200 96 2x24x2"
pytestmark = pytest.mark.on_slurm
SIZES = {
    "single-file": {
        "mpi": f"{MPI} 1x30x1",
        "burst": f"{BURST} 1x32x1",
        "gpu": f"{GPU} 1x24x1 gpu:4",
        "pod": POD,
    },
    "hybrid": {"burst": f"{BURST} 1x32x1"},
    "split": {
        **dict.fromkeys(["mpi", "later"], f"{MPI} 2x15x1"),
        **dict.fromkeys(["burst", "kube"], f"{BURST} 2x8x2"),
        **dict.fromkeys(["gpu", "flex"], f"{GPU} 1x24x1 gpu:4"),
        "pod": POD,
    },
}
# What lets a controller run in a temporary folder, with no munge, and show its cloud nodes.
OVERRIDDEN = (
    "SlurmctldHost|SlurmUser|AuthType|CredType|StateSaveLocation|SlurmctldPidFile|"
    "SlurmctldLogFile|MailProg|PrivateData"
)


def start(slurm, renderer, hosts=None):
    for file in renderer.render(hosts):
        text = re.sub(rf"^({OVERRIDDEN})=.*\n", "", file.content, flags=re.M)
        if slurm.version < (23, 2):
            text = re.sub(r" PowerDownOnIdle=\w+", "", text)
        (slurm.folder / file.name).write_text(text)
        if file.link:
            (slurm.folder / file.link).symlink_to(file.name)
    (slurm.folder / "job_submit.lua").write_text((renderer.etc / "job_submit.lua").read_text())
    overrides = [line for line in slurm.settings() if re.match(f"({OVERRIDDEN})=", line)]
    slurm.conf.write_text("\n".join([*overrides, slurm.conf.read_text()]))
    slurm.start_controller()


@pytest.mark.parametrize("sample", SIZES)
def test_the_controller_starts_and_reports_each_size(slurm, make_site, sample):
    renderer = Renderer(make_site, sample, slurm.release)
    start(slurm, renderer)
    prefix = renderer.config["slurm_cluster_name"] + "-"
    rows = slurm.run("sinfo", "-ahN", "-o", "%N %m %c %Xx%Yx%Z %G").replace(" (null)", "")
    sizes = set(re.findall(rf"^{prefix}(\w+)-\d+ (.*)$", rows, re.M))
    assert sizes == set(SIZES[sample].items())
    partitions = set(slurm.run("sinfo", "-ah", "-o", "%R").split())
    assert partitions - {"x-login"} == set(renderer.config["partitions"])


def test_the_controller_reads_physical_hosts_tpu_groups_and_an_emptied_partition(slurm, make_site):
    renderer = Renderer(make_site, "split", slurm.release)
    renderer.change("nodeset.flex.node_count_dynamic_max", 0)
    hosts = {"cedar-lab-mpi-0": "/p/q/a", "cedar-lab-gpu-1": "/p/q/b", "cedar-lab-mpi-1": "/p/r/a"}
    start(slurm, renderer, hosts)
    leaves = re.findall(r"Level=0 .*Nodes=(\S+)", slurm.run("scontrol", "show", "topology"))
    assert {
        "cedar-lab-gpu-1,cedar-lab-mpi-0",
        "cedar-lab-mpi-1",
        "cedar-lab-mpi-[2-7]",
        "cedar-lab-pod-[0-3]",
        "cedar-lab-pod-[4-7]",
    } < set(leaves)
    assert "TotalNodes=0" in slurm.run("scontrol", "show", "partition", "queued")
