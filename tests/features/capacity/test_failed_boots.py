"""Which boots count as failed, when a nodeset rests, and what a person is told."""

import pytest

from tests.support.site import cluster_config

pytestmark = pytest.mark.slow

ZONE, STOCKOUT = "us-central1-a", "ZONE_RESOURCE_POOL_EXHAUSTED"
NO_ROLE = (
    "SERVICE_ACCOUNT_ACCESS_DENIED: The user does not have access to service account "
    "'compute-nodes@larch-hpc-4821.iam.gserviceaccount.com'.  User: "
    "'controller@larch-hpc-4821.iam.gserviceaccount.com'.  Ask a project owner to grant you the "
    "iam.serviceAccountUser role on the service account"
)
NO_PERMISSION = "Required 'compute.images.useReadOnly' permission for 'projects/q/global/images/i'"
NO_IMAGE = "The resource 'projects/q/global/images/family/hpc' was not found"
NO_SUBNETWORK = "The resource 'projects/p/regions/us-central1/subnetworks/net' was not found"


def findings(site):
    return site.run("status", "--json").json["findings"]


def is_resting(site):
    return any(
        "DRAIN" in node.flags and "resting" in node.reason for node in site.slurm.nodes.values()
    )


def run_until(site, condition, minutes, step=1):
    for _ in range(0, minutes, step):
        site.sync()
        if condition():
            return
        site.world.advance(60 * step)
    pytest.fail(f"it did not happen in {minutes} minutes")


def clear_boots_as(site, words):
    """As the newer resume program does in a stockout."""

    def resume(name):
        site.slurm.update(name, "down", words)
        site.slurm.update(name, "power_down")

    site.slurm.resume_program = resume


class TestSlowFailures:
    @pytest.fixture
    def site(self, make_site):
        site = make_site(cluster_config(0, static=1))
        site.slurm.resume_timeout = 1200
        site.world.never_registers.add("c-n-0")
        return site

    def test_failures_in_a_row_count_and_the_finding_stands_until_the_node_works(self, site):
        run_until(site, lambda: is_resting(site), 80, step=2)
        assert len(site.compute.operations) == 3
        for _ in range(20):
            site.world.advance(120)
            assert "failed because of boots that timed out. slurmsync has drained" in str(
                site.sync().json["notices"]
            )
        site.world.never_registers.clear()
        run_until(site, lambda: site.state("c-n-0") == "IDLE", 60, step=2)
        assert site.minutes(2)[-1].json["notices"] == []

    def test_a_boot_that_works_ends_the_row(self, site):
        site.set(rest_after=2)
        site.minutes(2)
        site.world.advance(1300)
        site.world.never_registers.clear()
        run_until(site, lambda: site.state("c-n-0") == "IDLE", 10)
        site.world.advance(3600)
        site.world.never_registers.add("c-n-0")
        site.slurm.update("c-n-0", "power_down")
        for _ in range(17):
            site.sync()
            site.world.advance(120)
            assert not is_resting(site)


class TestBootsWithoutAVm:
    @pytest.mark.parametrize("words", ["Force clear booting state", "any other words"])
    @pytest.mark.parametrize("static", [0, 3])
    def test_one_that_the_resume_program_clears_has_failed(self, make_site, words, static):
        site = make_site(cluster_config(4, static=static))
        clear_boots_as(site, words)
        site.sync()
        for index in range(static, 3):
            site.slurm.submit([f"c-n-{index}"])
        site.world.advance(60)
        site.sync()
        assert is_resting(site)
        (finding,) = findings(site)
        assert (finding["severity"], words in finding["text"]) == ("info", True)

    def test_one_that_left_no_reason_has_failed(self, site):
        site.slurm.resume_program = lambda name: None
        site.slurm.submit(["c-n-0", "c-n-1", "c-n-2"])
        site.minutes(2)
        for index in range(3):
            site.force(f"c-n-{index}", "IDLE+POWERED_DOWN")
        assert "failed because of boots that got no VM" in site.sync().err

    def test_a_persons_power_down_of_nodes_that_ran_is_no_failure(self, site):
        site.up(0, 1, 2)
        site.slurm.submit(["c-n-0", "c-n-1", "c-n-2"])
        site.sync()
        for index in range(3):
            site.slurm.update(f"c-n-{index}", "power_down_force", "new image")
        site.world.advance(60)
        assert [result.json["notices"] for result in site.minutes(3)] == [[]] * 3

    def test_a_boot_that_came_and_went_between_two_passes_is_no_failure(self, site):
        site.slurm.suspend_time = 10
        for index in range(3):
            site.slurm.update(f"c-n-{index}", "power_up")
        site.sync()
        site.world.advance(120)
        assert (site.state("c-n-0"), site.sync().json["notices"]) == ("IDLE+POWERING_DOWN", [])


