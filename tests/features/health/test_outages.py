"""Every node that is out has one outage, and findings, `status` and waste agree with it."""

import json

import pytest

from slurmsync.emulator.protocol import stamp
from tests.support.healing import columns, findings, outages, reserve, static_site, steps_of, told

pytestmark = pytest.mark.slow


@pytest.fixture
def site(make_site):
    return static_site(make_site)


def waste(site):
    return {row["cause"]: row["vms"] for row in site.run("status", "--json").json["waste"]}


class TestALostStaticNode:
    @pytest.mark.parametrize("how", ["preempted", "vanished"])
    def test_it_is_critical_until_it_works_again_with_the_jobs_that_wait(self, site, how):
        job = site.slurm.submit(["c-n-0"])
        site.compute.start_errors["c-n-0"] = "ZONE_RESOURCE_POOL_EXHAUSTED"
        site.vm("c-n-0")["scheduling"]["preemptible"] = True
        (site.compute.halt if how == "preempted" else site.compute.remove)(site.vm("c-n-0"))
        for minute in range(180):
            site.minutes(1)
            if minute % 15 == 1:
                assert "Nothing needs a person" not in site.run("status").out
                critical = [each for each in findings(site) if each["severity"] == "critical"]
                assert [each["names"] for each in critical] == [["c-n-0"]] * (minute > 15)
                waits = f"Pending job {job.id} waits for this node"
                assert all(waits in each["text"] for each in critical)
        assert ("close", "out", "critical") not in told(site)
        site.compute.start_errors.clear()
        site.run("retry", "--all")
        site.minutes(6)
        assert (job.state, told(site).count(("close", "out", "critical"))) == ("RUNNING", 1)
        assert [cause for cause, _ in outages(site)] == [
            "preempted" if how == "preempted" else "no_vm"
        ]

    def test_a_vm_past_its_termination_time_gets_no_start(self, site):
        vm = site.vm("c-n-0")
        vm["scheduling"]["terminationTime"] = stamp(site.world.clock.now())
        site.compute.halt(vm, "compute.instances.deferredStop")
        assert steps_of(site.minutes(3)) == ["down c-n-0"]
        assert "past its terminationTime" in findings(site)[0]["text"]
        vm["scheduling"]["terminationTime"] = stamp(site.world.clock.now() + 86400)
        assert steps_of(site.minutes(3)) == ["start c-n-0"]

    @pytest.mark.parametrize(("later", "is_replaced"), [(0, True), (60, False)])
    def test_a_shutdown_scripts_down_is_no_persons(self, site, later, is_replaced):
        vm = site.vm("c-n-0")
        vm["scheduling"]["preemptible"] = True
        site.compute.halt(vm)
        site.world.advance(later)
        site.slurm.update("c-n-0", "down", "Spot notice")
        site.compute.start_errors["c-n-0"] = "ZONE_RESOURCE_POOL_EXHAUSTED"
        assert ("delete c-n-0" in steps_of(site.minutes(8))) == is_replaced


