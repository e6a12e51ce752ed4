"""Safety rules of docs/contributing/rules.md: what a pass may believe, and what it may touch."""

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
