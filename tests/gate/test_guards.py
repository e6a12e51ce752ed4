"""Safety rules 11 to 15, and proof that the tests notice when one is gone."""

import errno
import json
import re

import pytest

from slurmsync.engine import executor
from slurmsync.features.reconfigure import rules as reconfigure
from slurmsync.files import Files
from slurmsync.gate import clocks
from slurmsync.host import Finished
from slurmsync.model.hold import Hold
from slurmsync.slurm import writer
from slurmsync.state import lines
from tests.support.bucket import apply_first_config, publish, renderable, restarts
from tests.support.site import cluster_config


class Killed(BaseException):
    pass


def kill(*_):
    raise Killed


def timed_out():
    return Finished(1, b"", b"Socket timed out")


def orphans(site, start, stop):
    return [site.stray(f"c-old-{index}") for index in range(start, stop)]


class TestOneGate:
    def test_a_delete_is_in_history_though_the_pass_dies_as_it_leaves(self, site):
        site.stray("c-n-0")
        network, send = site.host.network, site.host.network.send
        network.send = lambda *call: (
            kill(send(*call)) if b"DELETE" in (call[2] or b"") else send(*call)
        )
        with pytest.raises(Killed):
            site.sync()
        network.send = send
        assert site.history() == [("delete", "c-n-0", "sending")]
        site.world.advance(60)
        assert site.sync().steps() == {"delete c-n-0"}
        assert (site.history()[-1], site.writes()) == (("delete", "c-n-0", "done"), 1)

    def test_a_start_that_never_left_is_sent_by_the_next_pass(self, site):
        site.up(0, 1, spot=True, status="TERMINATED")
        network, send = site.host.network, site.host.network.send
        network.send = lambda *call: kill() if b"/start" in (call[2] or b"") else send(*call)
        with pytest.raises(Killed):
            site.sync()
        network.send = send
        assert site.history("c-n-1")[-1] == ("start", "c-n-1", "sending")
        site.world.advance(60)
        assert site.sync().steps() == {"start c-n-[0-1]"}

    def test_a_roll_back_is_in_history_and_in_a_dry_run(self, site):
        apply_first_config(site).set(reconfigure_deadline=1)
        publish(site, renderable(site, 8, "Fatal=yes\n"))
        site.before_command("restart", kill, skip=1)
        with pytest.raises(Killed):
            site.sync()
        planned = site.sync("--dry-run").json["steps"]
        assert {(step["action"], step["outcome"]) for step in planned} == {
            ("write", "planned"),
            ("restart", "planned"),
        }
        assert all("rolled back" in step["why"] for step in planned)
        site.world.advance(60)
        site.sync()
        told = [outcome for action, _, outcome in site.history() if action == "restart"]
        assert told[:4] == ["done", "failed", "sending", "done"]

    def test_suspend_exclusions_are_in_history_and_in_a_dry_run(self, site):
        site.run("hold", "c-n-0", "--for", "1m")
        site.slurm.never_suspended.clear()
        assert site.sync("--dry-run").steps("planned") == {"spare c-n-0"}
        assert not site.slurm.never_suspended
        site.minutes(2)
        edits = [line for line in site.history() if "spare" in line[0]]
        assert edits == [("spare", "c-n-0", "done")] * 2 + [("unspare", "c-n-0", "done")]

    def test_a_hold_on_all_stops_a_new_config_scripts_and_policies(self, site):
        apply_first_config(site).set(custom_scripts_dir="custom")
        site.run("hold", "--all")
        publish(site, renderable(site, 9))
        site.cloud.storage.put("files/slurm-controller-script-a_sh", b"true")
        for job in range(1, 101):
            site.compute.add_policy(f"c-n-{job}-0")
        before = site.writes(), site.files("etc"), site.config_path.read_text()
        assert [result.steps() for result in site.minutes(2)] == [set(), set()]
        assert before == (site.writes(), site.files("etc"), site.config_path.read_text())
        assert (restarts(site), site.files("custom")) == ([], {})
        site.run("release", "--all")
        assert "restart slurmctld" in site.sync().steps()
        assert len(site.cloud.mutations()) == 100

    @pytest.mark.slow
    def test_a_refused_policy_delete_backs_off_like_a_vms(self, site):
        site.compute.add_policy("c-n-7-0")
        site.cloud.refuse("compute.resourcePolicies.delete", 403, "forbidden")
        assert [result.status for result in site.minutes(62)] == [1] + [0] * 61
        assert len(site.calls("resourcePolicies.delete")) == 2
        assert site.run("status", "--json").json["needs_person"][0]["names"] == ["c-n-7-0"]

    def test_a_policy_that_is_in_use_backs_off_too_and_fails_nothing(self, site):
        site.compute.add_policy("c-n-7-0")
        site.cloud.refuse("compute.resourcePolicies.delete", 400, "resourceInUseByAnotherResource")
        assert {result[::2] for result in site.minutes(10)} == {(0, "")}
        assert len(site.calls("resourcePolicies.delete")) == len(site.history()) == 4

    @pytest.mark.parametrize("word", ["update", "nodes"])
    def test_two_forced_passes_start_a_vm_once(self, site, word):
        site.up(0, spot=True, status="TERMINATED")
        site.host.run = lambda argv, *_: site.commands.run(argv)
        site.host.threaded = False
        site.before_command(word, lambda: site.sync("--force") and None)
        site.sync("--force")
        assert len(site.calls("start")) == 1

    def test_a_dry_run_tells_only_plans(self, site):
        site.stray("c-n-0")
        site.minutes(1)
        site.stray("c-n-1")
        before = site.files()
        assert [step["outcome"] for step in site.sync("--dry-run").json["steps"]] == ["planned"]
        assert site.files() == before

    def test_the_notice_of_a_duty_that_is_switched_off_closes(self, site):
        site.set(nodesets={"n": {"checks": ["/no/such/probe"]}})
        assert "/no/such/probe" in site.sync().err
        site.set(nodesets={})
        site.sync()
        assert site.run("status", "--json").json["needs_person"] == []

    def test_a_forced_flex_power_down_meets_the_brake(self, make_site):
        config = cluster_config(3)
        config["nodeset"]["n"]["dws_flex"] = {"enabled": True}
        site = make_site(config)
        site.set(brake_minimum=2, brake_percent=0)
        for index in range(3):
            site.stray(f"c-n-{index}")
            site.force(f"c-n-{index}", "IDLE+POWERING_UP")
        assert ("is holding back 3" in site.sync().err, site.writes()) == (True, 0)


