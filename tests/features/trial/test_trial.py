"""A shadow beside a model of the original, the verdict on it, and handing back."""

import gzip
import json
import shutil
import time

import pytest

from slurmsync.emulator.original import fail_to_sync, run_original
from slurmsync.features.trial.original import Difference, action_in
from slurmsync.model.action import Action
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
    assert (shadow.run("status").status, "no pass has run lately" in shadow.run("status").out) == (
        1,
        True,
    )
    assert "slurmsync has stopped running" in shadow.run("trial").out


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
    # The node was back before the next pass, so no pass saw it DOWN.
    assert verdict.json["objections"] == [
        "slurmsync has watched for 4m, and a day is needed",
        "the two agreed on 2 steps on nodes that took effect, and 3 are needed",
    ]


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
    assert "mode for 33% of the last 15m" in shadow.run("trial").out


def objections(site):
    return " ".join(site.run("trial", "--json").json["objections"])


def log_as_the_original(site, line):
    now = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(site.world.clock.now()))
    with site.log_path.open("a") as log:
        print(f"{now},123 {line}", file=log)


@pytest.mark.slow
def test_a_day_in_which_only_the_suspend_program_deletes_three_vms_proves_nothing(shadow):
    shadow.set(delete_queue_dir="queue", pass_interval=3600, stale_after=7200)
    shadow.configure(login_groups={})
    (queue := shadow.folder / "queue").mkdir()
    shadow.up(0, 1, 2)
    shadow.minutes(1)
    for name in ("c-n-0", "c-n-1", "c-n-2"):
        shadow.slurm.update(name, "power_down", "")
        data = {"op_name": "delete", "zone": "https://x/zones/us-central1-a", "node": name}
        (queue / name).write_text(json.dumps({"id": name, "data": data}))
    shadow.world.advance(30)
    shadow.sync()
    run_original(shadow.world, shadow.log_path)
    for file in queue.iterdir():  # The original empties the queue.
        file.unlink()
    for _ in range(25):
        shadow.sync()
        shadow.world.advance(3600)
    assert ("verify_delete", "c-n-0", "c-n-1", "c-n-2") in trial(shadow, "agreed")
    verdict = shadow.run("trial", "--json")
    assert (verdict.status, len(verdict.json["objections"]), verdict.json["counted"]) == (1, 1, 0)


@pytest.mark.parametrize(
    ("logs", "vms_go", "counted"),
    [(True, True, 3), (True, False, 0), (False, True, 0)],
    ids=["the original deletes", "its deletes fail", "somebody else deletes"],
)
def test_a_step_counts_if_the_original_took_it_and_it_took_effect(shadow, logs, vms_go, counted):
    vms = [shadow.stray(f"c-old-{index}") for index in range(3)]
    shadow.sync()
    if logs:
        log_as_the_original(shadow, "INFO: 3 instances to delete (c-old-[0-2])")
    for vm in vms if vms_go else ():
        shadow.compute.remove(vm)
    shadow.minutes(2)
    assert ("3 are needed" in objections(shadow)) == (counted == 0)
    assert shadow.run("trial", "--json").json["counted"] == counted


def test_an_original_that_fails_in_every_run_is_shown_and_our_steps_are_not_blamed(shadow):
    shadow.stray("c-old-0")
    beside_the_original(shadow, 5, original=fail_to_sync)
    assert trial(shadow, "only_slurmsync") == {}
    assert trial(shadow, "while_the_original_failed") == {("delete", "c-old-0"): ""}
    (error,) = shadow.run("trial", "--json").json["errors_of_the_original"]
    assert (error["text"], error["times"]) == ("failed to sync instances (KeyError)", 5)
    shown = shadow.run("trial")
    assert (shown.status, "failed to sync instances" in shown.out) == (1, True)
    assert "no documented cause" not in shown.out
    assert "the original cannot sync nodes" in objections(shadow)

    beside_the_original(shadow, 6)
    assert ("delete", "c-old-0") in trial(shadow, "agreed")
    assert "the original cannot sync nodes" not in objections(shadow)


