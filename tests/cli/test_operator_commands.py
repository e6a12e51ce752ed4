"""status, explain, jobs, history, hold, release, wait, watch and doctor."""

import gc
import os
import re
import shutil
import signal
import tracemalloc

import pytest

from tests.support.site import cluster_config, every_sleep, nodeset

STOCKOUT = "ZONE_RESOURCE_POOL_EXHAUSTED"


class TestStatus:
    def test_it_counts_each_condition_and_writes_nothing(self, make_site):
        site = make_site(cluster_config(nodeset={"n": nodeset(1, 7)}))
        site.up(0, 1)
        site.run("hold", "c-n-1", "--why", "[bold]look\nhere")
        site.up(2, spot=True, status="TERMINATED")
        site.force("c-n-3", "IDLE+POWERING_UP")
        site.stray("c-n-4")
        site.force("c-n-4", "DOWN+NOT_RESPONDING")
        site.force("c-n-5", "IDLE+DRAIN+POWERED_DOWN", "mine")
        site.set(nodesets={"n": {"drain_rules": [{"reason": "mine", "action": "report"}]}})
        site.sync()
        before = site.writes(), site.files()
        result = site.run("status", "--json")
        counts = {"wanted": 5, "up": 1, "booting": 1, "off": 2, "recovering": 2, "resting": 0}
        assert result.json["nodesets"]["n"] == counts | {"held": 1, "stuck": 0, "out": 1}
        assert (result.status, result.json["needs_person"][0]["names"]) == (0, ["c-n-5"])
        assert "[bold]look\\nhere" in site.run("status").out
        assert before == (site.writes(), site.files())

    def test_it_exits_1_once_passes_stop_succeeding(self, site):
        assert site.run("status").status == 1
        site.sync()
        site.commands.is_up = False
        site.minutes(6)
        site.commands.is_up = True
        result = site.run("status")
        assert result.status == 1
        assert "last successful pass was 6m ago" in result.out
        assert "Unable to contact" in result.out

    @pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
    def test_colour_honours_no_color(self, site, monkeypatch, no_color, coloured):
        monkeypatch.setenv("FORCE_COLOR", "1")
        monkeypatch.setenv("TERM", "xterm")
        monkeypatch.setenv("NO_COLOR", no_color)
        assert ("\x1b[31m" in site.run("status").out) == coloured


class TestExplain:
    def test_it_tells_what_failed_and_when_the_next_try_is(self, site):
        site.up(0, spot=True, status="TERMINATED")
        site.compute.start_errors["c-n-0"] = STOCKOUT
        site.minutes(1)
        site.sync()
        out = site.run("explain", "c-n-0").out
        for words in ("DOWN+CLOUD", "TERMINATED in us-central1-a", "preempted: its Spot VM"):
            assert words in out
        assert "in 1m, and waits because the last try ran into a stockout" in out
        assert out.count(STOCKOUT) == 3  # What is next, the start, and the finding.
        assert "/zones/us-central1-a/instances/c-n-0?project=p" in out

    def test_it_says_when_no_vm_was_ever_requested(self, site):
        site.slurm.resume_timeout = 9999
        site.slurm.resume_program = lambda name: None
        site.slurm.submit(["c-n-0"])
        site.slurm.tick()
        site.minutes(30)
        boot = site.run("explain", "c-n-0", "--json").json["boot"]
        assert boot == "powering up for at least 30m, and no VM was ever requested for it"

    @pytest.mark.parametrize("word", ["c-n-99", "c-n-[0-1]", "all", "c-n-[", "m"])
    def test_anything_but_one_known_node_exits_2(self, site, word):
        assert site.run("explain", word).status == 2


