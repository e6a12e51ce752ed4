"""The brake of docs/contributing/rules.md: harm to many nodes at once waits."""

import pytest

from slurmsync.host import Finished
from tests.support.site import cluster_config


class TestTheBrake:
    @pytest.fixture
    def site(self, make_site):
        site = make_site(cluster_config(400))
        self.vms = site.up(*range(400))
        return site

    def lose(self, site, start, stop):
        for vm in self.vms[start:stop]:
            site.compute.remove(vm)

    def test_hundreds_of_nodes_do_not_go_down_at_once(self, site):
        self.lose(site, 0, 300)
        result = site.sync()
        assert (result.status, site.writes()) == (1, 0)
        (message,) = result.err.splitlines()
        assert "c-n-[0-299]" in message
        assert "--release-brake" in message
        assert site.sync("--release-brake").steps() == {"down c-n-[0-299]"}

    def test_it_does_not_hold_for_ever(self, site):
        for index in range(200):
            site.stray(f"c-old-{index}")
        results = site.minutes(11)
        assert [result.status for result in results] == [1] * 10 + [0]
        assert results[-1].steps() == {"delete c-old-[0-199]"}

    @pytest.mark.slow
    def test_a_verdict_that_lapsed_starts_its_wait_again(self, site):
        self.lose(site, 0, 300)
        site.minutes(9)
        site.before_command("nodes", lambda: Finished(1))
        site.minutes(5)
        assert site.writes() == 0

    @pytest.mark.slow
    def test_a_verdict_does_not_stand_while_no_pass_looks(self, site):
        self.lose(site, 0, 300)
        site.sync()
        site.world.clock.sleep(3600)
        site.minutes(9)
        site.cloud.drop("metadata", times=4)
        site.minutes(4)
        assert site.writes() == 0

    def test_refused_deletes_do_not_use_it_up(self, site):
        site.set(brake_minimum=2, brake_percent=0)
        site.stray("c-old-0")["deletionProtection"] = True
        site.minutes(1)
        site.stray("c-old-1")
        site.stray("c-old-2")
        assert site.sync().steps() == {"delete c-old-[1-2]"}

    def test_a_slow_drip_does_not_slip_under_it(self, site):
        self.lose(site, 0, 60)
        site.minutes(1)
        self.lose(site, 60, 100)  # A quarter of the 400 that there were, not of the 340.
        assert "down c-n-[60-99]" in site.minutes(1)[0].steps()
        self.lose(site, 100, 101)
        assert site.sync().steps("waiting") == {"down c-n-100"}

    def test_preempted_vms_are_not_held(self, site):
        self.lose(site, 0, 150)
        for vm in self.vms[150:]:
            vm["scheduling"]["preemptible"] = True
            site.compute.set_status(vm, "TERMINATED")
        assert site.sync().steps() == {"down c-n-[150-399]", "start c-n-[150-399]"}

    def test_its_numbers_are_settings(self, site):
        site.set(brake_minimum=1, brake_percent=0, brake_window="2m")
        self.lose(site, 0, 2)
        assert [result.status for result in site.minutes(3)] == [1, 1, 0]