class TestWhatSlurmHides:
    def test_a_reboot_between_two_passes(self, site):
        site.slurm.register("c-n-0")
        assert steps_of(site.minutes(3)) == []
        assert (outages(site), outages(site, "c-n-1")) == ([("rebooted", [])], [])

    def test_our_own_restart_is_no_second_outage(self, site):
        site.compute.halt(site.vm("c-n-0"), "compute.instances.guestTerminate")
        site.minutes(6)
        assert outages(site) == [("vm_stopped", ["start worked"])]

    def test_a_fault_that_an_exclusive_partition_turns_into_a_power_down(self, make_site):
        site = static_site(make_site, 0, 4)
        site.slurm.nodes["c-n-0"].exclusive = True
        site.slurm.epilog_fails = lambda name: True
        job = site.slurm.submit(["c-n-0"])
        site.minutes(2)
        site.slurm.end(job)
        site.world.advance(10)
        site.minutes(3)
        (outage,) = site.run("explain", "c-n-0", "--json").json["outages"]
        assert (outage["cause"], outage["words"], bool(outage["ended"])) == (
            "fault",
            "Epilog error",
            True,
        )

    def test_a_boot_that_ends_with_no_vm(self, make_site):
        site = static_site(make_site, 0, 4)
        site.compute.start_errors["c-n-0"] = "QUOTA_EXCEEDED"
        site.slurm.update("c-n-0", "power_up")
        site.minutes(5)
        (outage,) = site.run("explain", "c-n-0", "--json").json["outages"]
        assert (outage["cause"], "QUOTA_EXCEEDED" in outage["words"]) == ("failed_boot", True)

    def test_an_ordinary_boot_and_power_down_are_none(self, make_site):
        site = static_site(make_site, 0, 4)
        site.slurm.suspend_time = 120
        site.slurm.update("c-n-0", "power_up")
        site.minutes(8)
        assert (site.state("c-n-0"), outages(site)) == ("IDLE+POWERED_DOWN", [])

    @pytest.mark.parametrize("by", ["reservation", "partition"])
    def test_nodes_that_are_barred_are_out_and_a_finding_once_jobs_wait(self, make_site, by):
        site = static_site(make_site, 1)
        if by == "reservation":
            reserve(site, "c-n-0")
        else:
            site.slurm.partition_is_up = False
        site.minutes(20)
        assert (columns(site), waste(site), findings(site)) == ({"out": 1}, {"barred": 1}, [])
        job = site.slurm.submit(["c-n-0"])
        site.minutes(17)
        (finding,) = findings(site)
        cause = (
            "maintenance reservation works" if by == "reservation" else "partition p is INACTIVE"
        )
        assert (finding["kind"], cause in finding["text"]) == ("barred", True)
        assert f"Pending job {job.id} waits" in finding["text"]


class TestRepeatOffenders:
    def reboots(self, site, name):
        site.world.clock.sleep(86400)
        site.minutes(1)
        site.slurm.register(name)
        site.minutes(1)

    def test_a_node_with_three_outages_in_a_week_is_named_until_retry(self, site):
        site.slurm.slurmd_timeout = float("inf")
        for number in range(3):
            assert findings(site) == []
            site.vm("c-n-0")["resourceStatus"]["physicalHost"] = f"/hall/rack/{number}"
            self.reboots(site, "c-n-0")
        assert [(each["kind"], each["names"]) for each in findings(site)] == [("repeat", ["c-n-0"])]
        site.run("retry", "c-n-0")
        assert findings(site) == []

    def test_so_is_a_host_whichever_nodes_were_on_it(self, site):
        for name in ("c-n-0", "c-n-1", "c-n-2"):
            site.vm(name)["resourceStatus"]["physicalHost"] = "/hall/rack/bad"
            self.reboots(site, name)
        (finding,) = findings(site)
        assert ("/hall/rack/bad" in finding["text"], len(finding["names"])) == (True, 3)
        site.world.clock.sleep(5.1 * 86400)
        site.world.tick()
        assert findings(site) == []

    def test_preemptions_do_not_count(self, site):
        for _ in range(4):
            site.compute.halt(site.vm("c-n-0"))
            site.minutes(4)
        assert (len(outages(site)), findings(site)) == (4, [])


class TestTheFiles:
    def test_an_outage_is_still_there_after_ninety_days(self, site):
        for _ in range(2):
            site.slurm.register("c-n-0")
            site.minutes(1)
            site.world.clock.sleep(91 * 86400)
        assert len(outages(site)) == 2

    def test_the_oldest_days_go_at_five_times_the_journals_size(self, site):
        site.set(journal_megabytes=1)
        (folder := site.state_dir / "outages").mkdir()
        for day in ("2027-01-01", "2027-01-02"):
            (folder / f"{day}.jsonl").write_bytes(b"damaged\n" * 400_000)
        site.slurm.register("c-n-0")
        site.minutes(1)
        assert sorted(path.stem for path in folder.glob("*.jsonl")) == ["2027-01-02", "2027-01-15"]
        assert outages(site) == [("rebooted", [])]


