"""Settings that were plainly meant, and cannot be read or applied, never mean the defaults."""

import os

import pytest

from slurmsync.config.installation import find_installation
from slurmsync.errors import UsageError
from slurmsync.gate.stray_settings import CAUTIOUS, with_stray_entries
from slurmsync.model.cluster import Cluster, Nodeset
from slurmsync.model.settings import Budget, Cure, DrainRule, NodeSettings, Settings


@pytest.mark.parametrize("keeps_the_real_one", [False, True])
@pytest.mark.parametrize(
    "name",
    [
        "slurmsync.yml",
        "SlurmSync.YAML",
        "slurm-sync.yaml",
        "slurm_sync.yml",
        ".slurmsync.yaml",
        "slurmsync.yaml.txt",
        "slurmsync.yaml.yaml",
        "slurmsync.yaml ",
        "slurmsync.conf",
    ],
)
def test_settings_under_another_name_stop_the_pass(site, name, keeps_the_real_one):
    site.stray("c-n-0")
    (site.folder / name).write_text("shadow: true\n")
    if not keeps_the_real_one:
        (site.folder / "slurmsync.yaml").unlink()
    result = site.run()
    assert (result.status, site.writes()) == (2, 0)
    assert str(site.folder / name) in result.err


def test_backups_and_our_other_files_are_no_settings(site):
    site.stray("c-n-0")
    for name in ("%s.bak", "%s~", ".%s.swp", "#%s#", "%s.orig", "%s.1.2026-01-01@10:00:00~"):
        (site.folder / (name % "slurmsync.yaml")).write_text("shadow: true\n")
    for name in ("slurmsync.py", "slurmsync.log", "slurmsync.json"):
        (site.folder / name).touch()
    assert site.sync().steps() == {"delete c-n-0"}


def test_a_file_that_is_asked_for_may_have_any_name(site):
    path = (site.folder / "slurmsync.yaml").rename(site.folder / "slurmsync.yml")
    assert site.run("--settings", str(path)).status == 0


@pytest.mark.parametrize("target", ["unmounted/slurmsync.yaml", "slurmsync.yaml"])
def test_a_link_that_leads_nowhere_stops_the_pass(site, target):
    site.stray("c-n-0")
    (path := site.folder / "slurmsync.yaml").unlink()
    path.symlink_to(target)
    result = site.run()
    assert (result.status, site.writes()) == (2, 0)
    assert f"{path}: cannot read it" in result.err


@pytest.mark.parametrize("mode", [0o000, 0o111])
def test_a_folder_that_cannot_be_listed_is_an_error(open_folder, mode):
    (folder := open_folder / "scripts").mkdir(mode=mode)
    user = os.geteuid()
    os.seteuid(user or 65534)  # Root can list any folder.
    try:
        with pytest.raises(UsageError, match=r"cannot look for slurmsync\.yaml: Permission denied"):
            find_installation(str(folder / "config.yaml"), None, {})
    finally:
        os.seteuid(user)
        folder.chmod(0o700)


@pytest.mark.parametrize(("name", "is_kept"), [("N", True), ("ns", True), (None, False)])
def test_clean_up_stays_off_however_the_nodeset_is_spelled(site, name, is_kept):
    nodesets = {name: {"clean_up": False}} if name else {}
    site.set(clean_up=True, clean_up_grace="1m", stuck_after="1m", nodesets=nodesets)
    site.compute.halt(site.stray("c-n-0", spot=True))
    results = site.minutes(6)
    assert (not site.calls("instances.delete")) == is_kept
    assert ("settings name the nodeset" in str(results)) == (name == "ns")


def test_two_spellings_of_a_nodeset_must_agree(site):
    site.set(nodesets={"N": {"clean_up": True}, "n": {"clean_up": "yes"}})
    assert site.run().status == 0
    site.set(nodesets={"N": {"clean_up": True}, "n": {"clean_up": False}})
    result = site.run()
    assert (result.status, "nodesets.n: it appears twice" in result.err) == (2, True)


CLUSTER = Cluster("c", {"gpu": Nodeset("gpu", dynamic=100), "cpu": Nodeset("cpu", dynamic=10)})
REBOOT, REPLACE = DrainRule("XID*", Cure.REBOOT), DrainRule("*", Cure.REPLACE)


@pytest.mark.parametrize(
    ("key", "careful", "bold"),
    [
        ("clean_up", False, True),
        ("replace_outdated", False, True),
        ("remove_dead_dyn_nodes", False, True),
        ("host_repair", False, None),
        ("host_repair", None, True),
        ("recovery", "leave", "restart"),
        ("recovery", "restart", "recreate"),
        ("orphan_grace", 600, 90),
        ("repair_grace", 600, 90),
        ("clean_up_grace", 600, 90),
        ("stuck_after", 600, 90),
        ("check_timeout", 600, 90),
        ("rest_after", 0, 3),
        ("rest_after", 9, 3),
        ("rest_for", 60, 300),
        ("replace_at_once", Budget(4), Budget(10, is_percent=True)),
        ("drain_rules", (REBOOT,), (REBOOT, REPLACE)),
        ("slurm_drain_reasons", ("a",), ("a", "b")),
    ],
)
def test_a_stray_entry_makes_a_nodeset_more_careful_and_never_bolder(key, careful, bold):
    for top, stray in ((careful, bold), (bold, careful)):
        top_settings, entry = NodeSettings(**{key: top}), NodeSettings(**{key: stray})
        result = with_stray_entries(Settings(nodes=top_settings, nodesets={"gpus": entry}), CLUSTER)
        assert getattr(result.of("gpu"), key) == careful
        assert result.nodesets["gpus"] == entry


def test_a_stray_entry_changes_only_what_it_sets():
    nodesets = {"cpu": NodeSettings(clean_up=True), "gpus": NodeSettings(recovery="leave")}
    result = with_stray_entries(Settings(nodesets=nodesets), CLUSTER)
    assert result.of("cpu") == NodeSettings(clean_up=True, recovery="leave")
    assert result.nodes == NodeSettings(recovery="leave")


def test_without_a_stray_entry_nothing_changes():
    settings = Settings(nodesets={"gpu": NodeSettings(clean_up=True)})
    assert with_stray_entries(settings, CLUSTER) is settings


def test_every_setting_has_a_cautious_value():
    assert CAUTIOUS.keys() == {*NodeSettings._fields} - {"replace_at_once"}
