"""Interrupted jobs on the real controller, with no settings but those that a test names."""

import json
import time

import pytest

from tests.real_slurm.test_maintenance import reservations, script
from tests.support.healing import findings, steps_of
from tests.support.isolation import wait_for
from tests.support.restarts import has_run, lose, restart, stage, submit
from tests.support.site import cluster_config

QUICK = {"SchedulerParameters": "batch_sched_delay=0,sched_interval=1"}


@pytest.fixture
def site(make_real_site):
    return make_real_site(cluster_config(0, 3))


def shown(slurm, job, field):
    return slurm.run("squeue", "-h", "-tall", "-j", job, "-O", f"{field}:").strip()


def incident(site):
    (only,) = site.run("jobs", "--json").json["jobs"]
    return only


@pytest.mark.on_slurm
def test_under_cron_it_runs_again_in_the_same_pass_and_the_claim_goes(slurm, site):
    assert restart(site, "cron", has_rival=True).passes == 1
    assert "unclaim 1" in site.sync().steps()
    assert (reservations(slurm), slurm.jobs()) == ({}, {"1": "RUNNING", "2": "PENDING"})


@pytest.mark.on_slurm("forky")
class TestOnTheCurrentSlurm:
    pytestmark = pytest.mark.in_process

    def test_under_watch_it_runs_again_within_20_s_and_before_the_rival(self, site):
        assert restart(site, "watch", has_rival=True).seconds < 20

    def test_a_job_starts_after_the_boot_of_its_node_so_that_is_no_reboot_under_it(self, slurm):
        slurm.start("c-n-0")
        job = slurm.submit("c-n-0", wait=False)
        slurm.wait_for_job(job, "CONFIGURING")
        time.sleep(3)
        booted = time.time()
        slurm.start_slurmd("c-n-0")
        slurm.wait_for_job(job, "RUNNING", 60)
        started = slurm.run("env", "SLURM_TIME_FORMAT=%s", "squeue", "-h", "-j", job, "-o", "%S")
        assert int(started) >= int(booted)

    def test_a_job_that_slurm_expedites_is_not_kept_from_its_nodes(self, slurm, site):
        options = "cloud_reg_addrs,power_save_interval=1,enable_expedited_requeue"
        job, rival = stage(site, "--requeue=expedite", SlurmctldParameters=options, **QUICK)
        lose(site)
        site.sync()
        wait_for(lambda: has_run(slurm, job, 1), "the job to run again", 15)
        assert not has_run(slurm, rival)

    def test_a_spare_is_of_the_jobs_partition(self, slurm, site):
        partitions = ("PartitionName=p Nodes=c-n-[0-1] Default=YES", "PartitionName=q Nodes=c-n-2")
        stage(site, has_rival=False, partitions=partitions, **QUICK)
        lose(site)
        site.sync()
        assert "Nodes=c-n-[0-1] " in slurm.run("scontrol", "show", "reservation")

    def test_an_epilog_that_outlasts_the_pass_leaves_it_to_the_next(self, slurm, site):
        script(epilog := slurm.folder / "epilog", "sleep 8")
        job, rival = stage(site, Epilog=epilog, **QUICK)
        lose(site)
        assert "expedite 1" in site.sync().steps("waiting")
        slurm.wait_for_job(job, "PENDING")
        time.sleep(2)
        assert "expedite 1" in site.sync().steps()
        wait_for(lambda: has_run(slurm, job, 1), "the job to run again", 10)
        assert not has_run(slurm, rival)

    @pytest.mark.parametrize("state", ["RUNNING", "PENDING"])
    def test_a_claim_that_expires_with_the_job_in_it_does_no_harm(self, slurm, site, state):
        job, _ = stage(site, has_rival=False, **QUICK)
        if state == "PENDING":
            slurm.update("c-n-2", "drain", "mine")
        lose(site)
        site.sync()
        slurm.wait_for_job(job, state)
        assert shown(slurm, job, "Reservation") == "slurmsync_job_1"
        slurm.run("scontrol", "update", "reservationname=slurmsync_job_1", "endtime=now+2")
        wait_for(lambda: "RESERVED" not in slurm.states()["c-n-1"], "the claim to expire")
        time.sleep(6)
        assert (slurm.jobs()[job], shown(slurm, job, "PriorityLong") != "0") == (state, True)
        assert site.run("hand-back").status == 0
        assert (reservations(slurm), slurm.jobs()[job]) == ({}, state)

    def test_a_node_that_hangs_is_an_incident_and_the_job_is_not_left_to_wait(self, slurm, site):
        job, _ = stage(site, has_rival=False, SlurmdTimeout=6, **QUICK)
        site.sync()
        slurm.kill_slurmd("c-n-1")
        slurm.wait_for_job(job, "PENDING", 40)
        assert steps_of([site.sync()]) == ["claim 1", "comment 1", "expedite 1"]
        wait_for(lambda: has_run(slurm, job, 1), "the job to run again", 10)
        assert (incident(site)["lost_nodes"], "Not responding" in incident(site)["cause"]) == (
            "c-n-1",
            True,
        )

    @pytest.mark.parametrize(("name", "is_requeued"), [("c-n-0", True), ("c-n-1", False)])
    def test_a_host_error_between_two_passes(self, slurm, site, name, is_requeued):
        job, _ = stage(site, has_rival=False, **QUICK)
        site.sync()
        time.sleep(7)
        slurm.kill_slurmd(name)
        site.compute.halt(site.vm(name), "compute.instances.hostError")
        site.compute.set_status(site.vm(name), "RUNNING")
        slurm.start_slurmd(name)
        time.sleep(2)
        assert slurm.jobs()[job] == "RUNNING"
        first = site.sync()
        assert ("requeue 1" in first.steps(), "had a node reboot" in first.err) == (
            is_requeued,
            not is_requeued,
        )
        if is_requeued:
            wait_for(lambda: site.sync() and has_run(slurm, job, 1), "the job to run again")
        assert (incident(site)["lost_nodes"], name in shown(slurm, job, "admin_comment")) == (
            name,
            True,
        )

    def test_a_failed_prolog_is_told_and_the_job_then_counts_as_any_batch_job(self, slurm, site):
        script(prolog := slurm.folder / "prolog", f"[ ! -e {slurm.folder}/broken ]")
        first, _ = stage(site, has_rival=False, Prolog=prolog, AuthInfo="cred_expire=5", **QUICK)
        site.set(recovery="leave")
        slurm.run("scancel", first)
        (slurm.folder / "broken").touch()
        job = submit(slurm, "-w", "c-n-0", nodes=1)
        wait_for(lambda: "held" in shown(slurm, job, "Reason"), "the hold")
        site.sync()
        assert [each["names"] for each in findings(site) if each["kind"] == "job_held"] == [[job]]
        (slurm.folder / "broken").unlink()
        slurm.update("c-n-0", "resume")
        slurm.run("scontrol", "release", job)
        slurm.wait_for_job(job, "RUNNING")
        assert shown(slurm, job, "BatchFlag") == "2"
        lose(site)
        assert f"claim {job}" in site.sync().steps()

    @pytest.mark.parametrize(
        ("option", "name", "state", "times_told"),
        [
            ("--no-requeue", "c-n-1", "failed", 1),
            ("--no-kill", "c-n-0", "failed", 1),
            ("--no-kill", "c-n-1", "recovered", 0),
        ],
    )
    def test_jobs_that_slurm_does_not_requeue(self, slurm, site, option, name, state, times_told):
        stage(site, option, has_rival=False, **QUICK)
        lose(site, name)
        said = [site.sync().err]
        wait_for(lambda: slurm.jobs()["1"] != "COMPLETING", "the job's end")
        said += [site.sync().err, site.sync().err]
        assert (incident(site)["state"], "".join(said).count("Job 1 of user root")) == (
            state,
            times_told,
        )
        assert reservations(slurm) == {}

    def test_a_sites_json_stays_valid_and_an_arrays_other_task_is_left_alone(self, slurm, site):
        slurm.has_vms = True
        stage(site, has_rival=False, **QUICK)
        slurm.run("scancel", "1")
        array = submit(slurm, "--array=0-1", nodes=1)
        wait_for(lambda: list(slurm.jobs().values()).count("RUNNING") == 2, "both tasks")
        time.sleep(1)
        slurm.run("scontrol", "update", f"jobid={array}_1", 'admincomment={"team": "a b"}')
        lose(site, shown(slurm, f"{array}_1", "NodeList"))
        assert f"expedite {array}" in site.sync().steps()
        wait_for(lambda: has_run(slurm, array, 1), "the task to run again", 10)
        comment = json.loads(shown(slurm, f"{array}_1", "admin_comment"))
        assert (comment["team"], comment["slurmsync"].startswith("slurmsync: lost")) == (
            "a b",
            True,
        )
        assert shown(slurm, f"{array}_0", "Reservation") == "(null)"
