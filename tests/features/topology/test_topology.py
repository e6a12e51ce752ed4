"""The topology after a switch from the original, whose files are still installed."""

import pytest

from tests.support import releases


@pytest.fixture
def site(make_site):
    site = make_site(releases.joined(releases.objects()))
    site.commands.version = "25.05.1"
    releases.install(site, "v1.95", releases.objects())
    site.cloud.attributes.pop("slurm_bucket_path")
    return site


def boot_in(site, name, rack):
    site.world.bring_up(name)["resourceStatus"] = {"physicalHost": f"/hall/{rack}/{name}"}


def test_a_move_that_fails_is_one_finding_and_is_tried_in_each_pass(site):
    boot_in(site, "hpc-oak-0", "a")
    for _ in range(3):
        site.before_command("update", lambda: site.commands.run(["scontrol", "fail"]))
    results = site.minutes(4)
    assert [result.status for result in results] == [1, 1, 1, 0]
    assert results[-1].steps() == {"place hpc-oak-0"}
    lines = site.run("history", "--json").json["history"]
    assert [line["action"] for line in lines if line["topic"] == "finding"] == ["open", "close"]


def test_another_deployments_vm_of_the_same_name_does_not_move_our_node(site):
    releases.apply(site, releases.objects())
    site.sync()
    vm = site.stray("hpc-oak-0", bucket="gs://other/files")
    vm["resourceStatus"] = {"physicalHost": "/hall/theirs/1"}
    assert "another deployment's" in site.minutes(1)[0].err
    site.slurm.update("hpc-oak-0", "power_up", "")
    assert [result.steps() for result in site.minutes(2)] == [set(), set()]
    assert site.slurm.nodes["hpc-oak-0"].topology == ""
