"""Moving nodes in the topology of a running controller."""

import re

import pytest

from tests.support.isolation import wait_for
from tests.support.rendered import boot, change


def leaf_of(slurm, name):
    lines = slurm.run("scontrol", "show", "topology").splitlines()
    leaves = (re.match(r"SwitchName=(\S+) Level=0 .*Nodes=(\S+)", line) for line in lines)
    nodes = {
        leaf[1]: slurm.run("scontrol", "show", "hostnames", leaf[2]) for leaf in leaves if leaf
    }
    return next(switch for switch in nodes if name in nodes[switch].split())


def start_guest(site):
    site.add_vm("c-guest-x")
    site.slurm.slurmds["c-guest-x"] = site.slurm.daemon(
        "guest", "slurmd", "-D", "-Z", "-N", "c-guest-x", "--conf", "Feature=guest"
    )
    wait_for(lambda: "c-guest-x" in site.slurm.states(), "the dyn node")


@pytest.mark.on_slurm("forky")
def test_nodes_move_without_a_reload_and_stay_through_a_new_config(rendered_site, slurm):
    site = rendered_site
    assert change(site, 3, split=True).status == 0
    for name, rack in (("c-n-0", "a"), ("c-n-1", "b"), ("c-n-2", "a")):
        boot(site, name)["resourceStatus"] = {"physicalHost": f"/hall/{rack}/{name}"}
    job, files = slurm.submit("c-n-[0-1]"), site.files("etc")
    assert (site.sync().steps(), site.sync().steps()) == ({"place c-n-[0-2]"}, set())
    assert site.files("etc") == files
    assert "reload" not in [action for action, _, _ in site.history()[-6:]]

    assert change(site, 4, split=True).status == 0
    assert leaf_of(slurm, "c-n-0") == leaf_of(slurm, "c-n-2") != leaf_of(slurm, "c-n-1")
    assert (slurm.jobs()[job], site.sync().steps()) == ("RUNNING", set())
    # A placed node and one that is off share a root.
    slurm.wait_for_job(slurm.submit("c-n-[2-3]", wait=False), "CONFIGURING")


@pytest.mark.on_slurm("forky")
def test_a_dyn_node_is_given_a_place_and_takes_jobs(rendered_site, slurm):
    site = rendered_site
    assert change(site, 1, "MaxNodeCount=9", split=True, dyn=True).status == 0
    start_guest(site)
    assert site.sync().steps() == {"place c-guest-x"}
    slurm.submit("c-guest-x", "-p", "g")
    assert change(site, 2, "MaxNodeCount=9", split=True, dyn=True).status == 0
    assert site.sync().steps() == set()


@pytest.mark.on_slurm("trixie")
def test_before_25_05_a_dyn_node_under_a_tree_is_reported(rendered_site, slurm):
    site = rendered_site
    assert change(site, 1, "MaxNodeCount=9", split=True, dyn=True).status == 0
    start_guest(site)
    assert "dyn nodes take no jobs under topology/tree" in site.sync().err


@pytest.mark.on_slurm("forky")
def test_a_node_that_was_moved_joins_a_block_once_a_partition_uses_them(rendered_site, slurm):
    site = rendered_site
    site.set(topology_interval=0)
    assert change(site, 2, split=True).status == 0
    boot(site, "c-n-0")["resourceStatus"] = {"physicalHost": "/hall/a/1"}
    assert site.sync().steps() == {"place c-n-0"}
    assert "place c-n-0" in change(site, 2, split=True, Topology="topology/block").steps()
    slurm.submit("c-n-0")
    assert site.sync().steps() == set()
