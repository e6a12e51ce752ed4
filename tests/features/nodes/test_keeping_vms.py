"""A VM is given up only where that can help, and one that still runs keeps its jobs."""

import pytest

from tests.support.site import cluster_config, nodeset

pytestmark = pytest.mark.slow

HOST_ERROR, GUEST = "compute.instances.hostError", "compute.instances.guestTerminate"
SHORTAGES = ["ZONE_RESOURCE_POOL_EXHAUSTED", "QUOTA_EXCEEDED"]


@pytest.fixture
def site(make_site):
    return make_site(cluster_config(dynamic=4, static=1))


def stopped(site, cause, **options):
    (vm,) = site.up(0, **options)
    vm["scheduling"]["automaticRestart"] = False
    site.compute.halt(vm, cause)
    return vm


@pytest.mark.parametrize("cause", [GUEST, HOST_ERROR])
@pytest.mark.parametrize("shortage", SHORTAGES)
def test_a_vm_that_is_not_spot_is_started_until_there_is_room(site, cause, shortage):
    vm = stopped(site, cause)
    site.compute.start_errors["c-n-0"] = shortage
    told = "".join(result.err for result in site.minutes(25))
    assert (site.vm("c-n-0"), len(site.calls("instances.start"))) == (vm, 5)
    assert shortage in told
    site.compute.start_errors.clear()
    site.minutes(15)
    assert (site.vm("c-n-0"), site.state("c-n-0")) == (vm, "IDLE")


def test_shortages_do_not_count_towards_giving_up_after_failed_boots(site):
    vm = stopped(site, GUEST)
    site.compute.start_errors["c-n-0"] = SHORTAGES[0]
    site.minutes(4)
    site.compute.start_errors.clear()
    site.world.never_registers.add("c-n-0")
    site.minutes(5)
    site.compute.halt(vm, GUEST)
    site.minutes(10)
    assert (site.calls("instances.delete"), vm["status"]) == ([], "RUNNING")


@pytest.mark.parametrize(("spot", "recovery"), [(True, "restart"), (False, "recreate")])
def test_a_spot_vm_is_still_replaced_and_so_is_any_on_request(site, spot, recovery):
    site.set(recovery=recovery)
    vm = stopped(site, GUEST, spot=spot)
    site.compute.start_errors["c-n-0"] = SHORTAGES[0]
    site.minutes(6)
    assert site.vm("c-n-0") is not vm


def test_the_group_of_a_static_nodeset_outlasts_its_only_member(site):
    site.cloud.capacity.join_group(site.stray("c-n-1"), "lasting")
    site.minutes(5)
    assert (site.vm("c-n-1"), [*site.cloud.capacity.groups]) == (
        None,
        ["regions/us-central1/lasting"],
    )


@pytest.mark.parametrize(("index", "is_kept"), [(0, True), (1, False)])
def test_only_a_group_that_was_made_for_a_flex_start_job_is_deleted(make_site, index, is_kept):
    flex = nodeset(1, 1, dws_flex={"enabled": True})
    site = make_site(cluster_config(nodeset={"n": flex}))
    site.cloud.capacity.join_group(site.stray(f"c-n-{index}"), "group")
    site.slurm.update("c-n-0", "drain", "so that it stays off")
    site.minutes(5)
    assert (site.vm(f"c-n-{index}"), bool(site.cloud.capacity.groups)) == (None, is_kept)


@pytest.mark.parametrize("members", [1, 60])
def test_a_stopped_member_goes_through_its_group_whatever_the_config_says(make_site, members):
    site = make_site(cluster_config(dynamic=60))
    site.set(brake_minimum=100)
    for vm in site.up(*range(members)):
        site.cloud.capacity.join_group(vm, "lasting")
        vm["scheduling"]["automaticRestart"] = False
        site.compute.halt(vm, HOST_ERROR)
    site.minutes(3)
    methods = {call.method for call in site.cloud.mutations()}
    assert methods == {"compute.regionInstanceGroupManagers.deleteInstances"}
    assert (site.compute.instances, len(site.cloud.capacity.groups)) == ({}, 1)


