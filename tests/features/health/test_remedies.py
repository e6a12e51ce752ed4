"""Nodes heal by themselves. The settings are the defaults unless a test sets one."""

import pytest

from slurmsync.host import Finished
from tests.support.healing import columns, findings, outages, reserve, static_site, steps_of, told
from tests.support.site import cluster_config, nodeset

pytestmark = pytest.mark.slow

TEST = ["submit c-n-0", "unreserve c-n-0"]


@pytest.fixture
def site(make_site):
    return static_site(make_site)


def breaks_this_vm(site, name="c-n-0"):
    """Its slurmd does not come back from a reset."""
    site.world.never_registers.add(name)
    resume = site.slurm.resume_program
    site.slurm.resume_program = lambda n: (site.world.never_registers.discard(n), resume(n))


class TestAHungNode:
    def test_it_is_reset_after_five_minutes_and_keeps_its_vm(self, site):
        vm, job = site.vm("c-n-0"), site.slurm.submit(["c-n-0"])
        site.world.hang("c-n-0")
        assert [step for step in steps_of(site.minutes(11)) if "c-n" in step] == []
        assert columns(site) == {"up": 5, "recovering": 1}
        assert "Nothing needs a person" not in site.run("status").out
        assert steps_of(site.minutes(4)) == ["reset c-n-0", "unclaim 1"]
        assert (site.vm("c-n-0"), job.state, job.restarts) == (vm, "RUNNING", 1)
        assert (site.state_dir / f"consoles/c-n-0-{vm['id']}.log").exists()
        assert told(site) == [("open", "out", "info"), ("close", "out", "info")]
        (outage,) = site.run("explain", "c-n-0", "--json").json["outages"]
        where = outage["words"], outage["machine"], outage["host"]
        assert where == ("Not responding", vm["id"], "/hall/rack/host-0")
        assert outages(site) == [("dead", ["reset worked"])]
        assert "Nothing needs a person" in site.run("status").out

    def test_a_silent_node_is_not_up(self, site):
        site.force("c-n-0", "IDLE+NOT_RESPONDING")
        assert columns(site) == {"up": 5, "out": 1}

    @pytest.mark.parametrize("return_to_service", [0, 1])
    def test_it_is_resumed_where_slurm_does_not_take_it_back(self, site, return_to_service):
        site.slurm.return_to_service = return_to_service
        site.world.hang("c-n-0")
        assert steps_of(site.minutes(16)) == ["reset c-n-0", "resume c-n-0"]
        assert columns(site) == {"up": 6}

    def test_if_the_reset_does_not_help_it_has_a_new_vm_within_an_hour(self, site):
        old = site.vm("c-n-0")["id"]
        breaks_this_vm(site)
        steps = steps_of(site.minutes(40))
        replaced = ["power_down c-n-0", "reserve c-n-0", "resume c-n-0", "power_up c-n-0"]
        assert steps == ["reset c-n-0", *replaced, *TEST]
        assert site.vm("c-n-0")["id"] != old
        assert outages(site) == [("dead", ["reset failed", "replace worked"])]
        assert [turn for turn, _, _ in told(site)] == ["open", "worsen", "close"]

    def test_an_answer_at_the_second_look_calls_the_reset_off(self, site):
        site.world.hang("c-n-0")
        site.minutes(11)
        site.cloud.on("*getSerialPortOutput", lambda _: site.slurm.register("c-n-0"))
        assert site.sync().steps("skipped") == {"reset c-n-0"}
        assert site.calls("reset") == []

    def test_a_pass_that_loses_its_note_of_the_reset_sends_no_second_one(self, site):
        site.world.hang("c-n-0")
        site.minutes(11)
        before = (site.state_dir / "state.json").read_bytes()
        assert site.sync().steps() == {"reset c-n-0"}
        (site.state_dir / "state.json").write_bytes(before)
        site.sync()
        assert site.cloud.remedies.boots.total() == 1

    @pytest.mark.parametrize("clean_up", [False, True])
    def test_after_a_reboot_that_timed_out(self, site, clean_up):
        site.set(clean_up=clean_up)
        site.slurm.slurmd_timeout = float("inf")
        site.slurm.reboot_program = site.world.hang
        site.slurm.reboot("c-n-0")
        assert steps_of(site.minutes(16)) == ["reset c-n-0"]
        assert columns(site) == {"up": 6}

    def test_a_missing_permission_is_one_finding_and_costs_no_vm(self, site):
        site.cloud.refuse("*instances.reset", 403, "forbidden")
        site.world.hang("c-n-0")
        assert steps_of(site.minutes(45)) == []
        (finding,) = site.run("status", "--json").json["needs_person"]
        assert "compute.instances.reset, which roles/compute.instanceAdmin.v1" in finding["text"]
        site.cloud.traps.clear()
        site.run("retry", "c-n-0")
        assert steps_of(site.minutes(3)) == ["reset c-n-0"]
        assert findings(site) == []

    @pytest.mark.parametrize("how", ["leave", "hold", "drain", "down", "pause", "reservation"])
    def test_what_keeps_a_remedy_away(self, site, how):
        site.world.hang("c-n-0")
        if how == "leave":
            site.set(recovery="leave")
        elif how in ("hold", "pause"):
            site.run(how, *["c-n-0"] * (how == "hold"))
        elif how == "reservation":
            reserve(site, "c-n-0")
        else:
            site.slurm.update("c-n-0", how, "mine")
        site.minutes(40)
        assert (site.cloud.mutations(), site.slurm.nodes["c-n-0"].is_powered) == ([], True)

    def test_a_flex_start_vm_is_reset_but_never_given_up(self, make_site):
        flex = nodeset(6, dws_flex={"enabled": True, "use_bulk_insert": True})
        site = static_site(make_site, nodeset={"n": flex}, login_groups={})
        breaks_this_vm(site)
        assert steps_of(site.minutes(40)) == ["reset c-n-0"]
        assert (
            "a VM reset did not help. slurmsync has nothing left to try"
            in findings(site)[0]["text"]
        )