class TestNoAccountNoHarm:
    @pytest.mark.parametrize("full", ["state.json", "journal.jsonl"])
    def test_on_a_full_disk_no_orphan_goes_and_a_stopped_node_still_does(
        self, site, monkeypatch, full
    ):
        for method in ("write", "open"):

            def refuse(files, path, *rest, real=getattr(Files, method)):  # noqa: B008
                if path.name == full:
                    raise OSError(errno.ENOSPC, "No space left on device")
                return real(files, path, *rest)

            monkeypatch.setattr(Files, method, refuse)
        site.up(0, spot=True, status="TERMINATED")
        for minute in range(4):
            orphans(site, 15 * minute, 15 * minute + 15)
            result = site.minutes(1)[0]
            assert re.search("No space left|is holding back", str(result.json["errors"]))
        assert (site.calls("delete"), len(site.calls("start"))) == ([], 1)

    def test_a_roll_back_does_not_wait_for_the_journal(self, site):
        apply_first_config(site).set(reconfigure_deadline=1)
        publish(site, renderable(site, 8, "Fatal=yes\n"))
        journal = site.state_dir / "journal.jsonl"
        site.before_command("restart", lambda: journal.unlink() or journal.mkdir())
        assert ("the previous files are back" in site.sync().err, site.commands.is_up) == (
            True,
            True,
        )

    def test_a_state_file_that_cannot_be_opened_is_set_aside(self, site):
        (site.state_dir / "state.json").mkdir(parents=True)
        site.stray("c-n-0")
        assert [(each.status, each.steps("requested")) for each in site.minutes(2)] == [
            (1, {"delete c-n-0"}),
            (0, set()),
        ]


