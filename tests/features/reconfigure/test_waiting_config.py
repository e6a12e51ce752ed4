"""A new config never gets stuck, and neither does a local one that is spoilt."""

import pytest
import yaml

from slurmsync.host import Finished
from tests.support.bucket import (
    apply_first_config,
    publish,
    renderable,
    replace_the_originals_files,
    restarts,
)

pytestmark = pytest.mark.slow


@pytest.fixture
def site(site):
    replace_the_originals_files(apply_first_config(site))
    return site


@pytest.fixture
def job(site):
    site.up(6, 7)
    return site.slurm.submit(["c-n-7"])


def shrunk(site):
    config = renderable(site, 6)
    config["nodeset"]["n"]["instance_template"] += "-new"
    site.cloud.catalog.templates.clear()
    return config


def drained(site):
    return sorted(name for name, node in site.slurm.nodes.items() if "DRAIN" in node.flags)


def test_the_new_template_is_used_at_once_and_what_is_to_go_is_drained(site, job):
    publish(site, shrunk(site))
    results = site.minutes(20)
    nodeset = yaml.safe_load(site.config_path.read_text())["nodeset"]["n"]
    assert (nodeset["instance_template"][-4:], nodeset["node_count_dynamic_max"]) == ("-new", 8)
    assert (drained(site), job.state) == (["c-n-6", "c-n-7"], "RUNNING")
    assert [result.err.count("\n") for result in results] == [1] + [0] * 19
    assert {result.status for result in results} == {0}
    assert "once no job needs it" in site.run("explain", "c-n-7").out
    site.slurm.end(job)
    assert restarts(site) == []  # The new template has the same machine type.
    assert (site.sync().status, len(site.slurm.nodes), len(restarts(site))) == (0, 6, 1)


def test_a_range_with_a_value_for_each_node_keeps_its_length_meanwhile(site, job):
    for size in (8, 6):
        config = renderable(site, size)
        config["nodeset"]["n"]["node_conf"] = {"Port": f"[7001-{7000 + size}]"}
        publish(site, config)
        site.sync()
        assert "Port=[7001-7008]" in (site.folder / "etc/cloud.conf").read_text()


def test_the_drains_end_if_the_change_is_taken_back(site, job):
    publish(site, renderable(site, 6))
    site.minutes(2)
    site.cloud.storage.objects, objects = {}, site.cloud.storage.objects
    site.minutes(1)
    assert drained(site) == ["c-n-6", "c-n-7"]
    site.cloud.storage.objects = objects
    publish(site, renderable(site, 8))
    site.minutes(1)
    assert (drained(site), restarts(site), job.state) == ([], [], "RUNNING")


def test_static_nodes_that_are_to_go_are_not_powered_up_again(site):
    config = renderable(site, 0)
    config["nodeset"]["n"]["node_count_static"] = 8
    publish(site, config)
    site.minutes(3)
    site.slurm.submit(["c-n-7"])
    config["nodeset"]["n"]["node_count_static"] = 6
    publish(site, config)
    site.minutes(1)
    assert "SuspendExcNodes=c-n-[0-5]\n" in (site.folder / "etc/cloud.conf").read_text()
    site.compute.remove(site.vm("c-n-6"))
    site.minutes(10)
    assert site.vm("c-n-6") is None


def test_a_pending_job_becomes_a_finding_with_its_cure(site):
    site.slurm.update("c-n-7", "drain", "mine")
    job = site.slurm.submit(["c-n-7"])
    publish(site, renderable(site, 6))
    told = [f"`scancel --state=PENDING {job.id}`" in result.err for result in site.minutes(17)]
    assert told == [False] * 15 + [True, False]
    assert f"scontrol update jobid={job.id} reqnodelist=" in " ".join(
        site.run("status").out.split()
    )


def test_a_part_that_slurm_rejects_backs_off_like_a_whole(site, job):
    site.set(reconfigure_deadline=1)
    publish(site, renderable(site, 6, "Fatal=yes\n"))
    site.minutes(8)
    assert (job.state, site.commands.is_up, len(restarts(site))) == (
        "RUNNING",
        True,
        2 * 4,
    )  # At 0, 1, 3, 7


@pytest.mark.parametrize("role", ["controller", "compute"])
@pytest.mark.parametrize("damage", [b"", b"a: [b", b"\0" * 50, b"slurm_cluster_name: [c]"])
@pytest.mark.parametrize("has_copy", [False, True])
def test_a_spoilt_config_is_fetched_again(site, role, damage, has_copy):
    site.cloud.attributes["slurm_instance_role"] = role
    good = site.config_path.read_bytes()
    site.config_path.write_bytes(damage)
    if not has_copy:
        (site.state_dir / "last-good-config.yaml").unlink()
    result = site.sync()
    assert (result.status, result.steps()) == (1, {"write config.yaml"})
    assert str(site.config_path) in result.err
    assert (site.config_path.read_bytes(), site.sync().status) == (good, 0)
    assert (site.state_dir / "config.damaged").read_bytes() == damage


def test_without_a_bucket_the_last_good_one_keeps_nodes_in_step(site):
    del site.cloud.attributes["slurm_bucket_path"]
    site.config_path.write_text("a: [b")
    site.stray("c-n-0")
    result = site.sync()
    assert (result.status, result.steps()) == (1, {"delete c-n-0"})
    assert "uses the last good config" in result.err
    assert (site.config_path.read_text(), site.run("doctor").status) == ("a: [b", 1)


def test_a_file_that_was_named_by_mistake_is_not_replaced(site):
    assert site.run("--config", str(program := site.folder / "resume.py")).status == 2
    assert program.read_text() == "#!/bin/sh\n"


def test_the_journal_has_what_changed_but_no_secret(site):
    template = "# " + "long " * 30 + "\nStoragePass = hunter2\nStorageUser={db_user}\n"
    more = {"api_token": "hunter3", "mirror": "https://me:hunter4@example.com/x"}
    publish(site, renderable(site, 9, slurmdbd_conf_tpl=template, **more))
    site.sync()
    plain = site.run("history").out
    assert ("+NodeSet" in plain, "add `--diff`" in plain) == (False, True)
    shown = site.run("history", "--diff").out
    assert "+nodeset.n.node_count_dynamic_max: 9" in shown and "+NodeSet=n Nodes=c-n-[0-8]" in shown
    assert "+StoragePass = ***" in shown
    assert "hunter" not in (site.state_dir / "journal.jsonl").read_text()


@pytest.mark.parametrize("runs", [True, False])
def test_a_standby_installs_the_files_and_restarts_only_its_own_running_daemon(site, runs):
    pair = {"slurm_backup_controller_name": site.host.name}
    site.configure(**pair)
    site.commands.hosts = {"first": True, site.host.name: runs}
    site.stray("c-n-0")
    site.before_command("reconfigure", lambda: Finished(1))
    publish(site, renderable(site, 9, **pair))
    assert (site.sync().status, len(restarts(site)), site.writes()) == (0, runs, 0)
    assert "c-n-[0-8]" in (site.folder / "etc/cloud.conf").read_text()