class TestJobs:
    def test_one_preempted_vm_of_four_makes_one_incident(self, site):
        vms = site.up(0, 1, 2, 3, spot=True)
        job = site.slurm.submit([f"c-n-{index}" for index in range(4)])
        site.world.advance(1800)
        site.compute.halt(vms[2])
        assert site.minutes(1)[0].steps() == {
            "down c-n-2",
            "start c-n-2",
            "comment 1",
            "claim 1",
            "expedite 1",
        }
        (incident,) = site.run("jobs", "--json").json["jobs"]
        assert (incident["state"], incident["node_hours_lost"]) == ("recovered", 2)
        assert (incident["nodes"], incident["lost_nodes"]) == ("c-n-[0-3]", "c-n-2")
        site.minutes(3)
        site.compute.halt(vms[0])
        site.minutes(4)
        site.slurm.end(job)
        site.minutes(1)
        del site.slurm.jobs[job.id]
        (incident,) = site.run("jobs", "--json").json["jobs"]
        assert (incident["state"], incident["recoveries"]) == ("finished", 2)
        assert incident["seconds_to_run_again"] == 80  # Two boots.
        site.sync()  # It learns that the run has ended by itself.
        site.commands.history.clear()
        site.sync()
        assert len(site.commands.history) == 1

    def test_jobs_that_never_ran_again_are_pointed_out(self, site):
        site.up(0, 1, 2, status="TERMINATED")
        site.slurm.submit(["c-n-0"], requeue=False)
        cancelled, _waiting = site.slurm.submit(["c-n-1"]), site.slurm.submit(["c-n-2"])
        site.minutes(1)
        site.slurm.end(cancelled, "CANCELLED")
        site.world.advance(3600)
        assert "Job 3 lost a node over 1h ago, and has not run again" in site.sync().err
        out = site.run("jobs").out
        assert "1 failed" in out and "1 cancelled" in out and "1 recovering" in out
        assert "Never ran again: " in out
        assert site.run("jobs", "--json").json["totals"]["never_ran_again"] == 3


class TestHistory:
    def test_it_gives_evidence_and_outcome_by_node_and_time(self, site):
        vm = site.stray("c-n-0")
        site.force("c-n-1", "IDLE")
        site.minutes(2)
        first, second = site.run("history", "c-n-0", "--json").json["history"]
        assert (first["outcome"], second["outcome"]) == ("requested", "done")
        assert (first["evidence"]["id"], first["evidence"]["machine"]) == (vm["id"], "RUNNING")
        assert "power_down" in site.run("history", "--since", "90s").out
        assert "Asked Google" not in site.run("history", "--since", "90s").out

    @pytest.mark.slow
    def test_the_journal_stays_bounded_and_survives_a_torn_line(self, make_site):
        site = make_site(cluster_config(1000))
        site.set(journal_megabytes=1)
        for _ in range(3):
            site.run("hold", "n")
            with open(site.state_dir / "journal.jsonl", "a") as journal:
                journal.write('{"time": 1, "na')
            site.run("release", "n")
        assert sum(path.stat().st_size for path in site.state_dir.glob("journal*")) <= 2**20
        records = site.run("history", "c-n-0", "--json").json["history"]
        assert [record["action"] for record in records[-3:]] == ["release", "undrain", "unspare"]


