"""Giving the nodes of a real controller another size, beside jobs."""

import re

import pytest

from slurmsync.emulator.slurm import Size
from tests.support.bucket import publish
from tests.support.isolation import wait_for
from tests.support.rendered import boot, change, config_for
from tests.support.sizes import use_machine_type

ANY_SIZE = "SlurmdParameters=config_overrides"  # Every slurmd here has this machine's hardware.
BY_MACHINE_TYPE = {"CPUs": None, "CoresPerSocket": None}


@pytest.fixture
def site(rendered_site):
    return rendered_site


def publish_machine_type(site, size, machine_type, **features):
    config = config_for(site, size, ANY_SIZE, node=BY_MACHINE_TYPE)
    use_machine_type(site, config, "n", machine_type, **features)
    publish(site, config)


def cpus(slurm, name):
    return int(re.search(r"CPUTot=(\d+)", slurm.run("scontrol", "show", "node", name))[1])


@pytest.mark.on_slurm
@pytest.mark.parametrize(
    ("machine_type", "features", "new_cpus"),
    [("c2-standard-60", {}, 60), ("n2-standard-8", {"threadsPerCore": 1}, 4)],
)
def test_a_new_machine_type_waits_for_the_jobs(site, slurm, machine_type, features, new_cpus):
    publish_machine_type(site, 2, "n2-standard-8")
    assert site.sync().status == 0
    for name in ("c-n-0", "c-n-1"):
        boot(site, name)
    jobs = [slurm.submit(name, "--no-requeue") for name in ("c-n-0", "c-n-1")]
    site.run("hold", "c-n-1")

    publish_machine_type(site, 3, machine_type, **features)
    dry_run = site.run("--dry-run")
    assert f"(job {', '.join(jobs)})" in dry_run.out + dry_run.err
    assert [site.sync().status for _ in range(2)] == [0, 0]
    assert (list(slurm.jobs().values()), cpus(slurm, "c-n-0")) == (["RUNNING"] * 2, 8)
    assert ["DRAIN" in state for state in slurm.states().values()] == [True] * 3

    slurm.run("scancel", *jobs)
    slurm.wait_until("c-n-[0-1]", "IDLE", "DRAIN")
    assert (site.sync().status, cpus(slurm, "c-n-0")) == (0, new_cpus)
    assert "Aborting" not in (site.programs / "systemctl.out").read_text()


@pytest.mark.on_slurm("forky", "trixie")
def test_a_job_that_is_submitted_just_before_the_restart_does_not_start(site, slurm):
    publish_machine_type(site, 1, "n2-standard-8")
    assert site.sync().status == 0
    boot(site, "c-n-0")
    systemctl = site.programs / "systemctl"
    submit = "[ $1 = restart ] && sbatch -o /dev/null --no-requeue --wrap 'sleep 600' && sleep 3\n"
    systemctl.write_text(systemctl.read_text().replace("\n", f"\n{submit}", 1))

    publish_machine_type(site, 1, "c2-standard-60")
    assert (site.sync().status, cpus(slurm, "c-n-0")) == (0, 60)
    assert list(slurm.jobs().values()) == ["PENDING"]


@pytest.mark.on_slurm("forky", "trixie")
def test_an_old_vm_that_slurm_rejects_is_told_and_works_again_after_a_roll_back(site, slurm):
    assert change(site, 1).status == 0
    boot(site, "c-n-0", age=0)  # Of the template that the config has just named.

    change(site, 1, node={"RealMemory": 10**8})
    slurm.wait_until("c-n-0", "IDLE", "DRAIN", "INVALID_REG")
    site.sync()
    assert "Slurm rejects its VM" in site.run("status").out

    def is_back():
        site.sync()
        return slurm.states()["c-n-0"] == {"IDLE"}

    change(site, 1)
    wait_for(is_back, "the node to be undrained", 90)
    assert site.cloud.mutations() == []


@pytest.mark.on_slurm("forky", "trixie")
def test_the_model_aborts_the_jobs_that_the_real_controller_aborts(slurm):
    def start(sizes):
        lines = slurm.settings(GresTypes="gpu", SelectTypeParameters="CR_Core_Memory")
        lines += [ANY_SIZE, "PartitionName=p Nodes=ALL Default=YES"]
        gres = []
        for index, (cores, memory, gpus) in enumerate(sizes):
            size = f"CoresPerSocket={cores} RealMemory={memory} Gres=gpu:{gpus}"
            lines.append(
                f"NodeName=n{index} NodeAddr=127.0.0.1 Port={17000 + index} State=CLOUD {size}"
            )
            devices = ("null", "zero", "full")[:gpus]
            gres += [f"NodeName=n{index} Name=gpu File=/dev/{device}" for device in devices]
        slurm.conf.write_text("\n".join([*lines, ""]))
        slurm.conf.with_name("gres.conf").write_text("\n".join([*gres, ""]))
        slurm.start_controller()

    old = Size(cores=2, memory=1000, gpus=2)
    steps = {"cores": 1, "memory": 500, "gpus": 1}
    sizes = [
        old._replace(**{field: getattr(old, field) + sign * step})
        for field, step in steps.items()
        for sign in (1, -1)
    ]
    start([old] * len(sizes))
    slurm.boot(f"n[0-{len(sizes) - 1}]")
    options = "--exclusive", "--gres=gpu:2", "--mem=900", "--no-requeue"
    jobs = [slurm.submit(f"n{index}", *options) for index in range(len(sizes))]
    slurm.stop_controller()
    start(sizes)
    expected = [old.aborts_jobs(size) for size in sizes]
    wait_for(lambda: [slurm.jobs()[job] != "RUNNING" for job in jobs] == expected, "the aborts")
    slurm.reload()
    assert [slurm.jobs()[job] != "RUNNING" for job in jobs] == expected
