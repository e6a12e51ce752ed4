"""Safety rules 1 to 10 of docs/contributing/rules.md, as things that must not happen."""

import json

import pytest

from slurmsync.host import Finished
from tests.support.site import cluster_config

LIST = "compute.instances.aggregatedList"


def hang():
    raise TimeoutError("no answer in 20 s")


class TestAFailedReadIsUnknown:
    @pytest.mark.parametrize(
        ("answer", "cause"),
        [
            (lambda: Finished(1, b"", b"Unable to contact slurm controller"), "Unable to contact"),
            (lambda: Finished(0, b""), "cannot understand"),
            (lambda: Finished(0, b"<html>"), "cannot understand"),
            (lambda: Finished(0, b"NodeName=c-n-0 \n   State=IDLE+CLOUD "), "cut short"),
            (hang, "timed out"),
        ],
    )
    def test_no_vm_is_deleted_when_slurm_cannot_be_read(self, site, answer, cause):
        site.up(0, 1, 2, 3, age=86400)
        site.stray("c-n-99")
        site.before_command("nodes", answer)
        result = site.sync()
        assert (result.status, site.writes()) == (1, 0)
        assert cause in result.err
        assert site.sync().steps() == {"delete c-n-99"}

    def test_vms_of_nodes_that_slurm_hides_are_no_orphans(self, make_site):
        site = make_site(cluster_config(4))
        site.up(0, 1, 2, 3)
        site.stray("c-n-4")
        site.slurm.nodes.clear()
        result = site.sync()
        assert (result.status, result.steps()) == (1, {"delete c-n-4"})
        assert "c-n-[0-3]" in result.err
        assert "PrivateData=cloud" in result.err

    @pytest.mark.parametrize("signal", ["scope", "unreachables", "partial"])
    def test_no_node_goes_down_for_an_unreachable_zone(self, site, signal):
        site.up(0, zone="us-central1-b")
        site.up(1, status="TERMINATED", spot=True)
        site.compute.unreachable, site.compute.outage_signal = {"us-central1-b"}, signal
        result = site.sync()
        assert (result.status, result.steps() - {"start c-n-1"}) == (1, {"down c-n-1"})
        assert result.json["nodes"]["unbacked"] == 0

    def test_an_outage_in_another_region_hides_nothing(self, site):
        site.force("c-n-0", "IDLE")
        site.compute.unreachable = {"europe-west4-a"}
        assert site.sync().steps() == {"down c-n-0"}

    def test_a_failed_page_is_not_the_end_of_the_list(self, site):
        site.stray("c-n-0")
        site.up(1, 2, 3)
        site.compute.page_size = 2
        site.cloud.on(LIST, lambda _: site.cloud.refuse(LIST, 500, "backendError"), after=True)
        result = site.sync()
        assert (result.status, result.steps()) == (1, {"delete c-n-0"})
        assert result.json["nodes"]["unbacked"] == 0

    def test_no_policy_is_deleted_when_squeue_fails(self, site):
        site.compute.add_policy("c-n-7-0")
        site.before_command("%A|%T", lambda: Finished(1))
        assert (site.sync().status, site.writes()) == (1, 0)


class TestLookTwice:
    def test_a_vm_missing_from_listings_keeps_its_node_up(self, site):
        (vm,) = site.up(0, zone="us-central1-f")
        site.compute.lagging[site.compute.key(vm)] = None
        assert (site.sync().steps("skipped"), site.writes()) == ({"down c-n-0"}, 0)

    def test_a_down_node_whose_vm_is_unlisted_is_not_powered_down(self, site):
        (vm,) = site.up(0)
        site.force("c-n-0", "DOWN", "Not responding")
        site.compute.lagging[site.compute.key(vm)] = None
        assert (site.sync().steps("skipped"), site.writes()) == ({"power_down c-n-0"}, 0)

    def test_an_old_listing_of_a_stopped_vm_does_not_take_its_node_down(self, site):
        vm = site.world.add_vm("c-n-0", status="TERMINATED", spot=True)
        site.compute.lagging[site.compute.key(vm)] = dict(vm)
        site.compute.set_status(vm, "RUNNING")
        site.world.advance(60)
        assert (site.sync().steps("skipped"), site.writes()) == ({"down c-n-0", "start c-n-0"}, 0)

    def test_an_orphan_whose_node_came_up_meanwhile_stays(self, site):
        site.stray("c-n-0")
        site.before_command("nodes", lambda: site.slurm.register("c-n-0"), skip=1)
        assert (site.sync().steps("skipped"), site.writes()) == ({"delete c-n-0"}, 0)

    @pytest.mark.parametrize("method", ["compute.instances.get", "compute.instances.delete"])
    def test_a_new_vm_with_an_orphans_name_stays(self, site, method):
        site.stray("c-n-0")
        site.cloud.on(method, lambda _: site.stray("c-n-0"))
        assert site.sync().steps("skipped") == {"delete c-n-0"}
        site.world.advance(10)
        assert site.vm("c-n-0")["status"] == "RUNNING"

    def test_a_retried_delete_does_not_rest_on_an_old_look(self, site):
        site.stray("c-n-0")

        def stall(_):
            site.world.clock.sleep(5)
            site.slurm.register("c-n-0")
            raise ConnectionError

        site.cloud.on("compute.instances.delete", stall)
        site.sync()
        assert site.vm("c-n-0")["status"] == "RUNNING"

    def test_a_drain_set_between_the_looks_is_not_resumed(self, site):
        site.force("c-n-0", "DOWN+POWERED_DOWN")
        site.before_command("nodes", lambda: site.slurm.update("c-n-0", "drain", "mine"), skip=1)
        assert (site.sync().steps("skipped"), site.writes()) == ({"resume c-n-0"}, 0)

    def test_a_failed_second_look_does_no_harm(self, site):
        site.stray("c-n-0")
        site.force("c-n-1", "IDLE")
        site.cloud.refuse("compute.instances.get", 503, "backendError")
        assert (site.sync().status, site.writes()) == (1, 0)