class TestASharedFault:
    def test_of_five_that_hang_one_is_tried_and_then_the_others(self, site):
        site.slurm.update("c-n-0", "drain", "mine")
        for index in range(5):
            site.world.hang(f"c-n-{index}")
        assert steps_of(site.minutes(11)) == []
        (shared,) = (each for each in findings(site) if each["kind"] == "shared")
        assert shared["names"] == [f"c-n-{index}" for index in range(1, 5)]
        assert steps_of(site.minutes(5)) == ["reset c-n-1", "reset c-n-[2-4]"]
        assert columns(site) == {"up": 5, "out": 1}

    def test_a_trial_that_worked_is_no_licence_for_the_next_fault(self, site):
        for _ in range(2):
            for index in range(4):
                site.world.hang(f"c-n-{index}")
            assert steps_of(site.minutes(17)) == ["reset c-n-0", "reset c-n-[1-3]"]

    def test_a_controller_that_is_cut_off_resets_one_vm_and_gives_up_none(self, site):
        site.world.is_cut_off = True
        assert steps_of(site.minutes(60)) == ["reset c-n-0"]
        (finding,) = findings(site)
        assert (finding["severity"], len(finding["names"])) == ("critical", 6)
        assert "the fault may be the controller's" in finding["text"]

    def test_a_fifth_of_the_cluster_counts_across_nodesets(self, make_site):
        site = make_site(cluster_config(nodeset={name: nodeset(2) for name in "nopqr"}))
        site.slurm.slurmd_timeout = 300
        for name in site.slurm.nodes:
            site.world.bring_up(name)
        site.world.tick()
        site.world.never_registers |= {"c-n-0", "c-o-0", "c-p-0"}
        assert steps_of(site.minutes(20)) == ["reset c-n-0"]

    def test_if_its_new_vm_fails_too_the_others_wait_for_a_person(self, site):
        site.slurm.epilog_fails = lambda name: True
        for index in range(4):
            site.slurm.update(f"c-n-{index}", "drain", "Epilog error")
        assert {step.split()[1] for step in steps_of(site.minutes(40))} == {"c-n-0"}
        assert "slurmsync could not fix c-n-0" in findings(site)[0]["text"]
        site.slurm.epilog_fails = lambda name: False
        site.run("retry", "n")
        site.minutes(15)
        assert (columns(site), findings(site)) == ({"up": 6}, [])

    def test_the_brake_counts_resets(self, site):
        site.set(brake_minimum=2)
        for index in range(5):
            site.world.hang(f"c-n-{index}")
        results = site.minutes(16)
        assert steps_of(results) == ["reset c-n-0"]
        assert "holding back 4 VM resets" in results[-1].json["errors"][0]


