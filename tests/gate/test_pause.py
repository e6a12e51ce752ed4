"""The emergency stop, and a brake that only a person releases."""

import pytest

from slurmsync.host import Finished
from tests.support.bucket import apply_first_config, publish, renderable, restarts


class TestPause:
    def test_passes_read_and_report_but_change_nothing_anywhere(self, site):
        apply_first_config(site).set(custom_scripts_dir="custom", metrics_file="metrics.prom")
        site.host.environ["SUDO_USER"] = "admin"
        assert site.run("pause", "--why", "looking [into] it").status == 0
        site.stray("c-n-0")
        site.up(1, spot=True, status="TERMINATED")
        site.compute.add_policy("c-n-7-0")
        publish(site, renderable(site, 9))
        site.cloud.storage.put("files/slurm-controller-script-a_sh", b"true")
        before = site.files("etc")
        site.world.clock.sleep(8 * 86400)

        result = site.sync("--release-brake")

        assert (site.writes(), restarts(site)) == (0, [])
        assert (result.status, "--release-brake has no effect" in result.err) == (1, True)
        assert site.sync().status == 0
        assert (
            "is paused, so it recovers no failed node, and changes are waiting"
            in site.run("status").out
        )
        assert "paused by admin" in site.run("doctor").out
        assert (site.files("etc"), site.files("custom")) == (before, {})
        assert {"delete c-n-0", "down c-n-1"} < result.steps("waiting")
        assert "\nslurmsync_paused 1.0\n" in (site.folder / "metrics.prom").read_text()
        assert "Paused 8d ago by admin: looking [into] it" in site.run("status").out
        assert site.run("status", "--json").json["paused"]["until"] is None
        assert (
            "slurmsync waits to delete c-n-0, because slurmsync is paused"
            in site.run("explain", "c-n-0").out
        )

        assert "Ended admin's pause" in site.run("unpause").out
        assert {"delete c-n-0", "restart slurmctld"} < site.sync().steps()
        assert "\nslurmsync_paused 0.0\n" in (site.folder / "metrics.prom").read_text()
        assert [line[0] for line in site.history("--since", "9d") if line[1] == "*"] == [
            "pause",
            "unpause",
        ]

    def test_it_needs_neither_slurm_nor_google_nor_a_sound_config(self, site):
        site.commands.is_up = False
        site.cloud.drop("metadata", times=9)
        site.config_path.write_text("[")
        assert [site.run(*words).status for words in (["pause", "--for", "1h"], ["unpause"])] == [
            0,
            0,
        ]
        assert "was not paused" in site.run("unpause").out
        assert not site.commands.history

    def test_with_a_length_it_ends_by_itself_and_says_so(self, site):
        site.stray("c-n-0")
        site.run("pause", "--for", "2m")
        site.put_clock_ahead(600)
        results = site.minutes(4)
        assert [bool(result.steps("requested")) for result in results] == [False] * 3 + [True]
        assert "pause that root set (no reason given) has expired" in results[-1].err

    def test_it_stops_a_pass_that_is_under_way(self, site):
        site.up(0, spot=True, status="TERMINATED")
        site.before_command("update", lambda: site.run("pause") and None)
        site.host.run = lambda argv, *_: site.commands.run(argv)
        result = site.sync()
        assert (result.steps(), result.steps("skipped")) == ({"down c-n-0"}, {"start c-n-0"})

    def test_explain_promises_no_step_at_the_end_of_a_grace(self, site):
        site.stray("c-n-0", age=0)
        site.run("pause")
        assert site.run("explain", "c-n-0", "--json").json["next"] == [
            "slurmsync waits to delete c-n-0, because slurmsync is paused",
            "if it still takes no jobs, slurmsync raises an alert in 15m",
        ]

    def test_if_it_cannot_be_saved_it_says_so_and_what_to_do(self, site):
        site.state_dir.write_text("in the way")
        result = site.run("pause")
        assert (result.status, "NOT paused" in result.err, "shadow: true" in result.err) == (
            1,
            True,
            True,
        )

    def test_it_does_not_hide_damaged_holds(self, site):
        site.run("hold", "c-n-0")
        for path in site.state_dir.glob("holds*"):
            path.write_text("")
        site.run("unpause")
        assert "release --all" in site.sync().err

    def test_releasing_holds_does_not_end_it(self, site):
        site.run("pause")
        site.run("release", "--all")
        assert site.run("status", "--json").json["paused"]

    def test_the_brakes_wait_does_not_run_meanwhile(self, site):
        for index in range(30):
            site.stray(f"c-old-{index}")
        site.sync()
        site.run("pause")
        site.minutes(11)
        site.run("unpause")
        assert not site.sync().steps()


class TestReleasingTheBrake:
    @pytest.fixture
    def site(self, site):
        self.vms = [site.stray(f"c-old-{index}") for index in range(30)]
        return site

    def test_an_automatic_release_is_announced(self, site):
        told = [result.err for result in site.minutes(12) if "now lets" in result.err]
        assert len(told) == 1
        assert (
            "lets 30 VM deletes go ahead, since they have stayed due for 10m: c-old-[0-29]"
            in told[0]
        )
        assert site.history("c-old-0")[0] == ("release_brake", "c-old-0", "done")

    @pytest.mark.slow
    def test_a_manual_one_outlasts_time_failed_passes_and_a_smaller_count(self, site):
        site.set(brake_release="manual")
        assert "They wait for you" in site.minutes(15)[-1].json["errors"][0]
        told = site.run("status", "--json").json["needs_person"]
        (brake,) = (each for each in told if each["kind"] == "brake")
        assert "`slurmsync --release-brake` allows them now" in brake["cure"]
        site.before_command("nodes", lambda: Finished(1))
        site.sync()
        site.compute.unreachable = {"us-central1-a"}
        site.sync()
        site.compute.unreachable = set()
        site.run("hold", "--all", "--for", "1m")
        site.sync()
        site.world.clock.sleep(7200)
        for vm in self.vms[5:]:
            site.compute.remove(vm)
        assert ([result.status for result in site.minutes(12)], site.calls("delete")) == (
            [1] * 12,
            [],
        )
        assert site.sync("--release-brake").steps() == {"delete c-old-[0-4]"}
        assert site.history("c-old-0")[-2] == ("release_brake", "c-old-0", "done")
