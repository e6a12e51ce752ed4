"""A preemption from start to finish, and holds, on the real controller."""

import signal
import time

import pytest

from tests.support.isolation import wait_for
from tests.support.site import cluster_config


@pytest.mark.on_slurm
def test_under_watch_a_preempted_job_requeues_and_runs_again_and_jobs_tells_it(
    slurm, make_real_site
):
    site = make_real_site(cluster_config(1))
    slurm.has_vms = True
    # With no SlurmdTimeout, a resumed node that misses one ping gets the next after 100 s.
    slurm.start("c-n-0", ReturnToService=0, SlurmdTimeout=45)
    slurm.boot("c-n-0")
    vm = site.add_vm("c-n-0", spot=True)
    job = slurm.submit("c-n-0")
    watch = site.start("watch")
    wait_for(lambda: site.calls("Operations.list"), "the first check")

    time.sleep(1)
    slurm.kill_slurmd("c-n-0")
    site.compute.halt(vm)
    began = time.monotonic()
    wait_for(lambda: "DOWN" in slurm.states()["c-n-0"], "the DOWN")  # RESERVED may show by then.
    assert time.monotonic() - began < 10
    wait_for(lambda: site.calls("start"), "the restart")
    watch.send_signal(signal.SIGTERM)
    out, err = watch.communicate(timeout=10)
    assert (watch.returncode, err) == (0, "")
    assert "Set c-n-0 DOWN: its Spot VM was preempted" in out
    assert site.run("jobs", "--json").json["jobs"][0]["state"] == "recovering"

    site.cloud.finish_operations()
    slurm.start_slurmd("c-n-0")
    steps = set()
    wait_for(lambda: steps.update(site.sync().steps()) or f"unclaim {job}" in steps, "the job", 60)
    assert slurm.jobs() == {job: "RUNNING"}
    assert site.run("wait", "c-n-0", "--timeout", "20s").status == 0
    steps |= site.sync().steps()
    assert steps - {f"expedite {job}"} == {"resume c-n-0", "start c-n-0", f"unclaim {job}"}
    (incident,) = site.run("jobs", "--json").json["jobs"]
    assert (incident["job"], incident["state"], incident["recoveries"]) == (job, "recovered", 1)
    assert incident["cause"] == "its Spot VM was preempted in us-central1-a"


@pytest.mark.on_slurm
def test_a_hold_outlasts_suspend_time(slurm, make_real_site):
    site = make_real_site(cluster_config(1))
    slurm.start("c-n-0", SuspendTime=4)
    slurm.boot("c-n-0")
    assert site.run("hold", "c-n-0", "--why", "looking").status == 0
    if slurm.version >= (23, 2):
        time.sleep(7)
        assert slurm.states()["c-n-0"] == {"IDLE", "DRAIN"}
    else:  # It cannot be told to spare a node, and clears the drain as it powers it down.
        slurm.wait_until("c-n-0", "IDLE", "POWERING_DOWN")
        assert site.sync().steps() == {"drain c-n-0"}
    assert slurm.reason("c-n-0").endswith(": looking")
    assert site.run("release", "c-n-0").status == 0
    assert "DRAIN" not in slurm.states()["c-n-0"]
    assert "lists every node of the config" in site.run("doctor").out