class TestADrainOfSlurms:
    @pytest.mark.parametrize(
        ("program", "remedy"), [("(null)", "reset"), ("/sbin/reboot", "reboot")]
    )
    def test_after_its_job_it_is_rebooted_and_tested_before_a_users_job(
        self, site, program, remedy
    ):
        site.commands.config["RebootProgram"] = program
        job, waiting = site.slurm.submit(["c-n-0"]), site.slurm.submit(["c-n-0"])
        site.slurm.update("c-n-0", "drain", "Kill task failed")
        assert steps_of(site.minutes(30)) == []
        assert [each["severity"] for each in findings(site)] == ["info"]
        site.slurm.end(job)
        steps = steps_of(site.minutes(6))
        assert sorted(steps[:2]) == sorted([f"{remedy} c-n-0", "reserve c-n-0"])
        assert steps[2:] == ["resume c-n-0", *TEST]
        (test,) = (each for each in site.slurm.jobs.values() if each.command)
        assert test.started < waiting.started
        assert outages(site) == [("fault", [f"{remedy} worked"])]

    def test_a_failed_test_means_a_new_vm_and_a_second_one_a_person(self, site):
        site.slurm.epilog_fails = lambda name: name == "c-n-0"
        site.slurm.update("c-n-0", "drain", "Epilog error")
        waiting = site.slurm.submit(["c-n-0"])
        steps = steps_of(site.minutes(60))
        assert (steps.count("reset c-n-0"), steps.count("power_down c-n-0")) == (1, 1)
        assert outages(site) == [("fault", ["reset failed", "replace failed"])]
        (finding,) = findings(site)
        assert (finding["severity"], waiting.state) == ("critical", "PENDING")
        assert f"Pending job {waiting.id} waits for this node" in finding["text"]
        assert "close" not in [turn for turn, _, _ in told(site)]

    def test_a_fault_that_returns_within_a_day_means_a_new_vm(self, site):
        for _ in range(2):
            site.slurm.update("c-n-0", "drain", "Prolog error")
            site.minutes(12)
        assert outages(site) == [("fault", ["reset worked"]), ("fault", ["replace worked"])]

    def test_missing_gres_that_a_reboot_does_not_bring_back(self, site):
        site.world.flaws["c-n-0"] = "gres/gpu count reported lower than configured (7 < 8)"
        site.slurm.validate("c-n-0", site.world.flaws["c-n-0"])
        site.slurm.resume_program = lambda name: (
            site.world.flaws.clear(),
            site.world.add_vm(name, age=0),
        )
        site.minutes(15)
        assert outages(site) == [("fault", ["reset failed", "replace worked"])]

    def test_a_persons_drain_stays_theirs_when_slurm_writes_over_its_reason(self, site):
        site.slurm.update("c-n-0", "drain", "taking a DIMM out")
        site.minutes(1)
        site.slurm.validate("c-n-0", "Low RealMemory")
        assert steps_of(site.minutes(20)) == []

    @pytest.mark.parametrize("name", ["n", "mistyped"])
    def test_a_sites_rule_comes_first(self, site, name):
        site.set(nodesets={name: {"drain_rules": [{"reason": "Epilog*", "action": "report"}]}})
        site.slurm.update("c-n-0", "drain", "Epilog error")
        assert steps_of(site.minutes(3)) == []
        assert findings(site)[0]["severity"] == "critical"

    def test_a_test_that_slurm_refuses_does_not_keep_the_node_out(self, site):
        run = site.commands.run
        refusal = Finished(1, b"", b"Error creating the reservation: Invalid user id")
        site.commands.run = lambda argv: refusal if "create" in argv else run(argv)
        site.slurm.update("c-n-0", "drain", "Epilog error")
        assert steps_of(site.minutes(8)) == ["reset c-n-0", "resume c-n-0"]


class TestAFaultThatGoogleAnnounces:
    def announce(self, site, reason="FAILURE_GPU_XID", **more):
        in_a_week = site.world.clock.now() + 7 * 86400
        site.cloud.remedies.announce_fault(site.vm("c-n-0"), reason, in_a_week, **more)

    def test_it_is_drained_and_repaired_as_soon_as_it_is_empty(self, site):
        vm, job = site.vm("c-n-0"), site.slurm.submit(["c-n-0"])
        self.announce(site)
        assert steps_of(site.minutes(20)) == ["drain c-n-0"]
        assert (job.state, site.slurm.nodes["c-n-0"].reason) == (
            "RUNNING",
            "slurmsync: hardware fault: FAILURE_GPU_XID",
        )
        site.slurm.end(job)
        steps = [step.split()[0] for step in steps_of(site.minutes(20))]
        assert steps == ["perform_maintenance", "reserve", "down", "undrain", "submit", "unreserve"]
        assert (site.vm("c-n-0"), columns(site)) == (vm, {"up": 6})
        assert outages(site) == [("notice", ["maintenance worked"])]
        assert told(site) == [("open", "out", "info"), ("close", "out", "info")]

    def test_if_it_cannot_be_rescheduled_the_node_stays_drained_and_is_told(self, site):
        self.announce(site, can_reschedule=False)
        assert steps_of(site.minutes(18)) == ["drain c-n-0"]
        assert (
            "does not let its maintenance start early. To delete its VM and get a new one, run "
            "`slurmsync replace" in findings(site)[0]["text"]
        )
        site.run("replace", "c-n-0")
        site.minutes(10)
        assert columns(site) == {"up": 6}

    @pytest.mark.parametrize("reason", ["PLANNED_UPDATE", "FAILURE_GPU_CUSTOMER_REPORTED"])
    def test_other_notices_are_no_fault(self, site, reason):
        self.announce(site, reason)
        assert steps_of(site.minutes(3)) == []