class TestReplacingANodeThatIsOut:
    @pytest.mark.parametrize("state", ["drain", "fail", "down"])
    def test_it_goes_at_once_though_the_budget_is_full(self, site, state):
        old = site.vm("c-n-0")["id"]
        site.slurm.update("c-n-1", "drain", "mine")
        site.slurm.update("c-n-0", state, "XID 79")
        site.minutes(16)
        cure = findings(site)[0]["cure"]
        assert cure.index("slurmsync replace") < cure.index("resume")
        assert "slurmsync replaces c-n-0 first" in site.run("replace", "c-n-0").out
        assert site.sync().steps() == {"power_down c-n-0"}
        site.minutes(6)
        assert (site.vm("c-n-0")["id"] != old, site.state("c-n-0")) == (True, "IDLE")
        assert [each["names"] for each in findings(site)] == [["c-n-1"]]

    def test_it_waits_for_its_job_and_a_new_reason_takes_the_request_back(self, site):
        job = site.slurm.submit(["c-n-0"])
        site.slurm.update("c-n-0", "drain", "XID 79")
        site.run("replace", "c-n-0")
        assert steps_of(site.minutes(2)) == []
        site.slurm.update("c-n-0", "drain", "I want to look first")
        site.slurm.end(job)
        assert steps_of(site.minutes(2)) == []

    def test_its_nodesets_name_is_no_such_request_and_the_stalled_roll_is_told(self, site):
        site.slurm.update("c-n-0", "drain", "mine")
        site.run("replace", "n")
        assert steps_of(site.minutes(17)) == []
        (roll,) = (each for each in findings(site) if each["kind"] == "roll")
        assert roll["text"].endswith("out of service as `replace_at_once` allows: c-n-0")

    def test_a_roll_that_waits_for_a_long_job_holds_up_no_remedy(self, site):
        site.set(drain_rules=[{"reason": "XID*", "action": "replace"}])
        site.slurm.submit(["c-n-1", "c-n-2"])
        site.run("replace", "c-n-[1-2]")
        assert steps_of(site.minutes(2)) == ["drain c-n-[1-2]"]
        site.slurm.update("c-n-0", "drain", "XID 79")
        assert "power_down c-n-0" in steps_of(site.minutes(4))

    def test_in_somebodys_maintenance_reservation_it_waits_and_says_why(self, site):
        reserve(site, "c-n-0")
        assert "active maintenance reservation" in site.run("replace", "c-n-0").out
        assert steps_of(site.minutes(3)) == []
        assert (
            "maintenance reservation" in site.run("explain", "c-n-0", "--json").json["replacing"][0]
        )
        site.commands.run(["scontrol", "delete", "reservationname=works"])
        assert steps_of(site.minutes(2)) == ["drain c-n-0", "power_down c-n-0"]


def test_a_state_that_has_lost_an_outages_row_still_works(site):
    site.world.hang("c-n-0")
    site.minutes(8)
    path = site.state_dir / "state.json"
    state = json.loads(path.read_text())
    assert state["tables"].pop("outages") and state["tables"]["healing"]
    path.write_text(json.dumps(state))
    assert site.run("retry", "--all").status == 0
    assert steps_of(site.minutes(6)) == ["reset c-n-0"]


def test_a_node_that_falls_silent_while_it_completes_a_job_is_shown_as_out(site):
    site.force("c-n-0", "IDLE+COMPLETING")
    site.minutes(1)
    assert site.run("status", "--json").json["out"] == []
    site.world.hang("c-n-0")
    site.force("c-n-0", "IDLE+COMPLETING+NOT_RESPONDING")
    (row,) = site.run("status", "--json").json["out"]
    assert (row["names"], row["cause"]) == (["c-n-0"], "silent")


def test_a_held_node_whose_vm_has_gone_under_a_job_is_shown_as_out(site):
    site.slurm.submit(["c-n-0"])
    site.run("hold", "c-n-0")
    site.compute.remove(site.vm("c-n-0"))
    site.minutes(1)
    assert [row["names"] for row in site.run("status", "--json").json["out"]] == [["c-n-0"]]
