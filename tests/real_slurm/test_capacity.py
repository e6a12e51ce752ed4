"""What the real controller leaves of a failed boot, and of a reservation far ahead."""

import time

import pytest

from slurmsync.emulator.protocol import stamp
from tests.support.site import cluster_config, nodeset

pytestmark = [pytest.mark.in_process, pytest.mark.on_slurm("forky")]

THREE = "c-n-[0-2]"


def findings(site):
    return site.run("status", "--json").json["findings"]


@pytest.mark.parametrize("script", ["Prolog", "Epilog"])
def test_a_script_that_fails_in_an_exclusive_partition_rests_it(slurm, make_real_site, script):
    partition = {"partition_nodeset": ["n"], "enable_job_exclusive": True}
    site = make_real_site(cluster_config(4, partitions={"p": partition}))
    (path := site.folder / "fails").write_text("#!/bin/sh\nexit 1\n")
    path.chmod(0o755)
    exclusive = ["PartitionName=p Nodes=ALL Default=YES PowerDownOnIdle=YES"]
    slurm.start("c-n-[0-3]", exclusive, **{script: path})
    for index in range(3):
        slurm.start_slurmd(f"c-n-{index}")
    slurm.wait_until(THREE, "IDLE")
    for index in range(3):
        slurm.submit(f"c-n-{index}", command="true", wait=False)
    slurm.wait_until(THREE, "IDLE", "POWERING_DOWN")
    slurm.kill_slurmd(THREE)
    site.sync()
    site.sync()
    finding, *held = sorted(findings(site), key=lambda each: each["kind"] == "job_held")
    assert [each["kind"] for each in held] == ["job_held"] * (script == "Prolog")
    assert (finding["severity"], f"{script} error" in finding["text"]) == ("warning", True)
    assert all("DRAIN" in state for state in slurm.states().values())


@pytest.mark.parametrize("words", ["Force clear booting state", "any other words"])
def test_boots_that_the_resume_program_clears_rest_the_nodeset(slurm, make_real_site, words):
    site = make_real_site(cluster_config(7))
    slurm.start("c-n-[0-6]")
    site.sync()
    slurm.update("c-n-[4-6]", "power_down_force", "a person tidies up")
    slurm.wait_until("c-n-[4-6]", "IDLE", "POWERING_DOWN")
    assert site.sync().json["notices"] == []

    slurm.submit(THREE, wait=False)
    slurm.wait_until(THREE, "ALLOCATED", "POWERING_UP")
    slurm.update(THREE, "down", words)
    slurm.update(THREE, "power_down")
    slurm.wait_until(THREE, "IDLE", "POWERING_DOWN")
    assert f"boots that got no VM ({words}). slurmsync has drained" in site.sync().err
    assert "DRAIN" in slurm.states()["c-n-3"]


def test_a_node_whose_host_is_reported_outlasts_the_idle_timer(slurm, make_real_site):
    site = make_real_site(cluster_config(2, login_groups={}))
    slurm.start("c-n-[0-1]", SuspendTime=6)
    slurm.boot("c-n-[0-1]")
    for name in ("c-n-0", "c-n-1"):
        site.add_vm(name)
    slurm.update("c-n-0", "drain", "XID")
    assert "report_host c-n-0" in site.sync().steps()
    slurm.reload()
    slurm.wait_until("c-n-1", "IDLE", "POWERING_DOWN")
    time.sleep(2)
    assert slurm.states()["c-n-0"] == {"IDLE", "DRAIN"}


def test_maintenance_far_ahead_is_told_with_a_cure_that_works(slurm, make_real_site):
    keyed = nodeset(0, 1, enable_maintenance_reservation=True)
    site = make_real_site(cluster_config(nodeset={"n": keyed}))
    slurm.start("c-n-0", SchedulerParameters="batch_sched_delay=0,bf_interval=1")
    slurm.boot("c-n-0")
    vm, start = site.add_vm("c-n-0"), int(time.time()) + 80 * 86400
    site.cloud.capacity.announce(vm, start)
    for hours in (4, 6):
        vm["resourceStatus"]["upcomingMaintenance"]["windowEndTime"] = stamp(start + hours * 3600)
        site.sync()
        assert f"EndTime={start + hours * 3600} " in slurm.run("scontrol", "show", "reservation")
    assert site.sync().steps() == set()
    (finding,) = findings(site)
    endless = slurm.submit("c-n-0", wait=False)
    slurm.run(*finding["text"].split("`")[-2].split())
    slurm.submit("c-n-0")
    assert (slurm.jobs()[endless], site.sync().json["notices"]) == ("PENDING", [])
