"""Return-to-service checks, on the real controller."""

import re
import time

import pytest

from tests.real_slurm.test_maintenance import reservations, script
from tests.support.isolation import wait_for
from tests.support.site import cluster_config, nodeset

pytestmark = pytest.mark.in_process


def checks_on(slurm, node):
    text = slurm.run("squeue", "-h", "-tall", "--sort=i", "-o%n %j %T")
    return re.findall(rf"^{node} slurmsync-\S+ (\S+)", text, re.MULTILINE)


class TestAfterARestart:
    @pytest.fixture
    def site(self, slurm, make_real_site):
        """Four nodes that were preempted, restarted, and have just been given their checks."""
        site = make_real_site(cluster_config(4))
        burn_in = (
            "case $SLURMD_NODENAME in *0) ;; *1) echo hot; exit 1 ;; *) exec sleep 600 ;; esac"
        )
        checks = [script(site.folder / "probe", "true"), script(site.folder / "burn-in", burn_in)]
        site.set(nodesets={"n": {"checks": checks}}, check_log_dir=str(site.folder))
        slurm.start("c-n-[0-3]")
        slurm.boot("c-n-[0-3]")
        slurm.kill_slurmd("c-n-[0-3]")
        for index in range(4):
            site.compute.halt(site.add_vm(f"c-n-{index}", spot=True))
        steps = {f"{action} c-n-[0-3]" for action in ("down", "reserve", "start")}
        assert site.sync().steps() == steps
        site.cloud.finish_operations()
        for index in range(4):
            slurm.start_slurmd(f"c-n-{index}")
        slurm.wait_until("c-n-[0-3]", "IDLE", "MAINTENANCE", "RESERVED")
        return site

    def test_chains_pass_fail_and_are_cancelled(self, site, slurm):
        users = slurm.submit("c-n-0", wait=False)
        assert "submit c-n-[0-3]" in site.sync().steps()
        wait_for(lambda: "DRAIN" in slurm.states()["c-n-1"], "the follower")
        log = site.folder / "check-c-n-1-burn-in.log"
        assert slurm.reason("c-n-1") == f"slurmsync: check burn-in failed; see {log}"
        assert log.read_text() == "hot\n"
        for node, second in (("c-n-0", "COMPLETED"), ("c-n-2", "RUNNING"), ("c-n-3", "RUNNING")):
            expected = ["COMPLETED", second, "PENDING"]
            wait_for(lambda n=node, e=expected: checks_on(slurm, n) == e, f"{node}'s checks")
        wait_for(lambda: checks_on(slurm, "c-n-1")[-1] == "COMPLETED", "the follower's end")
        assert slurm.jobs()[users] == "PENDING"

        (site.state_dir / "state.json").unlink()
        site.run("hold", "c-n-2")
        slurm.kill_slurmd("c-n-3")
        site.compute.halt(site.vm("c-n-3"))
        result = site.sync()
        assert {"unreserve c-n-[0-1]", "cancel c-n-[0,2-3]"} <= result.steps(), result
        failed = "c-n-1 takes no new jobs. It is drained, because the check burn-in failed"
        assert failed in result.err
        slurm.wait_for_job(users, "RUNNING")
        assert set(reservations(slurm)) == {"c-n-2_check", "c-n-3_check"}
        assert checks_on(slurm, "c-n-2")[2] == checks_on(slurm, "c-n-3")[2] == "CANCELLED"
        assert "check" not in slurm.reason("c-n-2") + slurm.reason("c-n-3")

        wait_for(lambda: checks_on(slurm, "c-n-2")[1] == "CANCELLED", "the burn-in to end")
        site.run("release", "c-n-2")
        assert "submit c-n-2" in site.sync().steps()
        wait_for(lambda: checks_on(slurm, "c-n-2")[4] == "RUNNING", "the second attempt")
        site.set(check_timeout=1)
        wait_for(lambda: "drain c-n-2" in site.sync().steps(), "the timeout")
        assert slurm.reason("c-n-2").startswith("slurmsync: check burn-in timed out; see ")

    def test_a_submission_that_was_cut_short_is_completed_not_repeated(self, site, slurm):
        (site.folder / "burn-in").rename(site.folder / "away")
        assert site.sync().steps("failed") == {"submit c-n-[0-3]"}
        (site.folder / "away").rename(site.folder / "burn-in")
        assert "submit c-n-[0-3]" in site.sync().steps()
        site.sync()
        assert [len(checks_on(slurm, f"c-n-{index}")) for index in (0, 2, 3)] == [3, 3, 3]


