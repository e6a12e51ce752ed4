"""The parts of a pass's cost that are the same on any machine. scripts/bench has the rest."""

import os
import subprocess
import sys
import threading
from collections import Counter

import pytest

from slurmsync.emulator.compute import ZONES
from tests.support.bucket import publish, renderable
from tests.support.site import cluster_config

EVERYWHERE, ONE_ZONE = "compute.instances.aggregatedList", "compute.instances.list"
POLICIES = "compute.resourcePolicies.list"
HEARTBEAT = "monitoring.projects.timeSeries.create"
LIST_MODULES = "import slurmsync, sys; assert not slurmsync.main(); print(*sys.modules)"
NEVER_ON_A_QUIET_PASS = (
    "rich",
    "prometheus_client",
    "slurmsync.emulator",
    "slurmsync.engine.executor",
    "slurmsync.engine.public",
)
# Of these, only the type of the state is imported.
FEATURES_THAT_ARE_OFF = (
    "checks dyn_nodes flex_start jobs maintenance reconfigure repair replace trial"
)
ONLY_ON_A_CONTROLLER = {
    "slurmsync.engine.decide",
    "slurmsync.features.nodes.table",
    "slurmsync.slurm.commands",
}


def cost_of_a_pass(site):
    for record in (site.cloud.calls, site.cloud.http_requests, site.commands.history):
        record.clear()
    assert site.sync().status == 0
    commands = [os.path.basename(argv[0]) for argv in site.commands.history]
    return Counter(call.method for call in site.cloud.calls), commands


def test_a_quiet_pass_reads_each_thing_once(make_site):
    site = make_site(cluster_config(1200))
    publish(site, renderable(site, 1200))
    site.sync()
    site.up(*range(1200))
    site.world.advance(60)
    calls, commands = cost_of_a_pass(site)
    assert calls == {"storage.objects.list": 1, EVERYWHERE: 3, POLICIES: 1, HEARTBEAT: 1}
    assert len(site.cloud.http_requests) == 6 + 2  # The host's attributes, and a token.
    assert commands == ["scontrol"]
    assert not any("metadata" in call.query.get("fields", "") for call in site.cloud.calls)
    assert [call.method for call in site.cloud.calls if "fields" not in call.query] == [HEARTBEAT]


def test_any_number_of_policies_costs_one_more_squeue(site):
    site.up(0)
    jobs = [site.slurm.submit(["c-n-0"]) for _ in range(20)]
    assert cost_of_a_pass(site)[1] == ["scontrol", "squeue"]
    for job in jobs:
        site.compute.add_policy(f"c-n-{job.id}-0")
    assert cost_of_a_pass(site)[1] == ["scontrol", "squeue", "squeue"]


@pytest.mark.parametrize("role", ["compute", "login"])
def test_other_hosts_list_the_bucket_and_nothing_else(site, role):
    site.cloud.attributes["slurm_instance_role"] = role
    publish(site, renderable(site, 8))
    site.sync()
    assert cost_of_a_pass(site) == ({"storage.objects.list": 1}, [])


@pytest.mark.slow
def test_a_mass_preemption_is_one_update_and_two_look_ups(make_site):
    site = make_site(cluster_config(1100))
    vms = site.up(*range(1100), spot=True)
    site.world.advance(5)
    for vm in vms:
        site.compute.halt(vm)
    calls, _ = cost_of_a_pass(site)
    assert (calls["compute.instances.start"], calls["compute.instances.get"]) == (1100, 2)
    assert site.cloud.http_requests.count("/batch/compute/v1") == 5
    assert len(site.commands.updates()) == 1


@pytest.mark.parametrize("role", ["controller", "compute"])
def test_a_quiet_pass_imports_only_what_it_uses(site, role):
    scontrol = site.folder / "scontrol"
    site.cloud.attributes["slurm_instance_role"] = role
    publish(site, renderable(site, 8, slurm_bin_dir=str(site.folder)))
    site.sync()
    listing = site.commands.run(["scontrol", "-a", "show", "nodes"])
    (site.folder / "nodes").write_bytes(listing.stdout)
    scontrol.write_text(f"#!/bin/sh\nexec cat {site.folder}/nodes\n")
    scontrol.chmod(0o755)
    argv = [sys.executable, "-c", LIST_MODULES, "--config", site.config_path]
    modules = subprocess.check_output(argv, text=True).split()
    assert [name for name in modules if name.startswith(NEVER_ON_A_QUIET_PASS)] == []
    folders = tuple(f"slurmsync.features.{name}." for name in FEATURES_THAT_ARE_OFF.split())
    loaded = {name for name in modules if name.startswith(folders) and not name.endswith(".state")}
    assert loaded <= {f"slurmsync.features.reconfigure.{n}" for n in ("detect", "topology_summary")}
    wanted = ONLY_ON_A_CONTROLLER if role == "controller" else set()
    assert ONLY_ON_A_CONTROLLER.intersection(modules) == wanted


class TestCrowdedZones:
    @pytest.fixture
    def site(self, make_site):
        site = make_site(cluster_config(20))
        site.compute.page_size = 2
        site.set(crowded_zone=2)
        for index in range(12):
            site.up(index, zone=ZONES[index % 3])
        site.sync()
        return site

    def test_they_cost_no_more_requests_than_one_listing(self, site):
        assert cost_of_a_pass(site)[0] == {ONE_ZONE: 4, EVERYWHERE: 2, POLICIES: 1}

    def test_they_are_listed_side_by_side_with_the_policies(self, site):
        handle, together = site.cloud.handle, threading.Barrier(4, timeout=10)

        def handle_together(verb, url, *rest):
            if "/compute/v1/" in url and "pageToken" not in url:
                together.wait()
            return handle(verb, url, *rest)

        site.cloud.handle = handle_together
        assert site.sync().status == 0

    def test_a_vm_in_an_unexpected_zone_is_found(self, site):
        site.stray("c-n-15", zone="europe-west4-a", bucket="gs://bucket/files")
        site.up(16, zone="us-central1-f")
        assert site.sync().steps() == {"delete c-n-15"}

    def test_one_that_cannot_be_read_is_not_empty(self, site):
        site.cloud.refuse(ONE_ZONE, 403, "forbidden")
        result = site.sync()
        assert (result.status, site.writes()) == (1, 0)
        assert f"in {ZONES[0]}, {ZONES[1]}" in result.err
        assert site.sync().status == 0  # They no longer count as crowded.

    @pytest.mark.parametrize("how", ["refused", "empty"])
    def test_a_filter_by_zone_that_does_not_work_costs_nothing_and_is_dropped(self, site, how):
        site.cloud.unproven = how
        site.stray("c-n-15", zone=ZONES[2])
        result = site.sync()
        assert (result.status, result.steps()) == (0, {"delete c-n-15"})
        site.minutes(1)
        site.cloud.http_requests.clear()
        assert cost_of_a_pass(site)[0] == {EVERYWHERE: 6, POLICIES: 1, HEARTBEAT: 1}
        assert len(site.cloud.http_requests) == 8 + 2