class TestGrace:
    @pytest.mark.parametrize("status", ["RUNNING", "PROVISIONING", "STAGING"])
    def test_a_young_vm_is_not_deleted(self, site, status):
        site.stray("c-n-0", age=20, status=status)
        assert (site.sync().status, site.writes()) == (0, 0)

    def test_an_old_vm_that_just_restarted_gets_the_grace_again(self, site):
        site.compute.set_status(site.stray("c-n-0", status="TERMINATED"), "RUNNING")
        site.world.advance(89)
        assert site.sync().steps("waiting") == {"delete c-n-0"}
        site.world.advance(1)
        assert site.sync().steps() == {"delete c-n-0"}

    def test_a_vm_of_unknown_age_is_not_deleted(self, site):
        vm = site.stray("c-n-0")
        del vm["creationTimestamp"], vm["lastStartTimestamp"]
        assert site.sync().steps("waiting") == {"delete c-n-0"}


class TestPeopleWin:
    @pytest.mark.parametrize("flag", ["DRAIN", "FAIL"])
    @pytest.mark.parametrize(
        "state", ["DOWN", "DOWN+POWERED_DOWN", "IDLE+POWERING_DOWN", "IDLE+POWERED_DOWN"]
    )
    def test_a_persons_drain_is_not_cleared(self, make_site, state, flag):
        site = make_site(cluster_config(0, static=1))
        site.force("c-n-0", f"{state}+{flag}", "bad DIMM")
        site.minutes(3)
        assert site.writes() == 0

    def test_a_drained_node_keeps_its_reason_when_it_goes_down(self, site):
        site.force("c-n-0", "IDLE+DRAIN", "bad DIMM")
        site.minutes(5)
        assert (site.state("c-n-0"), site.slurm.nodes["c-n-0"].reason) == ("DOWN+DRAIN", "bad DIMM")

    @pytest.mark.parametrize("state", ["IDLE+DRAIN", "IDLE+DRAIN+INVALID_REG+POWERED_DOWN"])
    def test_slurms_own_drain_does_not_outlive_the_vm(self, site, state):
        site.force("c-n-0", state, "Low RealMemory (reported:1 < 100.00% of configured:2)")
        assert {result.status for result in site.minutes(4)} == {0}
        assert site.state("c-n-0") == "IDLE+POWERED_DOWN"

    def test_the_list_of_slurms_own_drains_is_a_setting(self, site):
        site.set(slurm_drain_reasons=[])
        site.force("c-n-0", "DOWN+DRAIN", "Prolog error")
        assert (site.sync().status, site.writes()) == (0, 0)

    @pytest.mark.parametrize(
        ("excluded", "steps"),
        [
            ("(null)", {"power_down c-n-[0-1]"}),
            ("drain,planned", {"power_down c-n-[0-1]"}),
            ("drain,maint", {"power_down c-n-0"}),
            ("planned,down", set()),
        ],
    )
    def test_suspend_exclusions_are_not_overridden(self, site, excluded, steps):
        site.commands.config["SuspendExcStates"] = excluded
        site.force("c-n-0", "DOWN")
        site.force("c-n-1", "DOWN+MAINTENANCE")
        assert site.sync().steps() == steps

    def test_unread_suspend_exclusions_are_not_taken_for_none(self, site):
        site.force("c-n-0", "DOWN")
        site.before_command("config", lambda: Finished(1))
        assert (site.sync().status, site.writes()) == (1, 0)