class TestHolds:
    def test_a_held_node_takes_no_jobs_and_is_not_touched_until_the_hold_expires(self, site):
        (vm,) = site.up(0, spot=True)
        site.host.environ["SUDO_USER"] = "admin"
        assert site.run("hold", "c-n-0", "--for", "10m", "--why", "debugging").status == 0
        assert site.slurm.nodes["c-n-0"].reason == "slurmsync: held by admin: debugging"
        assert site.slurm.submit(["c-n-0"]).state == "PENDING"
        assert site.slurm.never_suspended == {"c-n-0"}
        site.compute.halt(vm)
        assert not any(result.steps() for result in site.minutes(10))
        assert re.search("hold on c-n-0 that .* has expired", site.sync().err)
        site.minutes(4)
        assert (site.state("c-n-0"), site.slurm.never_suspended) == ("ALLOCATED", set())

    def test_a_hold_outlasts_slurms_clearing_of_drains(self, site):
        del site.commands.config["SuspendExcStates"]
        site.slurm.suspend_time = 120
        site.up(0)
        assert "before 23.02" in site.run("hold", "c-n-0").out
        site.minutes(12)
        assert site.state("c-n-0") == "IDLE+DRAIN+POWERED_DOWN"

    def test_peoples_own_drains_downs_and_exclusions_are_left(self, make_site):
        site = make_site(cluster_config(2, static=1))
        site.up(0, 1, 2)
        site.slurm.update("c-n-1", "drain", "mine")
        site.slurm.update("c-n-2", "down", "mine too")
        site.run("hold", "n")
        site.run("release", "n")
        nodes = site.slurm.nodes.values()
        assert [site.state(node.name) for node in nodes] == ["IDLE", "IDLE+DRAIN", "DOWN+DRAIN"]
        assert [node.reason for node in nodes][1:] == ["mine", "mine too"]
        assert site.slurm.never_suspended == {"c-n-0"}

    def test_a_node_that_slurm_set_down_is_drained_too(self, site):
        site.up(0)
        site.force("c-n-0", "DOWN", "Not responding")
        site.run("hold", "c-n-0")
        site.slurm.register("c-n-0")
        assert site.state("c-n-0") == "IDLE+DRAIN"

    def test_a_short_hold_does_not_end_somebody_elses_long_one(self, site):
        for owner, words in (("one", ["c-n-0", "--for", "8h"]), ("two", ["n", "--for", "1m"])):
            site.host.environ["SUDO_USER"] = owner
            site.run("hold", *words)
        assert site.minutes(2)[1].steps() == {"undrain c-n-[1-7]", "unspare c-n-[1-7]"}

    @pytest.mark.parametrize(
        ("reason", "ends"), [("", True), ("GCP Error: x", True), ("bad DIMM", False)]
    )
    def test_our_drain_ends_unless_a_person_took_it_over(self, site, reason, ends):
        site.run("hold", "c-n-0")
        site.slurm.nodes["c-n-0"].reason = reason
        assert ("drain stays" not in site.run("release", "c-n-0").out) == ends
        assert ("DRAIN" not in site.state("c-n-0")) == ends

    def test_all_covers_vms_that_slurm_does_not_know(self, site):
        site.stray("c-old-0")
        site.run("hold", "--all")
        assert site.run("release", "c-n-0").status == 2
        assert not site.sync().steps()
        site.run("release", "--all")
        assert site.sync().steps() == {"delete c-old-0"}

    def test_a_hold_placed_in_the_middle_of_a_pass_counts(self, site):
        site.stray("c-n-0")
        site.before_command("nodes", lambda: site.run("hold", "c-n-0") and None, skip=1)
        site.host.run = lambda argv, *_: site.commands.run(argv)
        assert site.sync().steps("skipped") == {"delete c-n-0"}

    def test_a_hold_is_saved_even_if_slurm_is_down(self, site):
        site.commands.is_up = False
        assert "The change is saved" in site.run("hold", "c-n-0").out
        site.commands.is_up = True
        assert site.sync().steps() == {"drain c-n-0", "spare c-n-0"}

    def test_a_damaged_file_loses_no_hold_silently(self, site):
        site.stray("c-n-0")
        site.run("hold", "c-n-0")
        (site.state_dir / "holds.json").write_text("{")
        assert ["spare copy" in str(each.json["errors"]) for each in site.minutes(2)] == [
            True,
            False,
        ]
        for path in site.state_dir.glob("holds*"):
            path.write_text("{")
        assert all("release --all" in str(result.json["errors"]) for result in site.minutes(2))
        assert not site.cloud.mutations()
        site.run("release", "--all")
        assert site.sync().steps() == {"delete c-n-0"}

    @pytest.mark.parametrize(
        "words", [[], ["c-n-99"], ["c-n-0", "--all"], ["c-n-0", "--for", "0"], ["nn"]]
    )
    def test_a_mistyped_hold_exits_2(self, site, words):
        assert (site.run("hold", *words).status, site.writes()) == (2, 0)


