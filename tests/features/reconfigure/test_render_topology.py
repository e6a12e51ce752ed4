"""Switches and blocks: who is where, and under which name."""

import re
import time

import hostlist
import pytest
import yaml

from slurmsync.features.reconfigure.render.topology import topology_yaml
from tests.support.catalog import Renderer


@pytest.fixture
def older(make_site):
    return Renderer(make_site, "split", "24.11.5")


@pytest.fixture
def newer(make_site):
    return Renderer(make_site, "split", "25.05.0")


def leaves(file):
    return dict(re.findall(r"^SwitchName=(\S+) Nodes=(\S+)$", file.content, re.M))


def homes(file):
    """The switch and the block of each node."""
    tree, block = yaml.safe_load(file.content)
    found = {}
    for entry in [*tree["tree"]["switches"], *block["block"]["blocks"]]:
        for node in hostlist.expand_hostlist(entry.get("nodes", "")):
            found.setdefault(node, []).append(entry.get("switch") or entry["block"])
    return found


def test_the_topology_alone_is_that_of_a_full_render(newer):
    hosts = {"cedar-lab-mpi-0": "/p/q/r"}
    assert newer.topology(hosts) in newer.render(hosts)


def test_a_tree_is_the_default_without_a_block_partition(newer):
    newer.change("nodeset.flex.accelerator_topology", "1x72")  # But it has no reservation.
    topologies = yaml.safe_load(newer.topology({}).content)
    assert [each["cluster_default"] for each in topologies] == [True, False]
    assert "Topology=topology/block" not in newer.files()["cloud.conf"]


def test_without_a_plain_nodeset_there_is_no_topology(newer):
    newer.change("nodeset", {})
    newer.change("partitions", {"tensor": {"partition_nodeset_tpu": ["pod"]}})
    assert newer.topology({}) is None
    files = newer.files()
    assert not any("topology" in name for name in files)
    assert not re.search("TopologyPlugin|Topology=", files["cloud.conf"])


def test_names_stay_while_other_hosts_come_and_go(newer):
    mine = {"cedar-lab-mpi-0": "/m/m/a", "cedar-lab-mpi-1": "/m/m/b"}
    others = {"cedar-lab-gpu-0": "/a/m/a", "cedar-lab-gpu-1": "/m/a/a", "cedar-lab-gpu-2": "/z/z/z"}
    alone, crowded = homes(newer.topology(mine)), homes(newer.topology(mine | others))
    assert {node for node in alone if alone[node] != crowded[node]} == set(others)
    assert len({crowded[node][0] for node in mine | others}) == 4


@pytest.mark.parametrize(
    "host", ["/a\nSwitchName=x Nodes=y/b c,[1-9]#/d", "/ns_mpi/slurm-root/x", "/\udcff/é/x"]
)
def test_an_odd_physical_host_is_just_another_switch(older, host):
    plain, odd = (older.topology({"cedar-lab-mpi-0": each}).content for each in ("/p/q/r", host))
    shapes = [sorted(re.sub(r"h_\w{10}\b", "h", text).splitlines()) for text in (plain, odd)]
    assert shapes[0] == shapes[1]


def test_hosts_that_say_too_little_or_belong_to_no_plain_node_are_ignored(older):
    hosts = {"cedar-lab-mpi-0": "/p", "cedar-lab-mpi-1": "", "cedar-lab-mpi-99": "/p/q/r"}
    assert older.topology(hosts | {"cedar-lab-pod-0": "/p/q/r"}) == older.topology({})


@pytest.mark.parametrize(
    ("topology", "groups"),
    [
        ("2x2x2", {"pod-0": "[0-1]", "pod-1": "2", "pod-2": "[3-4]", "pod-3": "[5-6]"}),
        ("2x2", {"ns_pod": "[0-6]"}),
        ("1x1", {"ns_pod": "[0-6]"}),
    ],
)
def test_tpu_groups_never_span_the_static_and_dynamic_ranges(older, topology, groups):
    older.config["nodeset_tpu"]["pod"] |= {
        "accelerator_config": {"topology": topology, "version": "V4"},
        "node_count_static": 3,
        "node_count_dynamic_max": 4,
    }
    found = leaves(older.topology({}))
    assert {k: v.removeprefix("cedar-lab-pod-") for k, v in found.items() if "pod" in k} == groups
    assert older.site.calls("acceleratorTypes.get") == []


@pytest.mark.parametrize(("racks", "blocks"), [([3], 3), ([3, 32], 64), ([33, 1], 96)])
def test_several_groups_are_each_padded_to_whole_groups_of_blocks(racks, blocks):
    placed = {
        ("slurm-root", f"/{group}", f"/{group}/{rack}"): [f"n{group}-{rack}"]
        for group, number in enumerate(racks)
        for rack in range(number)
    }
    entries = yaml.safe_load(topology_yaml(placed, True))[1]["block"]["blocks"]
    assert len({entry["block"] for entry in entries}) == len(entries) == blocks


def test_the_yaml_never_ends_on_a_page_boundary():
    # A leaf's name appears twice and a root's once, so this meets every size in a span.
    paths = [(root, "n" * length) for root in ("r", "rr") for length in range(1800, 1950)]
    sizes = {len(topology_yaml({path: ["n0"]}, False)) for path in paths}
    assert sizes & {4095, 4096, 4097, 4098} == {4095, 4097, 4098}


@pytest.mark.slow
def test_a_large_cluster_has_every_node_once_and_renders_in_seconds(newer):
    newer.change("nodeset.burst.node_count_dynamic_max", 20_000)
    hosts = {f"cedar-lab-burst-{n}": f"/c{n % 35}/r{n % 1120}/h{n}" for n in range(20_000)}
    began = time.process_time()
    files = {file.name: file for file in newer.render(hosts)}
    assert time.process_time() - began < 5
    found = homes(files["cloud_topology.yaml"])
    assert set(hosts) < set(found)
    assert {len(places) for places in found.values()} == {2}