class TestOnlyWhatIsOurs:
    def test_other_peoples_vms_are_not_deleted(self, site):
        site.stray("c-controller", role="controller")
        site.stray("c-n-0", role="login")
        site.compute.add_instance("c-2-n-0", "c-2")
        site.compute.add_instance("web-0", "c")
        del site.stray("c-n-1")["labels"]
        assert (site.sync().status, site.writes()) == (0, 0)

    @pytest.mark.parametrize("field", ["labels", "status", "id", "scheduling"])
    def test_a_vm_that_lacks_a_field_keeps_its_node_up(self, site, field):
        del site.up(0)[0][field]
        assert (site.sync().status, site.writes()) == (0, 0)

    def test_a_node_that_is_not_a_cloud_node_is_not_touched(self, site):
        site.force("c-n-0", "IDLE")
        site.slurm.nodes["c-n-0"].flags.clear()
        assert (site.sync().status, site.writes()) == (0, 0)

    def test_a_name_with_vms_in_two_zones_is_only_reported(self, site):
        site.up(0, zone="us-central1-b")
        site.world.add_vm("c-n-0", status="TERMINATED")
        assert "two VMs" in site.sync().err
        assert site.writes() == 0

    def test_a_busy_node_whose_nodeset_left_the_config_is_only_reported(self, site):
        site.force("c-n-0", "ALLOCATED")
        site.configure(nodeset={})
        assert "no nodeset" in site.sync().err
        assert site.writes() == 0

    def test_a_node_whose_vm_lost_its_label_is_reported(self, site):
        del site.up(0)[0]["labels"]
        assert "not labelled as this cluster's" in site.sync().err

    def test_a_node_with_a_qualified_name_does_not_orphan_its_vm(self, site):
        site.up(0)
        site.slurm.nodes["c-n-0"].name = "c-n-0.c.p.internal"
        assert (site.sync().status, site.writes()) == (0, 0)

    def test_other_peoples_policies_are_not_deleted(self, site):
        for name in ("c-n-7-0-backup", "c-backup-2024-1", "c-2-n-7-0", "c-n-7", "xc-n-7-0"):
            site.compute.add_policy(name)
        site.compute.add_policy("c-n-7-0", kind="snapshotSchedulePolicy")
        assert (site.sync().status, site.writes()) == (0, 0)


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

    def test_a_verdict_that_lapsed_starts_its_wait_again(self, site):
        self.lose(site, 0, 300)
        site.minutes(9)
        site.before_command("nodes", lambda: Finished(1))
        site.minutes(5)
        assert site.writes() == 0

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


class TestOneFailureStaysOne:
    def test_a_failed_start_does_not_save_an_orphan(self, site):
        site.up(0, status="TERMINATED", spot=True)
        site.stray("c-n-1")
        site.cloud.refuse("compute.instances.start", 403, "forbidden")
        result = site.sync()
        assert (result.status, result.steps()) == (1, {"down c-n-0", "delete c-n-1"})
        assert "needs compute.instances.start" in result.err

    def test_a_refused_delete_stops_no_other(self, site):
        site.stray("c-n-0")["deletionProtection"] = True
        site.stray("c-n-1")
        result = site.sync()
        assert (result.steps("failed"), result.steps()) == ({"delete c-n-0"}, {"delete c-n-1"})

    def test_a_vanished_node_does_not_drop_the_rest_of_its_batch(self, site):
        for index in range(4):
            site.force(f"c-n-{index}", "IDLE")
        site.before_command("update", lambda: site.slurm.nodes.__delitem__("c-n-1"))
        assert site.sync().steps() == {"down c-n-[0,2-3]"}
        assert site.state("c-n-3") == "DOWN"

    def test_a_vm_is_not_started_if_its_node_did_not_go_down(self, site):
        site.up(0, status="TERMINATED", spot=True)
        for _ in range(2):
            site.before_command("update", lambda: Finished(1, b"", b"Invalid user id"))
        result = site.sync()
        assert (result.status, result.steps("failed")) == (1, {"down c-n-0"})
        assert not site.calls("start")

    def test_a_stalled_check_on_an_old_request_does_not_delay_a_down(self, site):
        def stall(_):
            site.world.clock.sleep(15)
            raise ConnectionError

        site.stray("c-n-0")
        site.minutes(1)
        site.cloud.on("compute.zoneOperations.get", stall, times=99)
        site.up(1, status="TERMINATED")
        assert "down c-n-1" in site.sync().steps()

    def test_a_failed_duty_does_not_stop_the_next(self, site):
        site.compute.add_policy("c-n-7-0")
        site.before_command("nodes", lambda: Finished(1))
        assert site.sync().steps() == {"delete_policy c-n-7-0"}


