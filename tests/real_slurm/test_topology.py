"""Moving nodes in the topology of a running controller."""

import re
import subprocess

import pytest

from slurmsync.features.reconfigure.topology_summary import told_hosts
from tests.support.isolation import wait_for
from tests.support.original_files import write_topology
from tests.support.rendered import boot, change


def leaf_of(slurm, name):
    lines = slurm.run("scontrol", "show", "topology").splitlines()
    leaves = (re.match(r"SwitchName=(\S+) Level=0 .*Nodes=(\S+)", line) for line in lines)
    nodes = {
        leaf[1]: slurm.run("scontrol", "show", "hostnames", leaf[2]) for leaf in leaves if leaf
    }
    return next(switch for switch in nodes if name in nodes[switch].split())


def boot_in(site, name, rack):
    host = f"/hall/{rack}/{name}"
    boot(site, name)["resourceStatus"] = {"physicalHost": host}
    return {name: host}


def restart(site):
    subprocess.run([site.programs / "systemctl"], env=site.env, cwd=site.folder, check=True)
    site.slurm.wait_for_controller()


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
    assert "cannot place a node of a nodeset_dyn in topology/tree" in site.sync().err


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


@pytest.fixture
def switched(rendered_site, slurm):
    """The original has put two VMs in their racks, and a job runs on both."""
    site = rendered_site
    assert change(site, 4, split=True).status == 0
    site.hosts = boot_in(site, "c-n-0", "b") | boot_in(site, "c-n-1", "c")
    write_topology(site, site.hosts)
    slurm.reload()
    site.job = slurm.submit("c-n-[0-1]")
    return site


@pytest.mark.on_slurm("forky", "trixie")
def test_after_the_switch_a_vm_in_a_new_rack_is_placed_in_the_next_pass(switched, slurm):
    site = switched
    site.set(topology_interval=0)
    assert site.sync().json["steps"] == []  # The switch itself disturbs nothing.
    for name, rack in (("c-n-2", "a"), ("c-n-3", "b")):
        boot_in(site, name, rack)
        result = site.sync()
        assert (result.status, result.err) == (0, "")
        assert any(name in step["names"] for step in result.json["steps"])
    leaves = [leaf_of(slurm, f"c-n-{index}") for index in range(4)]
    assert (len(set(leaves)), leaves[0]) == (3, leaves[3])
    slurm.submit("c-n-[2-3]")
    assert (slurm.jobs()[site.job], site.sync().json["steps"]) == ("RUNNING", [])
    assert site.run("status", "--json").json["findings"] == []
    assert (site.programs / "systemctl.log").read_text().count("restart") == 1  # The set-up's.


@pytest.mark.on_slurm("forky")
@pytest.mark.parametrize("hands_back", [True, False], ids=["handed back", "just gone"])
def test_the_controller_starts_on_the_originals_next_file(switched, slurm, hands_back):
    """A controller that is made anew runs the original on Slurm's old state, pins and all."""
    site = switched
    site.hosts |= boot_in(site, "c-n-2", "a")
    assert site.sync().steps() == {"place c-n-[0-2]"}
    if hands_back:
        assert site.run("hand-back").status == 0
        assert "\n   Topology=" not in slurm.run("scontrol", "show", "nodes")
        # The original reloads only for a host that this file lacks.
        assert "c-n-2" not in told_hosts(site.folder / "etc")
    write_topology(site, site.hosts)
    restart(site)
    assert len({leaf_of(slurm, name) for name in site.hosts}) == 3
    assert slurm.jobs()[site.job] == "RUNNING"


@pytest.mark.on_slurm("forky")
def test_a_persons_pin_under_the_originals_root_outlasts_a_new_config(rendered_site, slurm):
    site = rendered_site
    assert change(site, 2, split=True).status == 0
    boot(site, "c-n-0")
    slurm.run("scontrol", "update", "nodename=c-n-0", "topology=topology/tree:s0:mine")
    assert change(site, 3, split=True).status == 0
    assert (site.run("hand-back").status, leaf_of(slurm, "c-n-0")) == (0, "mine")


@pytest.mark.on_slurm("forky")
@pytest.mark.parametrize("new_config", [False, True], ids=["alone", "with a new config"])
def test_the_pins_of_release_1_1_move_under_the_originals_root(rendered_site, slurm, new_config):
    site, terms = rendered_site, {"split": True, "dyn": True}
    assert change(site, 2, "MaxNodeCount=9", **terms).status == 0
    file = site.folder / "etc/cloud_topology.yaml"
    file.write_text(file.read_text().replace("s0_0", "ns_n").replace("s0", "slurm-root"))
    slurm.reload()
    hosts = boot_in(site, "c-n-0", "a")
    start_guest(site)
    for name, below in (("c-n-0", "h_hall:h_rack"), ("c-guest-x", "ns_guest")):
        place = f"topology=topology/tree:slurm-root:{below}"
        slurm.run("scontrol", "update", f"nodename={name}", place)
    job = slurm.submit("c-n-0")

    first = change(site, 3, "MaxNodeCount=9", **terms) if new_config else site.sync()
    assert [(result.status, result.err) for result in (first, site.sync())] == [(0, "")] * 2
    assert site.sync().json["steps"] == []
    write_topology(site, hosts)
    restart(site)
    assert (slurm.jobs()[job], leaf_of(slurm, "c-guest-x")) == ("RUNNING", "ns_guest")
