"""Records, their replay, and what the journal keeps."""

import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from slurmsync.host import Finished
from tests.support.bucket import apply_first_config, publish, renderable
from tests.support.site import cluster_config


@pytest.fixture
def troubled(site):
    site.stray("c-n-0")
    site.up(1, spot=True, status="TERMINATED")
    site.up(2, 3, 4)
    site.slurm.submit(["c-n-1"])
    site.run("hold", "c-n-2")
    site.slurm.update("c-n-3", "drain", "bad \udcff DIMM")
    site.force("c-n-4", "DOWN+NOT_RESPONDING", "Not responding")
    site.compute.add_policy("c-n-77-0")
    return site


def test_a_replay_gives_the_dry_runs_steps_with_no_config_slurm_or_network(troubled, tmp_path):
    record = tmp_path / "pass.json"
    planned = troubled.sync("--dry-run", "--record", str(record)).json
    requests = len(troubled.cloud.http_requests)
    argv = [sys.executable, "-m", "slurmsync", "replay", record, "--json"]
    bare = os.environ | {"PATH": "", "SLURM_CONFIG_YAML": "/no/such/config.yaml"}
    replayed = json.loads(subprocess.check_output(argv, env=bare))
    for key in ("nodes", "steps", "notices"):
        assert sorted(map(str, replayed[key])) == sorted(map(str, planned[key]))
    assert (replayed["nodes"], len(replayed["steps"])) == (planned["nodes"], 6)
    assert len(troubled.cloud.http_requests) == requests


@pytest.mark.parametrize("index", range(6))
def test_it_explains_a_node_as_explain_did(troubled, index):
    record, name = str(troubled.folder / "pass.json.gz"), f"c-n-{index}"
    live = troubled.run("explain", name, "--json").json
    troubled.sync("--record", record)
    replayed = troubled.run("replay", record, name, "--json").json
    keys = ("slurm", "machine", "status", "why", "steps", "next")
    assert [replayed[key] for key in keys] == [live[key] for key in keys]
    assert live["why"] in troubled.run("replay", record, name).out


def test_other_settings_show_what_they_would_have_done(troubled):
    record, other = str(troubled.folder / "pass.json"), troubled.folder / "other.yaml"
    troubled.sync("--record", record)
    other.write_text("recovery: recreate\norphan_grace: 2h\n")
    result = troubled.run("replay", record, "--settings", str(other), "--json")
    assert result.steps("planned") == {
        "down c-n-1",
        "delete c-n-1",
        "delete_policy c-n-77-0",
        "comment 1",
        "claim 1",
        "expedite 1",
    }
    assert result.steps("waiting") == {"delete c-n-0", "reset c-n-4"}


def test_a_pass_that_does_harm_keeps_its_record_and_history_names_it(troubled):
    troubled.minutes(1)
    (line, *_) = troubled.run("history", "c-n-0", "--json").json["history"]
    assert line["record"] in troubled.run("history", "c-n-0", "--records").out
    assert line["record"] not in troubled.run("history", "c-n-0").out
    assert "delete c-n-0" in troubled.run("replay", line["record"], "--json").steps("planned")
    troubled.minutes(3)
    assert list((troubled.state_dir / "records").iterdir()) == [Path(line["record"])]


def test_records_stay_within_their_space(site):
    site.set(journal_megabytes=1)
    folder = site.state_dir / "records"
    folder.mkdir(parents=True)
    for day in range(1, 4):
        (old := folder / f"2020010{day}T000000Z.json.gz").write_bytes(bytes(2**19))
        os.utime(old, (day, day))
    site.stray("c-n-0")
    site.sync()
    assert [path.name[:8] for path in sorted(folder.iterdir())] == ["20200103", "20270115"]


def test_the_records_of_removals_outlast_those_of_downs(site):
    site.set(journal_megabytes=1)
    site.stray("c-n-0")
    site.minutes(1)
    (removal,) = (site.state_dir / "records").iterdir()
    for index in range(1, 4):
        site.up(index, spot=True, status="TERMINATED")
        site.minutes(1)
        max(removal.parent.iterdir()).write_bytes(bytes(2**19))
    assert (removal.exists(), len(list(removal.parent.iterdir()))) == (True, 3)


def test_a_replay_tells_what_the_pass_could_not_read(site):
    site.compute.unreachable = {"us-central1-a"}
    errors = site.sync("--record", record := str(site.folder / "pass.json")).json["errors"]
    assert site.run("replay", record, "--json").json["errors"] == errors != []
    assert errors[0] in site.run("replay", record).out


def test_a_record_holds_no_secret(site):
    apply_first_config(site)
    publish(site, renderable(site, 9, "AccountingStoragePass=hunter2\n", cloudsql_secret="hunter2"))
    site.before_command("hostnames", lambda: Finished(1, b"", b"AccountingStoragePass=hunter2"))
    assert "see AccountingStoragePass" in site.sync().err
    site.configure(slurm_conf_tpl="AccountingStoragePass=hunter2", munge_key="hunter2")
    site.stray("c-n-0")
    site.before_command("hostnames", lambda: Finished(1, b"", b"AccountingStoragePass=hunter2"))
    site.sync()
    (record,) = (site.state_dir / "records").iterdir()
    content = gzip.decompress(record.read_bytes())
    assert b"c-n-0" in content and b"hunter2" not in content and b"token" not in content


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: "",
        lambda text: text[:-9],
        lambda text: "[]",
        lambda text: text.replace('"slurmsync_record":1', '"slurmsync_record":2'),
        lambda text: text.replace('"running"', "7"),
    ],
)
def test_what_is_no_record_exits_2_and_names_the_file(troubled, spoil):
    troubled.sync("--dry-run", "--record", str(record := troubled.folder / "pass.json"))
    record.write_text(spoil(record.read_text()))
    result = troubled.run("replay", str(record))
    assert (result.status, str(record) in result.err) == (2, True)


def test_a_record_that_cannot_be_written_fails_the_pass_but_not_its_work(troubled):
    result = troubled.sync("--record", "/no/such/folder/pass.json")
    assert (result.status, "delete c-n-0" in result.steps()) == (1, True)


@pytest.mark.slow
def test_routine_lines_do_not_push_a_delete_out_of_history(make_site):
    site = make_site(cluster_config(250))
    site.set(journal_megabytes=1)
    site.stray("c-old-0")
    began = site.world.clock.now()
    site.minutes(2)
    assert site.run("history", "--json").json["whole_since"] is None
    for _ in range(10):
        site.run("hold", "n")
        site.run("release", "n")
        site.world.advance(60)
    assert sum(path.stat().st_size for path in site.state_dir.glob("journal*")) <= 2**20
    assert [line[2] for line in site.history("c-old-0")] == ["requested", "done"]
    found = site.run("history", "c-old-0", "--json").json
    assert began == found["begins"] < found["whole_since"]
    assert "only what mattered most" in site.run("history", "c-old-0").out
