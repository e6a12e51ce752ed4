"""The job that takes announced maintenance early."""

import pytest

from tests.support.site import cluster_config, nodeset


@pytest.fixture
def site(make_site):
    """The maintenance job of c-n-0 has run for two minutes."""
    keyed = nodeset(1, 0, enable_opportunistic_maintenance=True)
    site = make_site(cluster_config(nodeset={"n": keyed}))
    site.set(custom_scripts_dir="custom")
    (site.folder / "custom").mkdir()
    (site.folder / "custom/perform_maintenance.sh").write_text("#!/bin/sh\n")
    (vm,) = site.up(0)
    site.cloud.capacity.announce(vm, site.world.clock.now() + 86400)
    site.minutes(2)
    return site


def test_the_job_is_left_running_after_its_notice_has_gone(site):
    site.cloud.capacity.announce(site.vm("c-n-0"), None)
    site.minutes(3)
    assert [job.state for job in site.slurm.jobs.values()] == ["RUNNING"]


def test_a_job_that_died_in_a_reboot_does_not_keep_its_node_for_hours(site):
    site.slurm.overlooked_reboots.add("c-n-0")
    site.slurm.register("c-n-0")
    site.minutes(3)
    assert [job.state for job in site.slurm.jobs.values()] == ["CANCELLED"]
    assert site.state("c-n-0") == "IDLE"