@pytest.mark.parametrize("error", ["failed to sync instances", "failed to update topology"])
def test_one_failure_or_another_dutys_does_not_excuse_a_step(shadow, error):
    shadow.stray("c-old-0")
    for minute in range(6):
        shadow.minutes(1)
        if minute == 2 or "topology" in error:
            log_as_the_original(shadow, f"ERROR: {error}")
    assert trial(shadow, "only_slurmsync") == {("delete", "c-old-0"): ""}
    assert error in shadow.run("trial").out


@pytest.mark.slow
def test_the_hours_in_which_the_original_failed_are_no_part_of_the_day(shadow):
    shadow.set(pass_interval=3600)
    for _ in range(25):
        shadow.sync()
        shadow.world.advance(3600)
    assert "a day" not in objections(shadow)
    for _ in range(61):
        fail_to_sync(shadow.world, shadow.log_path)
        shadow.world.clock.sleep(120)
    assert "the original failed for 2h" in objections(shadow)


def test_the_shadows_own_errors_are_not_taken_for_the_originals(shadow):
    shadow.minutes(1)
    shadow.commands.is_up = False
    shadow.minutes(2)
    assert " ERROR: " in shadow.log_path.read_text()
    assert shadow.run("trial", "--json").json["errors_of_the_original"] == []


@pytest.mark.parametrize(
    ("message", "deed"),
    [
        ("1 nodes set down (c-n-0)", (Action.DOWN, ["c-n-0"])),
        ("1 nodes set down due to node status 'preempted' (c-n-0)", (Action.DOWN, ["c-n-0"])),
        ("1 nodes set down due to node status 'resume' (c-n-0)", (Action.DOWN, ["c-n-0"])),
        ("2 instances to start (c-n-[0-1])", (Action.START, ["c-n-0", "c-n-1"])),
        ("1 instances restarted (c-n-0)", (Action.START, ["c-n-0"])),
        ("Topology configuration updated. Reconfiguring Slurm.", (Action.PLACE, ["*"])),
        ("Would set c-n-0 DOWN: 1 nodes set down (c-n-0)", None),
    ],
)
def test_the_originals_log_lines(message, deed):
    assert action_in(message) == deed


def test_the_originals_reload_agrees_with_every_move_that_was_due(shadow):
    shadow.configure(login_groups={}, output_dir=str(shadow.folder))
    hosts = {f"c-n-{index}": f"/hall/rack/{index}" for index in range(3)}
    for vm in shadow.up(0, 1, 2):
        vm["resourceStatus"] = {"physicalHost": hosts[vm["name"]]}
    shadow.sync()
    log_as_the_original(shadow, "INFO: Topology configuration updated. Reconfiguring Slurm.")
    summary = shadow.folder / "cloud_topology.summary.json"
    summary.write_text(json.dumps({"physical_host": hosts}))
    shadow.minutes(2)
    assert trial(shadow, "agreed").keys() == {("place", *hosts)}
    assert (trial(shadow, "between_passes"), "3 are needed" in objections(shadow)) == ({}, True)


def test_without_a_shadow_there_is_no_evidence(site):
    site.minutes(1)
    result = site.run("trial")
    assert (result.status, "no pass in shadow mode" in result.out) == (1, True)


def test_every_difference_that_a_trial_names_is_documented():
    page = (ROOT / "docs/reference/differences.md").read_text()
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
    assert "has restored the hold on c-n-0" in site.minutes(2)[0].err
    assert (site.state("c-n-0"), site.state("c-n-1")) == ("IDLE+DRAIN", "IDLE+POWERED_DOWN")
    assert site.run("status", "--json").json["holds"][0]["why"] == "a new driver"
    site.run("release", "c-n-0")
    site.minutes(1)
    assert site.state("c-n-0") == "IDLE"
