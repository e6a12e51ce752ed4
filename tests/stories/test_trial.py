"""A shadow beside a model of the original, the verdict on it, and handing back."""

import gzip
import shutil

import pytest

from slurmsync.core.trial.original import Difference
from slurmsync.emulator.original import run_original
from tests.support.site import ROOT


@pytest.fixture
def shadow(site):
    site.set(shadow=True, metrics_file="metrics.prom")
    return site


def beside_the_original(site, minutes, original=run_original):
    for _ in range(minutes):
        site.sync()
        site.world.advance(20)
        original(site.world, site.log_path)
        site.world.advance(40)


def trial(site, side):
    rows = site.run("trial", "--json").json[side]
    return {(row["action"], *row["names"]): row["difference"] for row in rows}


def test_a_shadow_keeps_graces_and_rests_in_its_own_state_and_changes_nothing(shadow):
    shadow.stray("c-old-0", age=0)
    for index in range(3):
        shadow.compute.start_errors[f"c-n-{index}"] = "QUOTA_EXCEEDED"
        shadow.slurm.submit([f"c-n-{index}"])
    shadow.world.advance(10)
    first, _, third = shadow.minutes(3)
    assert "delete c-old-0" in first.steps("waiting") & third.steps("planned")
    assert any(step["topic"] == "rest" for step in third.json["steps"])
    assert (shadow.writes(), [path.name for path in shadow.state_dir.iterdir()]) == (0, ["shadow"])


def test_a_dead_shadow_is_plainly_dead(shadow):
    shadow.minutes(2)
    assert "slurmsync_shadow 1" in (shadow.folder / "metrics.prom").read_text()
    assert (shadow.run("status").status, "only watches" in shadow.run("status").out) == (0, True)
    shadow.world.advance(600)
    assert (shadow.run("status").status, "is dead" in shadow.run("status").out) == (1, True)
    assert "the shadow is dead" in shadow.run("trial").out


def test_what_both_do_is_agreed_also_from_a_rotated_log(shadow):
    (vm,) = shadow.up(0, spot=True)
    shadow.compute.halt(vm)
    shadow.stray("c-old-0")
    beside_the_original(shadow, 4)
    with shadow.log_path.open("rb") as log, gzip.open(f"{shadow.log_path}.2.gz", "wb") as copy:
        shutil.copyfileobj(log, copy)
    shadow.log_path.unlink()
    assert trial(shadow, "agreed").keys() == {
        ("down", "c-n-0"),
        ("start", "c-n-0"),
        ("delete", "c-old-0"),
    }
    verdict = shadow.run("trial", "--json")
    assert (verdict.status, verdict.json["deeds_in_log"]) == (1, 3)
    assert verdict.json["objections"] == ["it has watched for 4m, and a day is needed"]


def test_documented_differences_are_named_on_both_sides(shadow):
    stopped, crashed = shadow.up(0, spot=True) + shadow.up(1)
    shadow.compute.halt(stopped, "stop", user="admin@example.com")
    shadow.compute.halt(crashed, "compute.instances.guestTerminate")
    beside_the_original(shadow, 5)
    assert trial(shadow, "only_the_original") == {("start", "c-n-0"): Difference.SPOT}
    assert trial(shadow, "only_slurmsync") == {("start", "c-n-1"): Difference.STOPPED}
    assert "no documented cause" not in shadow.run("trial").out


def test_an_original_that_does_not_act_needs_a_look(shadow):
    shadow.stray("c-old-0")
    shadow.stray("c-old-1", status="TERMINATED")
    beside_the_original(shadow, 4, original=lambda *_: None)
    assert trial(shadow, "only_slurmsync") == {("delete", "c-old-0"): ""}
    shown = shadow.run("trial").out
    assert "1 step with no documented cause" in shown and "Slurm has no such node" in shown


def test_what_the_shadow_never_saw_is_not_agreed_and_its_gaps_count(shadow):
    shadow.minutes(2)
    shadow.stray("c-old-0")
    shadow.world.advance(600)
    run_original(shadow.world, shadow.log_path)
    shadow.minutes(3)
    assert (trial(shadow, "between_passes").keys(), trial(shadow, "agreed")) == (
        {("delete", "c-old-0")},
        {},
    )
    assert "watched 33% of the last 15m" in shadow.run("trial").out


def test_without_a_shadow_there_is_no_evidence(site):
    site.minutes(1)
    assert (site.run("trial").status, "no shadow has" in site.run("trial").out) == (1, True)


def test_every_difference_that_a_trial_names_is_documented():
    page = (ROOT / "docs/differences.md").read_text()
    assert [each.value for each in Difference if f"\n| {each.value} |" not in page] == []


@pytest.mark.parametrize("as_shadow", [False, True])
def test_handing_back_leaves_no_drain_of_ours_and_keeps_a_persons(site, as_shadow):
    site.up(6, 7)
    site.slurm.update("c-n-6", "drain", "mine")
    site.run("hold", "c-n-[6-7]", "--why", "a new driver")
    site.compute.start_errors["us-central1-a"] = "ZONE_RESOURCE_POOL_EXHAUSTED"
    for index in range(3):
        site.slurm.submit([f"c-n-{index}"], requeue=False)
    site.minutes(4)
    assert site.state("c-n-4") == "IDLE+DRAIN+POWERED_DOWN"
    site.run("pause")
    site.set(shadow=as_shadow)
    result = site.run("hand-back")
    assert (result.status, "on c-n-[6-7]: a new driver" in result.out) == (0, True)
    assert [name for name, node in site.slurm.nodes.items() if "DRAIN" in node.flags] == ["c-n-6"]
    assert site.slurm.never_suspended == set()


def test_handing_back_fails_if_slurm_cannot_be_told(site):
    site.run("hold", "c-n-0")
    site.commands.is_up = False
    result = site.run("hand-back")
    assert (result.status, "run `slurmsync hand-back` again" in result.out) == (1, True)
    site.commands.is_up = True
    assert (site.run("hand-back").status, site.state("c-n-0")) == (0, "IDLE+POWERED_DOWN")


def test_a_new_controller_takes_up_the_drains_of_the_old(site):
    site.up(0)
    site.run("hold", "c-n-0", "--why", "a new driver")
    site.slurm.update("c-n-1", "drain", "slurmsync: resting after a stockout")
    shutil.rmtree(site.state_dir)
    assert "c-n-0 is held for a day more" in site.minutes(2)[0].err
    assert (site.state("c-n-0"), site.state("c-n-1")) == ("IDLE+DRAIN", "IDLE+POWERED_DOWN")
    assert site.run("status", "--json").json["holds"][0]["why"] == "a new driver"
    site.run("release", "c-n-0")
    site.minutes(1)
    assert site.state("c-n-0") == "IDLE"