class TestOneNode:
    @pytest.fixture
    def site(self, slurm, make_real_site):
        keys = {"enable_opportunistic_maintenance": True, "enable_maintenance_reservation": True}
        site = make_real_site(cluster_config(nodeset={"n": nodeset(0, 1, **keys)}))
        site.set(custom_scripts_dir="custom", check_log_dir=str(site.folder))
        site.set(nodesets={"n": {"checks": [script(site.folder / "probe", "true")]}})
        script(site.folder / "custom/perform_maintenance.sh", "#SBATCH --output=/dev/null")
        slurm.start("c-n-0")
        slurm.boot("c-n-0")
        site.add_vm("c-n-0")
        return site

    def stop_and_start_by_hand(self, site, slurm):
        slurm.kill_slurmd("c-n-0")
        site.compute.halt(site.vm("c-n-0"), "stop")
        assert site.sync("--dry-run").steps("planned") == {"down c-n-0", "reserve c-n-0"}
        assert site.sync().steps() == {"down c-n-0", "reserve c-n-0"}
        site.compute.set_status(site.vm("c-n-0"), "RUNNING")
        slurm.start_slurmd("c-n-0")
        slurm.wait_until("c-n-0", "IDLE", "MAINTENANCE", "RESERVED")

    def passes_its_checks(self, site, slurm):
        wait_for(lambda: site.sync() and not reservations(slurm), "the checks to pass")
        assert "COMPLETED" in checks_on(slurm, "c-n-0")
        assert "DRAIN" not in slurm.states()["c-n-0"]

    def test_users_wait_for_maintenance_that_outlasts_its_job(self, site, slurm):
        vm = site.vm("c-n-0")
        site.cloud.capacity.announce(vm, time.time() + 1200)
        assert site.sync().steps() == {"reserve c-n-0", "submit c-n-0"}
        users = slurm.submit("c-n-0", "--time=1", wait=False)
        slurm.wait_for_job("1", "COMPLETED")
        vm["resourceStatus"]["upcomingMaintenance"]["maintenanceStatus"] = "ONGOING"
        assert (site.sync().status, site.sync().steps()) == (0, set())
        assert (checks_on(slurm, "c-n-0"), slurm.jobs()[users]) == ([], "PENDING")
        site.cloud.capacity.announce(vm, None)
        self.passes_its_checks(site, slurm)
        slurm.wait_for_job(users, "RUNNING")

    def test_a_hold_does_not_hide_what_is_owed(self, site, slurm):
        site.run("hold", "c-n-0")
        site.cloud.capacity.announce(site.vm("c-n-0"), time.time() - 5)
        site.sync()
        assert set(reservations(slurm)) == {"c-n-0_check"}

    def test_checks_wait_for_a_persons_maintenance(self, site, slurm):
        theirs = ["reservationname=work", "nodes=ALL", "starttime=now", "duration=60"]
        slurm.run("scontrol", "create", "reservation", *theirs, "users=root", "flags=maint")
        self.stop_and_start_by_hand(site, slurm)
        assert site.sync().steps("waiting") == {"submit c-n-0"}
        slurm.run("scontrol", "delete", "reservationname=work")
        self.passes_its_checks(site, slurm)

    def test_a_check_that_cannot_start_is_reported_and_has_not_failed(self, site, slurm):
        slurm.run("scontrol", "update", "partitionname=p", "state=down")
        self.stop_and_start_by_hand(site, slurm)
        site.set(check_timeout=1)
        wait_for(lambda: "not started in 1s: PartitionDown" in site.sync().err, "the warning")
        # A chain that lacks a script which the settings have gained is begun again.
        site.set(check_timeout=60, nodesets={"n": {"checks": [str(site.folder / "probe")] * 2}})
        assert site.sync().steps() == {"cancel c-n-0"}
        slurm.run("scontrol", "update", "partitionname=p", "state=up")
        self.passes_its_checks(site, slurm)

    def test_wrong_settings_are_named_before_they_matter(self, site, slurm):
        site.set(nodesets={"n": {"checks": ["/no/such/probe"]}, "gpuu": {}})
        for said in (site.sync().err, site.run("doctor").out):
            assert "/no/such/probe" in said
            assert "gpuu" in said
