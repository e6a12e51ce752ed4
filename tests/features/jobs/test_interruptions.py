"""Every interruption is an incident, whoever set the node DOWN."""

import json

import pytest

from tests.support.healing import findings, static_site, steps_of, told

BOTH = ["c-n-0", "c-n-1"]


@pytest.fixture
def site(make_site):
    return static_site(make_site, 3)


def losses(site, *arguments):
    jobs = site.run("jobs", "--json", *arguments).json["jobs"]
    return [(loss["lost_nodes"], loss["cause"]) for job in jobs for loss in job["losses"]]


def days(site, number):
    site.world.clock.sleep(number * 86400)
    site.world.tick()


def host_error(site, name):
    """Over between two passes, and Slurm does not notice."""
    site.slurm.overlooked_reboots.add(name)
    site.compute.restart_seconds = 10
    site.compute.halt(site.vm(name), "compute.instances.hostError")
    site.world.advance(60)


def test_a_node_hangs_under_a_job_of_six_days(site):
    site.slurm.submit(BOTH)
    days(site, 6)
    site.world.hang("c-n-1")
    site.minutes(8)
    (job,) = site.run("jobs", "--json").json["jobs"]
    assert (job["lost_nodes"], round(job["node_hours_lost"])) == ("c-n-1", 288)
    assert job["cause"] == "its VM runs, but its slurmd does not answer (Not responding)"


@pytest.mark.parametrize(("ending", "is_incident"), [("COMPLETED", False), ("FAILED", True)])
def test_a_job_that_ends_just_before_its_node_is_seen_to_be_lost(site, ending, is_incident):
    job = site.slurm.submit(BOTH)
    site.minutes(1)
    site.slurm.end(job, ending)
    site.minutes(1)
    site.compute.halt(site.vm("c-n-1"))
    site.minutes(3)
    assert len(losses(site)) == is_incident


def test_a_user_who_requeues_a_job_makes_no_incident(site):
    job = site.slurm.submit(BOTH)
    site.slurm.update("c-n-2", "down", "mine")
    site.minutes(1)
    site.slurm.interrupt(job)
    assert (steps_of(site.minutes(4)), losses(site)) == ([], [])


class TestARebootUnderAJob:
    def test_of_another_node_it_is_recorded_and_told_and_the_job_runs_on(self, site):
        job = site.slurm.submit(BOTH)
        site.minutes(2)
        host_error(site, "c-n-1")
        assert steps_of(site.minutes(5)) == ["comment 1"]
        assert (job.restarts, losses(site)) == (0, [("c-n-1", "its VM rebooted by itself")])
        assert told(site) == [("open", "job_lost", "warning")]

    def test_of_its_batch_host_it_is_requeued_and_runs_again_first(self, site):
        rival = site.slurm.submit(BOTH, not_before=site.world.clock.now() + 1)
        job = site.slurm.submit(BOTH)
        site.minutes(2)
        host_error(site, "c-n-0")
        steps = steps_of(site.minutes(5))
        assert (steps.count("requeue 2"), job.restarts, job.state, rival.state) == (
            1,
            1,
            "RUNNING",
            "PENDING",
        )
        (incident,) = site.run("jobs", "--json").json["jobs"]
        assert (
            len(incident["losses"]),
            incident["recoveries"],
            incident["node_hours_lost"] > 0,
        ) == (1, 1, True)

    def test_a_reset_by_a_person_is_confirmed_by_its_operation(self, site):
        job, vm = site.slurm.submit(BOTH), site.vm("c-n-0")
        site.minutes(2)
        site.compute.record("reset", site.compute.key(vm), vm["id"], "ana@example.com")
        site.slurm.nodes["c-n-0"].slurmd_started = site.world.clock.now()
        site.minutes(1)
        assert job.restarts == 1

    def test_what_google_does_not_confirm_ends_no_job(self, site):
        job = site.slurm.submit(BOTH)
        site.minutes(2)
        site.slurm.nodes["c-n-0"].slurmd_started = site.world.clock.now()
        site.minutes(3)
        assert (job.restarts, len(losses(site))) == (0, 1)

    def test_nor_does_a_restart_before_the_job_with_a_clock_that_jumps(self, site):
        host_error(site, "c-n-0")
        job = site.slurm.submit(BOTH)
        site.minutes(1)
        site.put_clock_ahead(7200)
        site.minutes(3)
        assert (job.restarts, losses(site)) == (0, [])

    def test_a_job_that_cannot_be_requeued_is_told_to_be_dead(self, site):
        job = site.slurm.submit(BOTH, requeue=False)
        site.minutes(2)
        host_error(site, "c-n-0")
        assert "still shows it as RUNNING, but it does no work" in site.minutes(3)[0].err
        assert (job.state, site.run("jobs", "--json").json["jobs"][0]["state"]) == (
            "RUNNING",
            "failed",
        )
        assert told(site) == [("open", "job_lost", "warning")]