@pytest.mark.parametrize("trial_has_worked", [False, True])
def test_boots_from_before_a_rest_do_not_count_against_its_trial(site, trial_has_worked):
    site.slurm.resume_timeout = 600
    for index in range(3, 6):
        site.world.never_registers.add(f"c-n-{index}")
        site.slurm.update(f"c-n-{index}", "power_up")
    for index in range(3):
        site.compute.start_errors[f"c-n-{index}"] = STOCKOUT
        site.slurm.update(f"c-n-{index}", "power_up")
    site.world.advance(10)
    assert "undrain c-n-0" in site.minutes(6)[-1].steps()
    site.compute.start_errors.clear()
    if trial_has_worked:
        site.slurm.submit(["c-n-0"])
    results = site.minutes(7)
    assert not any("timed out" in str(result.json["notices"]) for result in results)
    assert "DRAIN" not in site.state("c-n-0")
    assert is_resting(site) is not trial_has_worked


class TestCausesForAPerson:
    @pytest.mark.parametrize(
        ("words", "cure"),
        [
            (NO_ROLE, "Grant roles/iam.serviceAccountUser"),
            (NO_PERMISSION, "Grant compute.images.useReadOnly"),
            (NO_IMAGE, "Correct the image"),
            (NO_SUBNETWORK, "Correct the nodeset's template"),
        ],
        ids=["role", "permission", "image", "subnetwork"],
    )
    def test_the_first_refusal_is_a_warning_with_its_own_cure(self, site, words, cure):
        site.compute.start_errors[ZONE] = words
        site.slurm.submit(["c-n-0"])
        site.minutes(2)
        (finding,) = findings(site)
        assert (finding["severity"], cure in finding["text"]) == ("warning", True)
        assert "more zones" not in finding["cure"]

        site.minutes(12)
        assert [each["id"] for each in findings(site)] == [finding["id"]]
        site.compute.start_errors.clear()
        run_until(site, lambda: not findings(site), 30)
        assert site.state("c-n-0") == "ALLOCATED"

    def test_the_warning_outlasts_a_rest_that_no_job_has_tested(self, site):
        site.compute.start_errors[ZONE] = NO_ROLE
        site.slurm.submit(["c-n-0", "c-n-1", "c-n-2"], requeue=False)
        told = [result.err for result in site.minutes(20) if result.err]
        site.world.advance(3 * 3600)
        site.sync()
        assert (len(told), is_resting(site), len(findings(site))) == (1, False, 1)
        assert site.run("retry", "n", "--json").json["ended"] == {"rest": ["n"]}
        assert site.sync().json["notices"] == []

    def test_a_stockout_that_nothing_waits_for_never_needs_a_person(self, site):
        site.compute.start_errors[ZONE] = STOCKOUT
        site.slurm.submit(["c-n-0", "c-n-1", "c-n-2"], requeue=False)
        assert "no new VM has worked yet" in str(site.minutes(20)[-1].json["notices"])
        site.world.advance(3 * 3600)
        assert site.sync().json["notices"] == []


class TestFaultsInAnExclusivePartition:
    @pytest.fixture
    def site(self, make_site):
        partition = {"partition_nodeset": ["n"], "enable_job_exclusive": True}
        site = make_site(cluster_config(partitions={"p": partition}))
        for node in site.slurm.nodes.values():
            node.exclusive = True
        return site

    def run_job(self, site, name, fault="", minutes=3):
        job = site.slurm.submit([name])
        site.minutes(2)
        site.world.advance(minutes * 60)
        site.sync()
        assert job.state == "RUNNING"
        site.slurm.end(job)
        if fault:
            site.slurm.update(name, "drain", fault)
        site.world.advance(30)
        site.minutes(1)

    def test_the_trial_must_finish_a_job(self, site):
        for index in range(3):
            self.run_job(site, f"c-n-{index}", "Epilog error", minutes=40)
        assert is_resting(site)
        site.minutes(5)
        self.run_job(site, "c-n-0", "Epilog error")
        assert "DRAIN" in site.state("c-n-5")
        site.minutes(10)
        self.run_job(site, "c-n-0")
        assert (is_resting(site), findings(site)) == (False, [])

    def test_three_among_many_that_work_are_told_without_a_rest(self, site):
        for _ in range(3):
            jobs = [site.slurm.submit([f"c-n-{index}"]) for index in range(8)]
            site.world.advance(10)
            site.minutes(2)
            for job in jobs:
                site.slurm.end(job)
            site.slurm.update("c-n-0", "drain", "Epilog error")
            site.world.advance(30)
            site.minutes(1)
        (finding,) = (each for each in findings(site) if each["kind"] != "repeat")
        assert ("Epilog error" in finding["text"], is_resting(site)) == (True, False)