class TestNoClockBringsHarmForward:
    @pytest.mark.parametrize(("at_first", "later"), [(0, 10800), (-10800, 0)])
    def test_a_hold_outlasts_a_clock_that_jumps(self, site, at_first, later):
        site.stray("c-n-0")
        site.put_clock_ahead(at_first)
        site.run("hold", "c-n-0", "--for", "2h")
        site.put_clock_ahead(later)
        assert not site.sync().steps()
        assert len(site.run("status", "--json").json["holds"]) == 1
        site.world.advance(7260)
        assert "delete c-n-0" in site.sync().steps()

    @pytest.mark.slow
    @pytest.mark.parametrize("skews", [(0, 660, 0), (0, 660, 660), (-660, 0, 0), (0, -660, 0)])
    def test_braked_deletes_wait_their_whole_time(self, site, skews):
        orphans(site, 0, 35)
        for skew in skews:
            site.put_clock_ahead(skew)
            site.minutes(1)
        site.minutes(7)
        assert site.writes() == 0
        site.minutes(2)
        assert site.writes() == 35

    def test_nor_does_googles_clock_when_it_alone_is_ahead(self, site):
        orphans(site, 0, 35)
        site.sync()
        site.world.advance(660)
        site.put_clock_ahead(-660)
        assert not site.sync().steps()

    def test_a_clock_that_is_ahead_resets_no_vm_early(self, site):
        site.set(stuck_after=1800)
        site.stray("c-n-0")
        site.force("c-n-0", "DOWN+NOT_RESPONDING")
        site.minutes(1)
        site.put_clock_ahead(700)
        assert [bool(result.steps()) for result in site.minutes(10)] == [False] * 9 + [True]


class TestEveryPassGetsSomewhere:
    @pytest.mark.parametrize("seconds", [50 / 3, 17.5])
    def test_with_a_slow_slurm_the_most_urgent_goes_first_and_the_rest_follows(self, site, seconds):
        def slow(argv, env, timeout):
            site.world.clock.sleep(min(seconds, timeout))
            if timeout < seconds:
                raise TimeoutError("no answer")
            return site.commands.run(argv)

        site.host.threaded, site.host.run = False, slow
        site.slurm.slurmd_timeout = site.slurm.suspend_time = float("inf")
        site.stray("c-n-0")
        site.force("c-n-1", "IDLE")
        site.force("c-n-2", "DOWN")
        site.up(3, spot=True, status="TERMINATED")
        site.slurm.submit(["c-n-3"])
        taken = []
        for _ in range(9):
            began = site.world.clock.monotonic()
            taken += sorted(site.sync().steps())
            assert site.world.clock.monotonic() - began <= 54
            site.world.advance(6)
        assert taken[:3] == ["down c-n-3", "down c-n-1", "start c-n-3"]
        assert {"power_down c-n-[1-2]", "delete c-n-0"} <= set(taken)

    @pytest.mark.parametrize("minutes", [15, 60])
    def test_passes_that_are_far_apart_still_release_the_brake(self, site, minutes):
        orphans(site, 0, 35)
        for _ in range(3):
            site.sync()
            site.world.clock.sleep(60 * minutes)
        assert site.writes() == 35


class TestGuardsHoldAtTheMomentOfTheChange:
    def interrupt(self, site, size):
        publish(apply_first_config(site), renderable(site, size))
        site.before_command("restart", kill)
        with pytest.raises(Killed):
            site.sync()

    def start_job(self, site, index):
        site.up(index)
        self.job = site.slurm.submit([f"c-n-{index}"])

    def test_a_resumed_reconfigure_ends_no_job(self, site):
        self.interrupt(site, 7)
        site.slurm.update("c-n-7", "resume")  # A person does, or no job could start there.
        self.start_job(site, 7)
        assert "config is not applied yet" in site.minutes(3)[-1].json["notices"][0]["text"]
        assert (self.job.state, site.vm("c-n-7")["status"]) == ("RUNNING", "RUNNING")
        # Or anybody's restart of the controller would end it.
        assert "c-n-[0-7]" in (site.folder / "etc/cloud.conf").read_text()
        site.slurm.end(self.job)
        assert "restart slurmctld" in site.sync().steps()

    def test_a_roll_back_ends_no_job(self, site):
        publish(apply_first_config(site), renderable(site, 9))
        site.before_command("reconfigure", lambda: self.start_job(site, 8) or timed_out())
        assert "reload slurmctld" in site.sync().steps()
        assert (self.job.state, site.sync().status, len(restarts(site))) == ("RUNNING", 0, 1)

    def test_neither_goes_on_while_a_live_controller_cannot_be_read(self, site):
        self.interrupt(site, 7)
        site.before_command("%A|%P|%N|%n", timed_out)
        assert ("waits until Slurm says" in site.sync().err, restarts(site)) == (True, [])

    @pytest.mark.parametrize("stop", [["hold", "--all"], ["pause"]])
    def test_a_resumed_reconfigure_waits_for_people(self, site, stop):
        self.interrupt(site, 9)
        site.run(*stop)
        assert ("only partly applied" in site.sync().err, restarts(site)) == (True, [])


