"""A reconfigure keeps what the cluster has, whichever release of its scripts made it."""

import json

import pytest
import yaml

from tests.support.bucket import restarts
from tests.support.releases import (
    CASES,
    RELEASES,
    apply,
    case,
    install,
    joined,
    objects,
    settings,
    tree,
    value,
)

pytestmark = pytest.mark.slow

HARMLESS = {"config.yaml": {"compute_startup_scripts_timeout": 301}}


@pytest.fixture
def made_by(make_site):
    def make(release, *layers, slurm="26.05.2"):
        site = make_site(joined(bucket := objects(*layers)))
        site.commands.version = slurm
        install(site, release, bucket)
        return site

    return make


def change(site, *layers):
    apply(site, objects(*layers))
    result = site.sync()
    assert result.json["errors"] == [] or "Slurm does not list" in result.err
    assert "config.yaml" in str(result.steps())
    return result


def local(site):
    return yaml.safe_load(site.config_path.read_text())


def doctor(site, check):
    findings = site.run("doctor", "--json").json["findings"]
    return [each["text"] for each in findings if each["check"] == check]


@pytest.mark.parametrize("release", RELEASES)
def test_a_change_that_concerns_no_slurm_setting_leaves_the_meaning_of_every_file(made_by, release):
    site = made_by(release)
    before, config = (settings(site), tree(site)), local(site)
    forms = sorted(path.name for path in (site.folder / "etc").glob("*topology.*"))
    for timeout in (301, 302):  # The second time, from files of ours.
        change(site, {"config.yaml": {"compute_startup_scripts_timeout": timeout}})
        assert (settings(site), tree(site)) == before
        assert sorted(path.name for path in (site.folder / "etc").glob("*topology.*")) == forms
        differing = {key for key, value in local(site).items() if config.get(key) != value}
        assert differing - {"munge_mount"} == {"compute_startup_scripts_timeout"}
        assert ("munge_mount" in differing) == (release == "v1.40")
    assert restarts(site) == ["slurmctld.service"]


@pytest.mark.parametrize(
    ("release", "found"),
    [
        ("v1.40", "v1.39 to v1.40"),
        ("v1.55", "v1.42 to v1.55"),
        ("v1.75", "v1.63 to v1.76"),
        ("v1.95", "v1.80 or later"),
    ],
)
def test_the_doctor_shows_the_release_and_a_setting_overrides_it(made_by, release, found):
    site = made_by(release)
    assert doctor(site, "release")[0].startswith(f"Cluster Toolkit {found}, since ")
    for setting in ("v1.60.2", 1.6):
        site.set(toolkit_release=setting)
        assert doctor(site, "release") == [
            "Cluster Toolkit v1.60, since the setting toolkit_release"
        ]
    site.set(toolkit_release="v1.6")
    assert (site.run().status, "toolkit_release: expected" in site.run().err) == (2, True)


def test_a_sites_own_blocks_stay(made_by):
    story, blocks = case("3"), "BlockName=left Nodes=hpc-oak-[0-1]\nBlockSizes=2\n"
    site = made_by("v1.75", story["before"])
    (site.folder / "etc/topology.conf").write_text(blocks)
    site.world.bring_up("hpc-oak-0")["resourceStatus"] = {"physicalHost": "/p/q/r"}
    change(site, story["before"], story["after"])
    assert site.sync().json["steps"] == []
    assert (site.folder / "etc/topology.conf").read_text() == blocks
    assert not list((site.folder / "etc").glob("*.yaml"))
    assert [value(site, key) for key in ("Topology", "TopologyPlugin")] == [None, "topology/block"]


def test_with_the_default_plugin_an_old_release_gets_its_topology_conf_updated(made_by):
    site = made_by("v1.75")
    site.world.bring_up("hpc-oak-0")["resourceStatus"] = {"physicalHost": "/p/q/r"}
    assert "place hpc-oak-0" in change(site, HARMLESS).steps()
    assert tree(site) == ([[["hpc-oak-0"]], ["hpc-oak-1"]],)


@pytest.mark.parametrize("release", ["v1.40", "v1.55"])
def test_no_line_of_ours_overrides_the_timeouts_in_a_sites_template(made_by, release):
    story = case("4")
    site = made_by(release, story["before"])
    change(site, story["before"], story["after"])
    assert (value(site, "SlurmdTimeout"), value(site, "UnkillableStepTimeout")) == (None, None)
    assert (value(site, "SchedulerParameters") is None) == (release == "v1.40")


@pytest.mark.parametrize("release", RELEASES)
def test_an_empty_parameter_switches_its_line_off(made_by, release):
    change(site := made_by(release), case("5")["after"])
    for key in ("TopologyPlugin", "TopologyParam", "SchedulerParameters"):
        assert value(site, key) is None


@pytest.mark.parametrize("release", RELEASES[:3])
def test_a_cluster_of_tpus_alone_keeps_its_tree(made_by, release):
    story = case("6")
    change(site := made_by(release, story["before"]), story["before"], story["after"])
    assert value(site, "TopologyPlugin") == "topology/tree"
    assert value(site, "SlurmctldParameters").startswith("cloud_reg_addrs,")
    assert tree(site) == ([[["hpc-pine-[0-1]"], ["hpc-pine-[2-3]"]]],)