def test_an_outgrown_vm_that_a_reset_left_down_is_no_persons(site):
    """Its reason is neither ours nor one of those that Slurm adds to a DOWN."""
    site.slurm.return_to_service = 1
    site.force("c-n-0", "DOWN+DRAIN+INVALID_REG", "Low RealMemory")
    site.set(recovery="leave")
    site.run("replace", "n")
    assert "power_down c-n-0" in steps_of(site.minutes(2))


class TestWhatPeopleMean:
    def test_their_drain_outlasts_a_hold_under_which_slurm_wrote_over_it(self, site):
        site.slurm.update("c-n-0", "drain", "taking a disk out")
        site.run("hold", "c-n-0")
        site.minutes(1)
        site.slurm.validate("c-n-0", "Low TmpDisk")
        site.minutes(1)
        site.run("release", "c-n-0")
        assert steps_of(site.minutes(20)) == []

    @pytest.mark.parametrize(
        ("state", "reason", "is_reset"),
        [
            ("IDLE+DRAIN", "Kill task failed (JobId=7 StepId=7.batch)", True),
            ("IDLE+DRAIN", "Kill task failed - ana is debugging, DO NOT REBOOT", False),
            ("DOWN+DRAIN", "Epilog error : reboot issued : reboot complete", False),
            ("DOWN", "Reboot ASAP : reboot issued : reboot complete", False),
        ],
    )
    def test_a_reason_that_starts_like_slurms(self, site, state, reason, is_reset):
        site.force("c-n-0", state, reason)
        assert bool(steps_of(site.minutes(2))) == is_reset

    def test_a_resume_during_a_reset_does_not_cut_its_time_short(self, site):
        breaks_this_vm(site)
        assert steps_of(site.minutes(12)) == ["reset c-n-0"]
        site.slurm.update("c-n-0", "resume")
        assert steps_of(site.minutes(13)) == []

    def test_hand_back_leaves_a_faulty_host_drained(self, site):
        site.slurm.submit(["c-n-0"])
        site.cloud.remedies.announce_fault(site.vm("c-n-0"), "FAILURE_GPU", 2e9)
        site.minutes(1)
        assert "stays drained for a fault" in site.run("hand-back").out
        assert "DRAIN" in site.state("c-n-0")


def test_one_node_that_is_left_of_a_shared_fault_stops_no_later_remedy(site):
    site.world.never_registers |= {"c-n-0", "c-n-1", "c-n-2"}
    site.slurm.resume_program = lambda name: site.world.add_vm(name, age=0)
    site.minutes(45)
    site.world.never_registers = {"c-n-0"}
    site.slurm.register("c-n-1")
    site.slurm.register("c-n-2")
    site.minutes(3)
    site.world.hang("c-n-5")
    assert "reset c-n-5" in steps_of(site.minutes(13))


def test_the_only_vm_of_a_controller_that_is_cut_off_is_kept(make_site):
    site = static_site(make_site, 1, 4)
    site.world.is_cut_off = True
    assert steps_of(site.minutes(45)) == ["reset c-n-0"]


def test_busy_nodes_with_the_same_notice_need_no_person(site):
    for name in ("c-n-0", "c-n-1", "c-n-2"):
        site.slurm.submit([name])
        site.cloud.remedies.announce_fault(site.vm(name), "FAILURE_GPU_XID", 2e9)
    site.minutes(30)
    assert [each["severity"] for each in findings(site)] == ["info"]


def test_a_test_from_before_the_last_reset_does_not_count(site):
    site.slurm.epilog_fails = lambda name: True
    site.slurm.update("c-n-0", "drain", "Epilog error")
    waiting = site.slurm.submit(["c-n-0"])
    assert steps_of(site.minutes(3))[-1] == "submit c-n-0"
    (site.state_dir / "state.json").unlink()
    assert "power_down c-n-0" in steps_of(site.minutes(8))
    assert waiting.state == "PENDING"
