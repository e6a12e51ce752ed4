"""TPUs go through the same rule table as VMs, a whole slice at a time."""

import pytest

from slurmsync.gcp.tpus import PHASES
from tests.gcp.test_discovery import document
from tests.support.site import cluster_config

SLICE = [f"c-pod-{index}" for index in range(4)]


@pytest.fixture
def site(make_site):
    nodesets = {
        "pod": {"node_count_dynamic_max": 8, "zone": "us-central1-a"},
        "one": {
            "node_count_dynamic_max": 30,
            "zone": "us-central1-b",
            "preemptible": True,
            "preserve_tpu": True,
        },
    }
    site = make_site(cluster_config(nodeset_tpu=nodesets))
    site.tpus = site.cloud.tpus
    return site


def in_use(site, workers, state, **options):
    for worker in workers:
        site.slurm.register(worker)
    site.slurm.submit(workers)
    return site.tpus.add(workers, "c", state, **options)


def test_every_state_of_the_api_is_mapped():
    assert set(PHASES) == set(document("tpu")["schemas"]["Node"]["properties"]["state"]["enum"])


@pytest.mark.parametrize("named", [True, False])
def test_a_healthy_slice_backs_all_its_nodes_for_one_listing_per_zone(site, named):
    tpu = in_use(site, SLICE, "READY")
    if not named:
        del tpu["metadata"]["slurm_names"]
    assert (site.sync().status, site.writes(), len(site.calls("nodes.list"))) == (0, 0, 2)


def test_a_preempted_slice_goes_down_whole_and_is_deleted_once(site):
    in_use(site, SLICE, "PREEMPTED")
    first, *_ = site.minutes(8)
    assert first.steps() == {"comment 1", "down c-pod-[0-3]", "delete c-pod-0"}
    assert len(site.calls("nodes.delete")) == 1
    assert "DOWN" not in {site.slurm.nodes[name].base for name in SLICE}


def test_a_preserved_tpu_is_started_and_deleted_only_if_it_cannot_be(site):
    in_use(site, ["c-one-0"], "STOPPED", zone="us-central1-b")
    site.tpus.out_of_capacity = True
    first, second = site.minutes(2)
    assert first.steps() == {"comment 1", "down c-one-0", "start c-one-0"}
    assert (second.steps("failed"), second.steps()) == ({"start c-one-0"}, {"delete c-one-0"})


def test_a_started_tpu_is_not_back_until_its_slurmd_is(site):
    tpu = in_use(site, ["c-one-0"], "STOPPED", zone="us-central1-b")
    site.world.never_registers.add("c-one-0")
    site.world.advance(10)
    assert not any(result.steps() for result in site.minutes(3)[1:])
    tpu["state"] = "PREEMPTED"
    assert site.sync().steps() == {"delete c-one-0"}


def test_a_tpu_that_answers_again_is_back_though_slurm_added_to_an_old_reason_of_ours(site):
    site.slurm.return_to_service = 1  # It takes back only a node with its own reason.
    site.tpus.add(["c-one-0"], "c", "READY", zone="us-central1-b", age=600)
    site.slurm.register("c-one-0")
    site.world.advance(60)
    site.slurm.update("c-one-0", "down", "slurmsync: preempted: its Spot TPU : Not responding")
    site.slurm.hear_from("c-one-0")
    site.minutes(2)
    assert site.state("c-one-0") == "IDLE"


def test_a_tpu_that_is_held_while_down_is_back_in_service_once_released(site):
    site.slurm.register("c-one-0")
    site.tpus.add(["c-one-0"], "c", "READY", zone="us-central1-b", age=600)
    site.world.advance(60)
    site.force("c-one-0", "DOWN", "ResumeTimeout reached")
    site.run("hold", "c-one-0")
    site.run("release", "c-one-0")
    site.minutes(3)
    assert site.state("c-one-0") == "IDLE"


@pytest.mark.parametrize("state", ["IDLE+POWERED_DOWN", "ALLOCATED+POWERING_UP"])
def test_a_preserved_tpu_is_left_stopped_while_its_node_is_off_or_booting(site, state):
    site.tpus.add(["c-one-0"], "c", "STOPPED", zone="us-central1-b")
    site.force("c-one-0", state)
    assert (site.run(), site.writes()) == ((0, "", ""), 0)


def test_orphans_get_the_grace_and_are_stopped_or_deleted(site):
    site.tpus.add(SLICE, "c", age=20)
    site.tpus.add(["c-one-0"], "c", zone="us-central1-b", age=20)
    assert site.sync().steps("waiting") == {"delete c-pod-0", "stop c-one-0"}
    site.world.clock.sleep(70)
    assert site.sync().steps() == {"delete c-pod-0", "stop c-one-0"}


def test_orphans_meet_the_brake(site):
    for index in range(30):
        site.tpus.add([f"c-one-{index}"], "c", zone="us-central1-b")
    assert (site.sync().status, site.writes()) == (1, 0)


def test_a_slice_with_one_node_in_use_is_no_orphan(site):
    site.tpus.add(SLICE, "c")
    site.before_command("nodes", lambda: site.slurm.register("c-pod-3"), skip=1)
    assert site.sync().steps("skipped") == {"delete c-pod-0"}
    assert (site.sync().json["steps"], site.writes()) == ([], 0)


def test_an_unreachable_zone_takes_no_node_down(site):
    in_use(site, SLICE, "READY")
    site.tpus.unreachable.add("us-central1-a")
    assert (site.sync().status, site.writes()) == (1, 0)


def test_nodes_whose_tpu_is_gone_go_down(site):
    in_use(site, SLICE, "READY")
    site.tpus.nodes.clear()
    assert site.sync().steps() == {"comment 1", "down c-pod-[0-3]"}


def test_another_clusters_tpu_and_two_tpus_in_one_group_are_left(site):
    site.tpus.add(["c-pod-4"], "other")
    site.tpus.add(SLICE, "c")
    site.tpus.add(SLICE[::-1], "c")
    assert "two TPUs" in site.sync().err
    assert site.writes() == 0