@pytest.mark.parametrize(("release", "daemon"), [("v1.40", "slurmd"), ("v1.55", "sackd")])
def test_a_login_node_restarts_the_daemon_that_its_release_runs(made_by, release, daemon):
    site = made_by(release)
    site.cloud.attributes["slurm_instance_role"] = "login"
    change(site, case("7")["after"])
    assert restarts(site) == [f"{daemon}.service"]
    assert local(site)["compute_startup_scripts_timeout"] == 301


@pytest.mark.parametrize(("release", "saved"), [("v1.40", True), ("v1.75", False)])
def test_a_new_vm_gets_the_munge_mount_that_its_setup_needs(made_by, release, saved):
    site = made_by(release, case("8")["before"])
    site.cloud.attributes["slurm_instance_role"] = "compute"
    for name in ("config.yaml", ".config.hash", "etc/cloud.conf"):
        (site.folder / name).unlink()
    assert site.run().status == 0
    mount = {"server_ip": "localhost", "remote_mount": "/etc/munge", "fs_type": "nfs"}
    mount["mount_options"] = "defaults,hard,intr,_netdev"
    assert local(site)["munge_mount"] == (mount if saved else None)


def test_a_garbled_notice_is_none_and_costs_no_vm(made_by):
    reserves = {"nodeset_configs/oak.yaml": {"enable_maintenance_reservation": True}}
    site = made_by("v1.95", reserves)
    for vm in json.loads((CASES / "9-garbled-notice.json").read_text()):
        site.world.bring_up(vm["name"])["resourceStatus"] = vm["resourceStatus"]
    result = change(site, reserves, HARMLESS)
    assert (result.json["nodes"]["unchanged"], site.slurm.reservations) == (2, {})
    assert "place hpc-oak-0" in result.steps()


@pytest.mark.parametrize(
    ("release", "setting", "reported"),
    [("v1.75", None, False), ("v1.75", True, True), ("v1.95", None, True), ("v1.95", False, False)],
)
def test_host_repair_exists_where_the_release_has_it_unless_the_setting_says(
    made_by, release, setting, reported
):
    site = made_by(release)
    site.set(host_repair=setting)
    site.world.bring_up("hpc-oak-0")
    site.slurm.update("hpc-oak-0", "drain", "XID")
    assert ("report_host hpc-oak-0" in site.sync().steps()) == reported


@pytest.mark.parametrize(
    ("release", "installed", "expected"),
    [("v1.75", "", "2 44 1"), ("v1.95", "", "4 22 1"), ("v1.95", "1 8 1", "2 44 1")],
)
def test_a_new_nodeset_is_sized_by_the_rules_of_its_release(made_by, release, installed, expected):
    site = made_by(release)
    conf = site.folder / "etc/cloud.conf"
    apply(site, objects(case("1")["after"]))
    catalog = site.cloud.catalog
    catalog.machine_types["c3-highcpu-176"] = {"guestCpus": 176, "memoryMb": 360448}
    catalog.templates["elm-1"] = catalog.templates["elm-1"] | {"machineType": "c3-highcpu-176"}
    if installed:  # Each hyperthread as a core, as before v1.92.
        catalog.templates["oak-1"] = {"machineType": "n2-standard-8"}
        conf.write_text(conf.read_text().replace("Socket=4", "Socket=8").replace("Us=4", "Us=8"))
    site.sync()
    (line,) = (p for p in map(dict, settings(site)) if p.get("nodename") == "hpc-elm-[0-1]")
    assert (
        f"{line['socketsperboard']} {line['corespersocket']} {line['threadspercore']}" == expected
    )


def test_what_a_newer_release_wrote_stays_and_its_new_keys_are_told(made_by):
    site = made_by("v1.95")
    conf = site.folder / "etc/cloud.conf"
    newer = conf.read_text().replace("idle_on_node_suspend", "idle_on_node_suspend,go_faster")
    conf.write_text(newer + "HttpParserType=http_parser/x # Why not.\ninclude more.conf\n")
    before = settings(site)
    result = change(site, {"config.yaml": {"enable_warp": True, "cloud_parameters": {"warp": 9}}})
    assert "changes cloud_parameters.warp, enable_warp, which slurmsync does not know" in result.err
    assert (
        doctor(site, "config")[1]
        == "slurmsync does not know these keys: cloud_parameters.warp, enable_warp"
    )
    change(site, HARMLESS)
    assert (settings(site), conf.read_text().count("include more.conf")) == (before, 1)


@pytest.mark.parametrize(("slurm", "has_them"), [("25.05.4", False), ("25.11.0", True)])
def test_open_metrics_and_async_replies_come_and_go(made_by, slurm, has_them):
    site = made_by("v1.95", slurm=slurm)
    for wanted in (True, False):
        keys = {"enable_openmetrics": wanted, "experimental": {"enable_async_reply": wanted}}
        assert change(site, {"config.yaml": keys}).err == ""
        assert (value(site, "MetricsType") == "metrics/openmetrics") == (wanted and has_them)
        assert ("enable_async_reply" in value(site, "SlurmctldParameters")) == (wanted and has_them)
