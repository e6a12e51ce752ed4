"""A changed config in the bucket is applied whole or not at all."""

import json
import os
import sys
from itertools import count

import pytest
import yaml

from slurmsync.host import Finished
from tests.support.bucket import (
    apply_first_config,
    publish,
    publish_sample,
    renderable,
    replace_the_originals_files,
    restarts,
)
from tests.support.site import sample_config

HASHES = {
    "single-file": "93161de662aa183a4523890bb7c0b6ce",
    "split": "72933092a4d38f2c635b57be399d1052",
}


@pytest.fixture
def site(site):
    return apply_first_config(site)


def files(site):
    paths = [site.config_path, site.folder / ".config.hash", *(site.folder / "etc").iterdir()]
    return {path.name: (path.read_text(), path.stat().st_mode) for path in paths}


@pytest.mark.parametrize("layout", HASHES)
def test_taking_over_writes_the_originals_hash_and_restarts_nothing(make_site, layout):
    config = sample_config("split/local" if layout == "split" else layout)
    site = make_site(config)
    publish_sample(site, layout)
    site.set(custom_scripts_dir="custom", log_file=str(site.log_path))
    site.host.name = "c-n-0"
    site.config_path.unlink()
    site.cloud.attributes["slurm_instance_role"] = "compute"
    hash_path = site.folder / ".config.hash"
    for _ in range(2):  # First without a config, then with one but without a hash.
        hash_path.unlink(missing_ok=True)
        assert site.run().status == 0
        assert (hash_path.read_text(), restarts(site)) == (HASHES[layout], [])
    saved = yaml.safe_load(site.config_path.read_text())
    assert saved["slurm_control_host"] == f"{config['slurm_cluster_name']}-controller"
    if layout == "split":
        assert saved == config
    else:
        assert saved["network_storage"][0]["server_ip"] == "alder-controller"


def test_an_unchanged_bucket_costs_one_listing(site):
    assert (site.run().status, restarts(site)) == (0, [])
    assert [call.method for call in site.cloud.calls if "objects" in call.method] == [
        "storage.objects.list"
    ]


@pytest.mark.parametrize("split", [False, True])
def test_new_nodes_take_one_restart_and_are_synced_in_the_same_pass(site, split):
    config = renderable(site, 8)
    config["nodeset"]["n"]["node_count_static"] = 1
    publish(site, config, split)
    result = site.sync()
    assert (result.status, restarts(site)) == (0, ["slurmctld.service"])
    assert "power_up c-n-0" in result.steps()
    assert "c-n-[0-8]" in (site.folder / "etc/cloud.conf").read_text()
    assert (site.folder / "etc/gres.conf").readlink().name == "cloud_gres.conf"
    assert [argv[0] for argv in site.commands.history].count("wall") == 1


def test_a_change_that_leaves_slurms_files_alone_restarts_nothing(site):
    replace_the_originals_files(site)
    publish(site, renderable(site, 8, enable_bigquery_load=True))
    assert (site.sync().steps(), restarts(site)) == ({"write config.yaml"}, [])


@pytest.mark.parametrize(
    ("role", "split", "unit"),
    [("compute", True, "slurmd"), ("login", False, "slurmd"), ("login", True, "sackd")],
)
def test_other_roles_restart_their_own_daemon(site, role, split, unit):
    site.cloud.attributes["slurm_instance_role"] = role
    publish(site, renderable(site, 9), split)
    assert (site.run().status, restarts(site)) == (0, [f"{unit}.service"])
    assert "c-n-[0-7]" in (site.folder / "etc/cloud.conf").read_text()


def test_a_hybrid_cluster_never_reconfigures(site):
    publish(site, renderable(site, 9))
    site.configure(hybrid=True)
    assert (site.run().status, site.calls("objects.get")) == (0, [])


def half_written(site):
    publish(site, renderable(site, 9), split=True)
    del site.cloud.storage.objects["files/nodeset_configs/n.yaml"]


def emptied(site):
    publish(site, renderable(site, 9, nodeset={}, partitions={}), split=True)


def rejected(site):
    publish(site, renderable(site, 9))
    site.before_command("hostnames", lambda: Finished(1, b"", b"Parse error: Bogus"))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (half_written, "there is no nodeset n"),
        (emptied, "partitions: there are none"),
        (rejected, "Slurm rejects the rendered files"),
        (lambda site: publish(site, renderable(site, 9, "{typo}")), "line 1: unknown placeholder"),
        (lambda site: site.cloud.storage.put("files/config.yaml", b"a: [b"), "not valid YAML"),
    ],
)
def test_a_bad_config_replaces_nothing_and_nodes_still_sync(site, spoil, cause):
    before = files(site)
    spoil(site)
    site.stray("c-n-0")
    result = site.sync()
    assert (result.status, result.steps(), restarts(site)) == (1, {"delete c-n-0"}, [])
    assert cause in result.err
    assert files(site) == before