def test_a_vm_outside_any_group_is_started_whatever_the_config_says(make_site):
    site = make_site(cluster_config(nodeset={"n": nodeset(1, dws_flex={"enabled": True})}))
    stopped(site, GUEST)
    assert site.sync().steps() == {"down c-n-0", "start c-n-0"}


@pytest.mark.parametrize("spot", [False, True])
def test_a_graceful_shutdown_drains_its_node_until_the_vm_stops(site, spot):
    (vm,) = site.up(0, spot=spot)
    job = site.slurm.submit(["c-n-0"])
    site.compute.halt(vm, "stop", "PENDING_STOP", "ada@example.com")
    results = site.minutes(20)
    assert (job.state, site.state("c-n-0")) == ("RUNNING", "ALLOCATED+DRAIN")
    assert [result.err for result in results if result.err] == []
    site.compute.set_status(vm, "TERMINATED")
    assert ("down c-n-0" in site.sync().steps(), job.state) == (True, "PENDING")
    assert "stopped by ada@example.com" in site.run("explain", "c-n-0").out


def test_a_graceful_shutdown_that_is_cancelled_ends_the_drain(site):
    (vm,) = site.up(0)
    vm["status"] = "PENDING_STOP"
    assert site.sync().steps() == {"drain c-n-0"}
    vm["status"] = "RUNNING"
    assert site.sync().steps() == {"undrain c-n-0"}


@pytest.mark.parametrize("reason", ["NHC: a disk", "Prolog error"])
def test_a_reason_that_asks_for_a_step_is_never_written_back_over_a_persons(site, reason):
    """A DOWN would repeat the reason that it last read, over whatever a person has set since."""
    site.set(drain_rules=[{"reason": "NHC: *", "action": "replace"}])
    (vm,) = site.up(0)
    site.slurm.update("c-n-0", "drain", reason)
    site.compute.remove(vm)
    site.minutes(6)
    assert [argv for argv in site.commands.updates() if "state=down" in argv] == []
    assert site.state("c-n-0") == "IDLE"


@pytest.mark.parametrize("reason", ["NHC: a disk", "Prolog error"])
def test_nor_is_it_when_the_vm_of_such_a_node_stops(site, reason):
    site.set(drain_rules=[{"reason": "NHC: *", "action": "replace"}], replace_at_once=1)
    (vm,) = site.up(0, spot=True)
    site.slurm.update("c-n-0", "drain", reason)
    site.compute.halt(vm)
    assert site.sync().steps() == {"start c-n-0"}


def test_downs_that_a_release_of_the_brake_did_not_reach_keep_their_place(make_site):
    site = make_site(cluster_config(dynamic=80))
    for vm in site.up(*range(80)):
        site.compute.remove(vm)
    site.minutes(9)
    site.compute.quotas.a_minute["read"] = 200
    released = site.sync("--release-brake")
    still_up = [name for name in site.slurm.nodes if site.state(name) == "IDLE"]
    assert 0 < len(still_up) < 80
    assert "Delete the VM" not in released.err
    site.compute.quotas.a_minute["read"] = 1500
    site.world.advance(60)
    site.sync()
    assert [name for name in still_up if site.state(name) == "IDLE"] == []


def test_replace_gives_up_a_stopped_vm_that_meets_a_stockout(site):
    (vm,) = site.up(0)
    site.compute.halt(vm, "compute.instances.guestTerminate")
    site.compute.start_errors["us-central1-a"] = "ZONE_RESOURCE_POOL_EXHAUSTED"
    site.minutes(6)
    assert site.vm("c-n-0") is vm
    assert site.run("replace", "c-n-0").status == 0
    assert any("delete c-n-0" in result.steps() for result in site.minutes(3))