class TestEveryPassEnds:
    def test_endless_rate_limits_do_not_outlast_the_deadline(self, site):
        site.set(pass_deadline=1)
        site.cloud.refuse("compute.*", 403, "rateLimitExceeded")
        assert site.sync().status == 1
        assert site.world.clock.monotonic() <= 1

    @pytest.mark.parametrize(("status", "reason"), [(503, "backendError"), (408, "x")])
    def test_a_passing_fault_in_one_batch_part_is_not_final(self, site, status, reason):
        site.stray("c-n-0")
        site.stray("c-n-1")
        site.cloud.refuse("compute.instances.delete", status, reason, times=1)
        result = site.sync()
        assert (result.status, result.steps()) == (0, {"delete c-n-[0-1]"})
        assert len(site.calls("delete")) == 3

    def test_a_lost_reply_does_not_make_a_second_operation(self, site):
        site.stray("c-n-0")
        site.cloud.drop("compute.instances.delete", after=True)
        assert site.sync().steps() == {"delete c-n-0"}
        assert (len(site.calls("delete")), len(site.compute.operations)) == (2, 1)


class TestWriteOnlyOnChange:
    def test_a_healthy_cluster_gets_no_write_and_no_second_look(self, site):
        site.up(0, 1, 2)
        site.slurm.submit(["c-n-0"])
        assert site.run() == (0, "", "")
        assert [argv[0] for argv in site.commands.history] == ["scontrol", "squeue"]
        others = [call.method for call in site.cloud.calls if call.method[-4:].lower() != "list"]
        assert others == ["monitoring.projects.timeSeries.create"]

    def test_there_is_no_second_down(self, site):
        site.up(0, status="TERMINATED")
        site.minutes(3)
        assert site.writes() == 1

    def test_there_is_no_second_delete_while_the_first_runs(self, site):
        vm = site.stray("c-n-0")
        site.compute.operation_seconds = 170
        site.compute.lagging[site.compute.key(vm)] = dict(vm)
        results = site.minutes(3)
        site.compute.lagging.clear()
        assert [result.steps("done") for result in results] == [set()] * 3
        assert (site.sync().steps("done"), site.writes()) == ({"delete c-n-0"}, 1)


class TestSurviveBeingKilled:
    @pytest.mark.parametrize(
        "content",
        [
            b"",
            b"\xff\x00",
            b'{"version": 1, "tables": {"braked": {"c-old-0": {"what"',
            b'{"version": 1, "tables": {"braked": {"c-old-0": {"what": "x", "since": "0"}}}}',
            b'{"version": 1, "tables": {"retries": {"n": {"action":"NEW","target_id":"","at":1}}}}',
            b'{"version": 99, "tables": {}}',
            b"[" * 100_000,
        ],
        ids=range(7),
    )
    def test_corrupt_state_deletes_nothing_early(self, site, content):
        for index in range(30):
            site.stray(f"c-old-{index}")
        site.minutes(9)
        (site.state_dir / "state.json").write_bytes(content)
        results = site.minutes(11)
        assert ["state.json" in str(r.json["errors"]) for r in results] == [True] + [False] * 10
        assert [bool(result.steps()) for result in results] == [False] * 10 + [True]
        assert (site.state_dir / "state.damaged").read_bytes() == content

    def test_a_run_beside_another_does_not_erase_its_state(self, site):
        site.stray("c-n-0")
        site.compute.operation_seconds = 600

        def forced_run():
            site.stray("c-n-1")
            site.sync("--force")

        site.compute.add_policy("c-n-7-0")
        site.host.threaded = False
        site.host.run = lambda argv, env, timeout: site.commands.run(argv)
        site.before_command("%A|%T", forced_run)
        site.sync()
        tables = json.loads((site.state_dir / "state.json").read_text())["tables"]
        assert set(tables["operations"]) == {"c-n-0", "c-n-1", "c-n-7-0"}

    def test_a_state_folder_that_cannot_be_written_stops_harm_but_not_recovery(self, site):
        site.state_dir.write_text("in the way")
        site.stray("c-n-0")
        site.up(1, spot=True, status="TERMINATED")
        result = site.sync()
        assert (result.status, result.steps()) == (1, {"down c-n-1", "start c-n-1"})
        assert result.steps("waiting") == {"delete c-n-0"}
