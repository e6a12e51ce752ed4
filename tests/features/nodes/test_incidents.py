"""Situations that have hurt operators of similar tools, told over several passes."""

import pytest

from tests.support.site import cluster_config, nodeset


@pytest.mark.parametrize(
    "state",
    ["MIXED+DRAIN", "IDLE+DRAIN+COMPLETING", "ALLOCATED+DRAIN+POWER_DOWN", "IDLE+REBOOT_REQUESTED"],
)
def test_jobs_and_epilogs_on_draining_nodes_run_on(site, state):
    site.up(0)
    site.force("c-n-0", state, "POWER_DOWN_ASAP")
    assert (site.sync().status, site.writes()) == (0, 0)


def test_a_dead_node_is_powered_down_and_later_back_in_the_pool(site):
    site.force("c-n-0", "DOWN+NOT_RESPONDING", "Not responding")
    assert [r.steps() for r in site.minutes(3)] == [{"power_down c-n-0"}, {"resume c-n-0"}, set()]
    assert site.state("c-n-0") == "IDLE+POWERED_DOWN"


def test_a_forgotten_vm_is_deleted_once_and_seen_to_be_gone(site):
    site.stray("c-n-0", age=5 * 3600)
    first, second, third = site.minutes(3)
    assert first.steps("requested") == second.steps("done") == {"delete c-n-0"}
    assert (third.json["steps"], site.writes(), site.vm("c-n-0")) == ([], 1, None)


@pytest.mark.parametrize(
    ("code", "status"), [("ZONE_RESOURCE_POOL_EXHAUSTED", 0), ("RESOURCE_NOT_FOUND", 1)]
)
def test_a_start_that_fails_late_is_reported_with_its_code(site, code, status):
    site.up(0, status="TERMINATED", spot=True)
    site.compute.start_errors["c-n-0"] = code
    _, second = site.minutes(2)
    assert (second.status, second.steps("failed")) == (status, {"start c-n-0"})
    assert code in second.err


def test_only_the_policy_of_an_ended_job_is_deleted(make_site):
    site = make_site(cluster_config(nodeset={"n": nodeset(0, 4), "gke-a": nodeset()}))
    site.up(0, 1, 2)
    ended, _running, _requeued = (site.slurm.submit([f"c-n-{index}"]) for index in range(3))
    site.slurm.end(ended)
    site.slurm.update("c-n-2", "down", "test")
    for job in (0, 1, 2, 3, 77):
        site.compute.add_policy(f"c-gke-a-{job}-0")
        site.compute.add_policy(f"c-slurmgcp-managed-n-{job}-0", kind="workloadPolicy")
    site.minutes(1)
    assert [key.split("-")[-2] for key in site.compute.policies] == list("002233")


def test_a_job_that_starts_during_the_pass_keeps_its_policy(site):
    def start_job(_):
        site.compute.add_policy(f"c-n-{site.slurm.submit(['c-n-0']).id}-0")

    site.cloud.on("compute.resourcePolicies.list", start_job)
    assert (site.sync().status, site.writes()) == (0, 0)


def test_a_policy_still_in_use_is_routine(site):
    site.compute.add_policy("c-n-7-0")
    site.compute.policies_in_use.add("c-n-7-0")
    assert site.run() == (0, "", "")
    site.compute.policies_in_use.clear()
    site.world.advance(120)
    assert site.sync().steps() == {"delete_policy c-n-7-0"}


def test_requests_grow_with_pages_and_ask_for_little(make_site):
    site = make_site(cluster_config(5000))
    site.up(*range(5000))
    assert site.sync().json["nodes"]["unchanged"] == 5000
    assert len(site.cloud.calls) <= 14
    assert all("c-*" in call.query["filter"] for call in site.calls("aggregatedList"))
    assert site.cloud.bytes_sent < 5000 * 500


@pytest.mark.slow
def test_a_mass_preemption_takes_one_update_and_a_few_batches(make_site):
    site = make_site(cluster_config(1100))
    site.up(*range(1100), spot=True, status="TERMINATED")
    assert site.sync().steps() == {"down c-n-[0-1099]", "start c-n-[0-1099]"}
    assert len(site.commands.updates()) == 1
    assert site.cloud.http_requests.count("/batch/compute/v1") == 5


def test_an_odd_pair_is_mailed_once_not_every_minute(site):
    site.stray("c-old-0", status="TERMINATED")
    first, second = site.minutes(2)
    assert "Node c-old-0 is in a state that slurmsync does not act on" in first.err
    assert "its VM is TERMINATED. Delete the VM if nobody wants it" in first.err
    assert (second.err, second.json["notices"]) == ("", first.json["notices"])
