"""Jobs that Slurm's plain listings hide."""

import pytest

from tests.support.isolation import wait_for
from tests.support.site import cluster_config

pytestmark = pytest.mark.in_process


def one_node(slurm, make_real_site, **conf):
    site = make_real_site(cluster_config(0, 1))
    slurm.start("c-n-0", **conf)
    site.add_vm("c-n-0")
    slurm.boot("c-n-0")
    return site


@pytest.mark.on_slurm
def test_a_node_that_looks_idle_keeps_its_vm_for_a_suspended_job(slurm, make_real_site):
    site = one_node(slurm, make_real_site, SelectTypeParameters="CR_Core")
    site.set(drain_rules=[{"reason": "XID*", "action": "repair"}])
    slurm.run("scontrol", "suspend", job := slurm.submit("c-n-0"))
    slurm.update("c-n-0", "drain", "XID 79")
    assert "IDLE" in slurm.states()["c-n-0"]
    assert (site.sync().status, site.sync().status, site.calls("Faulty")) == (0, 0, [])
    slurm.run("scancel", job)
    wait_for(lambda: site.sync() and site.calls("Faulty"), "the report")


@pytest.mark.on_slurm
def test_a_task_that_is_requeued_among_its_waiting_siblings_is_told(slurm, make_real_site):
    site = one_node(slurm, make_real_site)
    array = slurm.run("sbatch", "--parsable", "-o/dev/null", "-a1-8", "--wrap=sleep 600").strip()
    wait_for(lambda: "RUNNING" in slurm.run("squeue", "-h", "-o%T"), "a task")
    slurm.kill_slurmd("c-n-0")
    site.compute.halt(site.vm("c-n-0"))
    site.sync()
    wait_for(lambda: set(slurm.run("squeue", "-h", "-o%T").split()) == {"PENDING"}, "the requeue")
    site.sync()
    assert {job["state"] for job in site.run("jobs", "--json").json["jobs"]} == {"recovering"}
    assert [job["address"] for job in site.run("jobs", "--json").json["jobs"]] == [f"{array}_1"]
    assert "preempted" in site.run("jobs", f"{array}_1").out
    assert site.run("jobs", f"{array}_8").status == 0
    records = set(slurm.run("squeue", "-h", "-r", "-o%A").split())
    assert site.run("jobs", array).out.count("of root: ") == len(records) < 8