def test_each_loss_has_its_own_time_node_and_cause(site):
    site.slurm.submit(BOTH)
    site.compute.halt(site.vm("c-n-0"))
    site.minutes(5)
    days(site, 5)
    site.compute.halt(site.vm("c-n-1"), "compute.instances.guestTerminate")
    site.minutes(5)
    first = "c-n-0", "its Spot VM was preempted in us-central1-a"
    second = "c-n-1", "its VM was shut down from inside in us-central1-a"
    assert (losses(site), losses(site, "--since", "12h")) == ([first, second], [second])
    totals = site.run("jobs", "--json", "--since", "12h").json["totals"]
    assert (totals["recoveries"], round(totals["node_hours_lost"])) == (1, 240)


def test_a_job_that_dies_with_its_node_is_told_once(site):
    site.slurm.submit(BOTH, requeue=False)
    site.compute.halt(site.vm("c-n-0"))
    said = "".join(each.err for each in site.minutes(5))
    loss = "c-n-0: its Spot VM was preempted in us-central1-a"
    assert said.count(f"Job 1 of user user failed when it lost a node ({loss})") == 1


def test_a_job_that_slurm_holds_after_a_failed_launch(site):
    job = site.slurm.submit(BOTH, hold="launch failed requeued held")
    site.slurm.submit(BOTH, hold="JobHeldUser")
    site.slurm.update("c-n-0", "drain", "Prolog error")
    site.minutes(8)
    (finding,) = findings(site)
    assert (finding["names"], "scontrol release" in finding["cure"]) == (["1"], True)
    job.hold = ""
    site.minutes(2)
    assert [turn for turn, kind, _ in told(site) if kind == "job_held"] == ["open", "close"]


class TestTheComment:
    @pytest.fixture
    def job(self, site):
        site.compute.start_errors["c-n-0"] = "QUOTA_EXCEEDED"
        return site.slurm.submit(BOTH)

    def test_it_is_written_again_after_the_resume_program(self, site, job):
        site.compute.halt(site.vm("c-n-0"))
        site.minutes(3)
        ours, job.comment = job.comment, "GCP Error: no capacity"
        site.minutes(2)
        assert job.comment == f"GCP Error: no capacity; {ours}"

    @pytest.mark.parametrize("theirs", ['{"cost": 1.10, "by": "é"}', "{}", "[1]", "[ ] "])
    def test_a_sites_json_stays_valid_and_as_it_was_written(self, site, job, theirs):
        job.comment = theirs
        site.minutes(1)
        for name in BOTH:
            site.compute.start_errors.clear()
            site.slurm.update(name, "down", 'a "bad" \\ one')
            site.minutes(1)
            site.slurm.update(name, "resume")
            site.minutes(4)
        assert job.comment.startswith(theirs.strip()[:-1])
        assert (json.dumps(json.loads(job.comment)).count("slurmsync: lost"), job.restarts) == (
            2,
            2,
        )