class TestWait:
    @pytest.mark.slow
    @pytest.mark.parametrize(
        ("spoil", "status", "words"),
        [
            (lambda site: None, 0, "c-n-0: up"),
            (lambda site: setattr(site.slurm, "resume_program", str), 3, "never requested"),
            (lambda site: site.compute.start_errors.update({"c-n-0": STOCKOUT}), 4, STOCKOUT),
            (lambda site: site.stray("c-n-0", status="STAGING"), 5, "never running"),
            (lambda site: site.world.never_registers.add("c-n-0"), 6, "never registered"),
        ],
    )
    def test_it_says_where_a_boot_died(self, site, spoil, status, words):
        spoil(site)
        site.slurm.update("c-n-0", "power_up")
        every_sleep(site, lambda _: None)
        result = site.run("wait", "c-n-0", "--timeout", "6m")
        assert (result.status, words in result.out) == (status, True)
        assert "[0s] 0 of 1 up" in result.err

    def test_it_explains_a_boot_that_died_before_the_wait(self, site):
        site.world.never_registers.add("c-n-0")
        site.slurm.update("c-n-0", "power_up")
        site.world.advance(400)
        assert site.run("wait", "c-n-0", "--timeout", "1").status == 6

    def test_gone_is_not_concluded_from_a_failed_read(self, site):
        (vm,) = site.up(0)
        site.compute.unreachable.add("us-central1-a")
        assert site.run("wait", "c-n-0", "--until", "gone", "--timeout", "9").status == 1
        site.compute.unreachable.clear()
        every_sleep(site, lambda now: now > 30 and site.compute.remove(vm))
        assert site.run("wait", "c-n-0", "--until", "gone").status == 0


class TestWatch:
    @pytest.mark.slow
    def test_a_preempted_node_is_down_within_ten_seconds_at_one_request_a_check(self, site):
        (vm,) = site.up(0, spot=True)
        seen = {}

        def story(now):
            if now >= 1:
                seen.setdefault("after the first pass", len(site.cloud.http_requests))
            if now >= 24.3 and "before" not in seen:
                seen["before"] = len(site.cloud.http_requests)
                site.compute.halt(vm, status="STOPPING")
            if site.slurm.nodes["c-n-0"].base == "DOWN":
                seen.setdefault("down", now)
            if now >= 50:
                signal.raise_signal(signal.SIGTERM)

        every_sleep(site, story)
        assert site.run("watch").status == 0
        assert seen["before"] - seen["after the first pass"] == 3
        assert seen["down"] - 24.3 < 10
        assert len(site.calls("instances.aggregatedList")) == 2

    @pytest.mark.slow
    def test_memory_is_steady(self, site):
        site.up(0, 1)
        site.set(pass_interval=1, watch_interval=0.5)
        sizes = {}

        def measure(now):
            (
                site.cloud.calls.clear(),
                site.cloud.http_requests.clear(),
                site.commands.history.clear(),
            )
            if (mark := min(int(now) // 20, 2)) not in sizes:
                gc.collect()
                sizes[mark] = tracemalloc.get_traced_memory()[0]
            if mark == 2:
                signal.raise_signal(signal.SIGTERM)

        every_sleep(site, measure)
        tracemalloc.start()
        try:
            site.run("watch")
        finally:
            tracemalloc.stop()
        assert sizes[2] - sizes[1] < 200_000


class TestDoctor:
    def findings(self, site):
        result = site.run("doctor", "--json")
        found = [each for each in result.json["findings"] if each["result"] != "ok"]
        assert all(each["cure"] for each in found)
        return result.status, " | ".join(each["text"] for each in found)

    def test_a_sound_installation(self, site):
        site.set(notify_command=["true"])
        site.sync()
        assert self.findings(site) == (0, "")
        assert "agrees with Google's" in site.run("doctor").out

    def test_everything_wrong_at_once(self, site):
        if os.geteuid() == 0:
            # Root can write anything, and this machine may have no user named slurm.
            shutil.chown(site.config_path, "nobody")
        site.sync()
        site.state_dir.chmod(0o500)
        site.commands.version, site.commands.original_runs = "22.05.8", True
        site.commands.config |= {"ReturnToService": "1", "PrivateData": "none"}
        site.cloud.refuse("compute.resourcePolicies.*", 403, "forbidden")
        site.cloud.clock = type(site.world.clock)(start=1_700_000_000)
        status, text = self.findings(site)
        assert status == 1
        for words in ("ReturnToService is 1", "hides cloud", "resourcePolicies.list", "away from"):
            assert words in text
        assert "slurmcmd.timer" in text
        assert f"cannot write {site.state_dir} |" in text

    def test_a_broken_config_and_missing_credentials(self, site):
        site.cloud.has_service_account = False
        assert "no service account" in self.findings(site)[1]
        site.config_path.write_text("[")
        assert self.findings(site)[0] == 2
