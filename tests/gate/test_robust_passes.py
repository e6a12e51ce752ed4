"""Safety rules of docs/contributing/rules.md: how a pass fails, ends, repeats and is killed."""

import json

import pytest

from slurmsync.host import Finished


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
    @pytest.mark.slow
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