@pytest.mark.parametrize(("size", "partition"), [(7, "p"), (8, "renamed")])
def test_a_config_that_would_kill_a_job_waits_for_it(site, size, partition):
    site.up(7)
    job = site.slurm.submit(["c-n-7"])
    publish(site, renderable(site, size, partitions={partition: {"partition_nodeset": ["n"]}}))
    assert "config is not applied yet" in site.run().err
    conf = (site.folder / "etc/cloud.conf").read_text()
    assert (job.state, "PartitionName=p " in conf, "c-n-[0-7]" in conf) == ("RUNNING", True, True)
    site.slurm.end(job)
    site.commands.history.clear()
    assert (site.run().status, len(restarts(site))) == (0, 1)


def test_a_current_config_beside_a_stale_hash_is_still_rendered(site):
    stale = {name: (site.folder / name).read_bytes() for name in (".config.hash", "etc/cloud.conf")}
    publish(site, renderable(site, 9))
    site.run()
    for name, content in stale.items():
        (site.folder / name).write_bytes(content)
    assert "write cloud.conf" in site.sync().steps()


def test_a_reload_that_fails_once_is_not_recorded_and_is_retried(site):
    before = files(site)
    publish(site, renderable(site, 9))
    site.before_command("reconfigure", lambda: Finished(1, b"", b"Socket timed out"))
    assert (site.run().status, files(site)) == (1, before)
    assert site.run().status == 0
    assert "c-n-8" in site.slurm.nodes


@pytest.mark.slow
def test_a_fatal_config_does_not_restart_the_controller_every_minute(site):
    site.set(reconfigure_deadline=1)
    before = files(site)
    publish(site, renderable(site, 8, "Fatal=yes\n"))
    results = site.minutes(60)
    assert "the previous files are back" in results[0].err
    assert (files(site), site.commands.is_up) == (before, True)
    assert len(restarts(site)) == 2 * 6
    assert "is not applied" in results[-1].json["notices"][0]["text"]


def test_a_dry_run_shows_diffs_without_secrets(site):
    before = files(site)
    secret = {"user": "slurm", "password": "hunter2", "server_ip": "192.0.2.9"}
    publish(site, renderable(site, 9, cloudsql_secret="set"))
    site.cloud.catalog.secrets["c-slurm-secret-cloudsql"] = json.dumps(secret).encode()
    out = site.run("--dry-run", "--trace-api").out
    assert "+NodeName=c-n-[0-8]" in out
    assert "+StoragePass=***" in out
    assert "hunter2" not in out
    assert (files(site), restarts(site)) == (before, [])


@pytest.mark.parametrize("slurm_conf", ["Fine=yes\n", "Fatal=yes\n"])
@pytest.mark.slow
def test_a_kill_at_any_step_is_mended_by_the_next_pass(site, slurm_conf):
    """The child process dies, without unwinding, at its nth change to a file or restart."""
    site.set(reconfigure_deadline=1)

    def run_until(step):
        steps = count()

        def die(event, _=None):
            if event in ("os.rename", "os.symlink", "os.remove") and next(steps) == step:
                os._exit(9)

        if (pid := os.fork()) == 0:
            del site.host.network  # The parent's connections are not the child's to use.
            site.host.run = lambda argv, *_: die("os.rename") or site.commands.run(argv)
            sys.addaudithook(die)
            site.run()
            os._exit(0)
        return os.waitpid(pid, 0)[1] != 0

    for step in count():
        before = files(site)
        publish(site, renderable(site, 9 + step, f"# {step}\n{slurm_conf}"))
        if not run_until(step):
            break
        site.run()
        after = files(site)
        if "Fatal" in slurm_conf:
            assert after == before, step
        else:
            assert after.keys() == before.keys(), step
            assert f"# {step}\n" in after["slurm.conf"][0], step
            assert f"c-n-[0-{8 + step}]" in after["cloud.conf"][0], step
            assert f"node_count_dynamic_max: {9 + step}" in after["config.yaml"][0], step
            assert after[".config.hash"] != before[".config.hash"], step
        assert site.commands.is_up, step
        assert not (site.state_dir / "reconfigure.json").exists(), step
    assert step > 10
