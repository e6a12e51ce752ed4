"""A hold keeps its promise on the real controller."""

import re
import time

import pytest

from tests.support.isolation import wait_for
from tests.support.rendered import boot, change
from tests.support.site import cluster_config

pytestmark = pytest.mark.in_process


def excluded(slurm):
    return re.search(r"SuspendExcNodes *= (\S+)", slurm.run("scontrol", "show", "config"))[1]


@pytest.mark.on_slurm("forky", "trixie")
def test_a_held_node_keeps_its_vm_through_reloads_and_restarts(rendered_site, slurm):
    site = rendered_site
    assert change(site, 2, split=True, suspend_time=6).status == 0
    before = (site.folder / "etc/cloud.conf").read_text()
    assert site.run("hold", "c-n-0").out.count("\n") == 1
    vm = boot_held(site, "c-n-0")
    boot(site, "c-n-1")
    slurm.wait_until("c-n-1", "IDLE", "POWERING_DOWN")  # So the held one is past SuspendTime.

    slurm.reload()
    vm["resourceStatus"] = {"physicalHost": "/hall/rack/1"}
    assert "place c-n-0" in site.sync().steps()
    assert "restart slurmctld" in change(site, 3, split=True, suspend_time=6).steps()
    time.sleep(3)
    assert slurm.states()["c-n-0"] == {"IDLE", "DRAIN"}

    assert site.run("release", "c-n-0").status == 0
    slurm.wait_until("c-n-0", "IDLE", "POWERING_DOWN")
    assert "SuspendExcNodes" not in before + (site.folder / "etc/cloud.conf").read_text()


def boot_held(site, name):
    vm = site.add_vm(name)
    site.slurm.update(name, "power_up")
    site.slurm.wait_until(name, "IDLE", "DRAIN", "POWERING_UP")
    site.slurm.start_slurmd(name)
    site.slurm.wait_until(name, "IDLE", "DRAIN")
    return vm


@pytest.mark.on_slurm("forky", "trixie")
def test_a_held_node_that_became_static_stays_excluded_after_its_release(rendered_site, slurm):
    site = rendered_site
    assert change(site, 2).status == 0
    boot(site, "c-n-0")
    site.run("hold", "c-n-[0-1]")
    assert excluded(slurm) == "c-n-[0-1]"
    assert change(site, 1, static=1).status == 0
    assert site.run("release", "--all").status == 0
    assert (site.sync().status, excluded(slurm)) == (0, "c-n-0")
    slurm.reload()
    assert excluded(slurm) == "c-n-0"


@pytest.mark.on_slurm
def test_holding_all_nodes_does_not_end_a_job_whose_node_boots(slurm, make_real_site):
    site = make_real_site(cluster_config(2))
    slurm.start("c-n-[0-1]")
    job = slurm.submit("c-n-0", "--no-requeue", wait=False)
    wait_for(lambda: "POWERING_UP" in slurm.states()["c-n-0"], "the boot")
    site.add_vm("c-n-0", age=0)
    assert "c-n-0 is booting for a job, and is drained once" in site.run("hold", "--all").out
    assert site.sync().steps("waiting") == {"drain c-n-0"}
    slurm.start_slurmd("c-n-0")
    wait_for(lambda: "drain c-n-0" in site.sync().steps(), "the drain")
    slurm.wait_for_job(job, "RUNNING", 60)
    assert "DRAIN" in slurm.states()["c-n-0"]


@pytest.mark.on_slurm("forky", "trixie")
def test_an_exclusive_partition_takes_no_held_vm_and_the_rest_is_told(slurm, make_real_site):
    partition = {"partition_nodeset": ["n"], "enable_job_exclusive": True}
    site = make_real_site(cluster_config(4, login_groups={}, partitions={"p": partition}))
    site.set(nodesets={"n": {"checks": ["/bin/true"]}})
    slurm.start("c-n-[0-3]", ["PartitionName=p Nodes=ALL Default=YES PowerDownOnIdle=YES"])
    slurm.boot("c-n-[0-3]")
    for index in range(4):
        site.add_vm(f"c-n-{index}")
    job = slurm.submit("c-n-[0-1]")
    slurm.update("c-n-[1,3]", "drain", "XID")

    assert site.run("hold", "c-n-[0,2]").out.count("\n") == 1
    result = site.sync()
    told = {tuple(each["names"]): each["text"] for each in result.json["notices"]}
    assert [site.vm(f"c-n-{n}").get("deletionProtection") for n in (0, 1)] == [True, None]
    assert "The faulty host would then go unreported" in told["c-n-1",]
    assert told[()].startswith("The checks of nodeset n never run")
    # Where no job has marked a node, both work.
    assert result.steps() == {"report_host c-n-3", "protect c-n-[0,2]"}
    slurm.run("scancel", job)
    slurm.wait_until("c-n-[0-1]", "IDLE", "POWERING_DOWN")
    assert slurm.states()["c-n-2"] == {"IDLE", "DRAIN"}
    assert "drain c-n-0" in site.sync().steps()  # Slurm has cleared the hold's drain.
    site.run("release", "--all")
    site.sync()
    assert site.vm("c-n-0")["deletionProtection"] is False


@pytest.mark.on_slurm("forky")
def test_a_sites_own_exclusions_in_every_form_outlast_a_hold_and_a_reload(slurm, make_real_site):
    site = make_real_site(cluster_config(4))
    slurm.start("c-n-[0-3]")
    plain, cloud = slurm.conf.read_text(), slurm.conf.with_name("cloud.conf")
    cloud.write_text("SuspendExcNodes=c-n-3\n")
    for lines, expected in [
        ('SuspendExcNodes="c-n-0"', "c-n-0,c-n-1"),
        ("SuspendExcNodes=c-n-[0-2]:1", "c-n-[0-2]:1,c-n-1"),
        ("include cloud.conf\nSuspendExcNodes=c-n-0 # ours\r", "c-n-0,c-n-1"),
        ("SuspendExcNodes=c-n-0\ninclude cloud.conf", "c-n-3,c-n-1"),
        ("SuspendExcNodes=c-n-2,\\\nc-n-3", "c-n-2,c-n-3"),
    ]:
        slurm.conf.write_bytes(content := f"{plain}{lines}\n".encode())
        slurm.reload()
        said = site.run("hold", "c-n-1").out
        slurm.reload()
        assert (excluded(slurm), "one plain line" in said) == (expected, "c-n-1" not in expected)
        assert site.run("release", "c-n-1").status == 0
        assert (slurm.conf.read_bytes(), cloud.read_text()) == (content, "SuspendExcNodes=c-n-3\n")


@pytest.mark.on_slurm("forky", "trixie")
def test_a_held_node_takes_no_job_when_a_persons_down_ends_by_itself(slurm, make_real_site):
    site = make_real_site(cluster_config(1))
    slurm.start("c-n-0")
    slurm.boot("c-n-0")
    site.add_vm("c-n-0")
    slurm.update("c-n-0", "down", "flaky NVLink")
    site.run("hold", "c-n-0")
    job = slurm.submit("c-n-0", wait=False)

    slurm.kill_slurmd("c-n-0")
    slurm.start_slurmd("c-n-0")
    slurm.wait_until("c-n-0", "IDLE", "DRAIN")
    assert (slurm.jobs()[job], slurm.reason("c-n-0")) == ("PENDING", "flaky NVLink")
