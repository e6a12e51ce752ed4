"""What a released slurmsync wrote opens whole."""

import json
import shutil

import pytest

from slurmsync.engine.features import STATES as ALL_STATES
from slurmsync.files import Files
from slurmsync.state import rows
from slurmsync.state.store import Store
from tests.support.bucket import apply_first_config, restarts
from tests.support.site import SAMPLES, cluster_config, nodeset

RELEASED, OF_1_1 = SAMPLES / "state/format-1", SAMPLES / "state/1.1"
STATES = [
    RELEASED / "state.json",
    OF_1_1 / "state.json",
    *sorted((SAMPLES / "state").glob("*.json")),
]


# The heartbeat says when passes last looked. Drain rules have left the rolls: see below.
MOVED = {"last", "cure", "slurmd", "shared", "insisted", "moving", "moved"}


def assert_kept(loaded, saved):
    """A row may have gained fields."""
    if isinstance(saved, list):
        for pair in zip(loaded, saved, strict=True):
            assert_kept(*pair)
    elif isinstance(saved, dict):
        for field in (field for field in saved if field not in MOVED and saved[field] != ""):
            assert str(loaded[field]).lower() == str(saved[field]).lower()
    else:
        assert loaded == saved


def assert_tables_kept(memory, saved):
    """Requests about policies have moved in with those about machines."""
    tables = {}
    for name, table in saved.items():
        tables.setdefault(name.removeprefix("policy_"), {}).update(table)
    for name, table in tables.items():
        loaded = {key: rows.encode(row) for key, row in memory.fields.get(name, {}).items()}
        assert loaded.keys() == table.keys()
        for key, row in table.items():
            assert_kept(loaded[key], row)


@pytest.mark.parametrize("sample", STATES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_every_row_of_the_state(tmp_path, sample):
    shutil.copy(sample, tmp_path / "state.json")
    store = Store(tmp_path, Files(sample), ALL_STATES)
    tables = json.loads(sample.read_text())["tables"]
    assert all(tables[name] for name in ("operations", "policy_operations", "spent"))
    assert_tables_kept(store.memory, tables)
    assert store.problem == ""


def test_a_record_of_1_1_gives_the_verdicts_and_steps_that_it_gave(site):
    reworded = '"it owes checks"', '"it must pass its checks first"'
    then = json.loads((OF_1_1 / "replay.json").read_text().replace(*reworded))
    now = site.run("replay", str(OF_1_1 / "record.json"), "--json").json
    assert len(then["steps"]) > 3
    assert (now["steps"], now["verdicts"]) == (then["steps"], then["verdicts"])


@pytest.mark.parametrize(("action", "step"), [("reboot", "reset"), ("replace", "power_down")])
def test_a_drain_rule_that_1_1_had_begun_goes_on_as_a_remedy(site, action, step):
    (vm,) = site.up(0)
    site.set(drain_rules=[{"reason": "NHC*", "action": action}])
    site.slurm.update("c-n-0", "drain", "NHC: x")
    now = site.world.clock.now()
    row = {"machine": vm["id"], "since": now, "why": "a rule", "cure": action, "drain": "NHC: x"}
    tables = {"replacements": {"c-n-0": row | {"leg": "draining"}}, "relapses": {"c-n-0": [now]}}
    site.state_dir.mkdir()
    (site.state_dir / "state.json").write_text(json.dumps({"version": 1, "tables": tables}))
    assert site.sync().steps() == {f"{step} c-n-0", "reserve c-n-0"}


@pytest.fixture
def upgraded(make_site):
    """At the moment at which the samples were saved."""
    site = make_site(cluster_config(nodeset={"n": nodeset(0, 12), "r": nodeset(0, 3)}))
    shutil.copytree(RELEASED, site.state_dir, ignore=shutil.ignore_patterns("reconfigure.json"))
    settings = (RELEASED / "slurmsync.yaml").read_text()
    (site.folder / "slurmsync.yaml").write_text(settings + "pid_file: slurmsync.pid\n")
    site.world.clock.sleep(370)
    return site


def test_holds_history_and_jobs(upgraded):
    assert (
        upgraded.run("status", "--json").json["holds"]
        == json.loads((RELEASED / "holds.json").read_text())["holds"]
    )
    history = upgraded.run("history", "--json").json
    assert history["history"] == json.loads((RELEASED / "history.json").read_text())["history"]
    ended = json.loads((RELEASED / "jobs.jsonl").read_text())
    shown = upgraded.run("jobs", "--json").json["jobs"][0]
    assert {key: shown[key] for key in ended} == ended
    assert [loss["node_hours"] for loss in shown["losses"]] == [ended["node_hours_lost"]]


def test_the_brakes_wait_and_a_rest_go_on(upgraded):
    for _ in range(15):  # So that the orphans get the ids that they have in the sample.
        upgraded.compute.remove(upgraded.stray("c-old-9"))
    for index in range(3):
        upgraded.stray(f"c-old-{index}")
    for index in range(3):
        upgraded.slurm.update(f"c-r-{index}", "drain", "slurmsync: resting after a stockout")
    results = upgraded.minutes(10)
    assert "drain c-n-1" in results[0].steps()
    assert [any("undrain" in step for step in each.steps()) for each in results[:2]] == [False] * 2
    assert ["delete c-old-[0-2]" in each.steps() for each in results] == [False] * 9 + [True]


def test_an_unfinished_reconfigure(site):
    apply_first_config(site)
    text = (RELEASED / "reconfigure.json").read_text().replace("/slurm/scripts", str(site.folder))
    (site.state_dir / "reconfigure.json").write_text(text)
    site.cloud.attributes.pop("slurm_bucket_path")
    assert (site.sync().status, restarts(site)) == (0, ["slurmctld.service"])
    assert "c-n-8" in site.slurm.nodes
    assert (site.folder / ".config.hash").read_text() == json.loads(text)["hash"]