class TestDamage:
    def test_one_bad_row_of_state_is_skipped_and_reported(self, site):
        orphans(site, 0, 35)
        site.minutes(10)
        state = json.loads((site.state_dir / "state.json").read_text())
        state["tables"]["retries"] = {"c-n-0": {"action": "NEW", "target_id": "", "at": 1}}
        (site.state_dir / "state.json").write_text(json.dumps(state))
        result = site.sync()
        assert "skipped 1 row" in result.err and "retries c-n-0" in result.err
        assert (result.steps(), site.sync().status) == ({"delete c-old-[0-34]"}, 0)

    @pytest.mark.parametrize("damage", [{"time": None}, {"name": 7}, {"evidence": {"slurm": []}}])
    def test_one_bad_line_of_the_journal_is_skipped_and_reported(self, site, damage):
        site.stray("c-n-0")
        site.sync()
        journal = site.state_dir / "journal.jsonl"
        text = journal.read_text()
        journal.write_text(json.dumps(json.loads(text.splitlines()[0]) | damage) + "\n" + text)
        assert site.history() == [("delete", "c-n-0", "requested")]
        for command in (["history"], ["explain", "c-n-0"]):
            assert "skipped 1 damaged line" in site.run(*command).out


def without_rule_11(site, monkeypatch):
    monkeypatch.setattr(lines, "of_intent", lambda *_, **more: [])
    TestOneGate().test_a_delete_is_in_history_though_the_pass_dies_as_it_leaves(site)


def without_rule_12(site, monkeypatch):
    monkeypatch.setattr(executor, "_may_go", lambda *_: True)
    story = TestNoAccountNoHarm().test_on_a_full_disk_no_orphan_goes_and_a_stopped_node_still_does
    story(site, monkeypatch, "state.json")


def without_rule_13_for_holds(site, monkeypatch):
    monkeypatch.setattr(Hold, "has_ended", lambda hold, now, _: hold.until <= now)
    TestNoClockBringsHarmForward().test_a_hold_outlasts_a_clock_that_jumps(site, 0, 10800)


def without_rule_13_for_timers(site, monkeypatch):
    monkeypatch.setattr(clocks, "jump", lambda *_: 0)
    TestNoClockBringsHarmForward().test_braked_deletes_wait_their_whole_time(site, (0, 660, 0))


def without_rule_14(site, monkeypatch):
    monkeypatch.setattr(writer, "OVERTIME", 0)
    story = TestEveryPassGetsSomewhere()
    story.test_with_a_slow_slurm_the_most_urgent_goes_first_and_the_rest_follows(site, 17.5)


def without_rule_15(site, monkeypatch):
    monkeypatch.setattr(reconfigure, "carried_on", lambda change, *_: change)
    TestGuardsHoldAtTheMomentOfTheChange().test_a_roll_back_ends_no_job(site)


@pytest.mark.parametrize(
    "story",
    [
        without_rule_11,
        without_rule_12,
        without_rule_13_for_holds,
        without_rule_13_for_timers,
        without_rule_14,
        without_rule_15,
    ],
)
def test_with_a_rule_patched_out_its_story_fails(site, monkeypatch, story):
    with pytest.raises(AssertionError):
        story(site, monkeypatch)
