"""Rolls and drain rules, when something else happens in the middle of them."""

import pytest

from tests.features.replace.test_replace import RULES, fleet, kept, needs, out
from tests.support.site import nodeset

pytestmark = pytest.mark.slow


@pytest.fixture
def site(make_site):
    site = fleet(make_site)
    site.set(replace_at_once=5, rest_after=0)
    return site


def until(site, condition):
    assert any(site.minutes(1) and condition() for _ in range(30))


def while_the_first_boots(site):
    site.world.boot_seconds = 200
    site.run("replace", "n")
    until(site, lambda: site.vm("c-n-0") and 0 not in kept(site))
    site.minutes(1)


def change_template(site):
    site.cloud.catalog.templates["new"] = {}
    site.cloud.catalog.created["new"] = site.world.clock.now()
    site.configure(nodeset={"n": nodeset(10, 0, instance_template="new")})


def stop_the_roll(site):
    site.world.never_registers.add("c-n-0")
    until(site, lambda: ("roll", "c-n-0") in needs(site))


def test_a_new_vm_that_is_drained_soon_after_it_has_joined_stops_the_roll(site):
    site.set(replace_at_once=2)
    site.run("replace", "n")
    until(site, lambda: site.run("status", "--json").json["replacing"]["n"]["done"])
    site.minutes(2)
    site.slurm.update("c-n-0", "drain", "NHC: no GPU")
    site.minutes(25)
    assert (len(kept(site)), ("roll", "c-n-0") in needs(site)) == (7, True)
    site.run("retry", "n")
    site.minutes(10)
    assert len(kept(site)) < 7


def test_a_vm_of_the_old_template_says_nothing_of_the_new(site):
    while_the_first_boots(site)
    change_template(site)
    site.world.never_registers |= {f"c-n-{index}" for index in range(1, 10)}
    site.minutes(30)
    assert len(kept(site)) == 8


def test_a_node_that_is_marked_again_on_its_way_back_is_replaced_again(site):
    while_the_first_boots(site)
    change_template(site)
    site.run("replace", "--outdated")
    site.minutes(45)
    assert site.run("status", "--json").json["replacing"]["n"]["outdated"] == 0


@pytest.mark.parametrize("reason", ["[leak]1", "XID 79"])
def test_a_mark_outlasts_what_a_rule_does_first(site, reason):
    site.set(drain_rules=RULES)
    site.run("replace", "c-n-0")
    site.slurm.update("c-n-0", "drain", reason)
    site.minutes(35)
    assert (0 in kept(site), out(site)) == (False, [])


def test_the_first_gives_way_to_a_node_whose_job_ends_sooner(site):
    first, *others = [site.slurm.submit([f"c-n-{index}"]) for index in range(10)]
    site.run("replace", "n")
    site.minutes(2)
    site.slurm.end(others[3])
    site.minutes(1)
    assert out(site) == ["c-n-4"]
    site.minutes(10)
    assert (4 in kept(site), first.state) == (False, "RUNNING")


@pytest.mark.parametrize("passes", [40, 0])
def test_time_in_which_passes_see_nothing_is_not_held_against_a_node(site, passes):
    site.run("replace", "n")
    until(site, lambda: "POWERING_DOWN" in site.state("c-n-0"))
    site.sync()
    site.cloud.refuse("compute.*", 403, "forbidden")
    site.minutes(passes)
    site.world.advance(60 * (40 - passes))
    site.cloud.traps.clear()
    site.minutes(25)
    assert kept(site) == []


def test_a_step_that_slurm_never_takes_stops_the_roll(site):
    site.commands.config["SuspendExcStates"] = "DRAIN"
    site.slurm.update("c-n-0", "drain", "NHC: x")
    site.run("replace", "c-n-0")
    site.minutes(18)
    assert ("roll", "c-n-0") in needs(site)


def test_a_node_that_waits_for_its_rule_is_reported_with_the_reason(site):
    site.set(drain_rules=RULES, replace_at_once=1, stuck_after="10m")
    site.slurm.update("c-n-0", "drain", "XID 79")
    site.slurm.update("c-n-1", "drain", "NHC: x")
    site.minutes(30)
    assert (needs(site), out(site)) == ([], [])
    site.world.never_registers.add("c-n-2")
    site.slurm.resume_timeout = 3600
    site.run("replace", "c-n-2")
    site.minutes(1)
    site.slurm.update("c-n-3", "drain", "NHC: x")
    site.minutes(12)
    needed = site.run("status", "--json").json["needs_person"]
    (finding,) = (each for each in needed if each["names"] == ["c-n-3"])
    assert "wait, because as many nodes are being replaced as `replace_at_once`" in finding["text"]


def test_a_node_without_a_vm_waits_for_no_reboot(make_site):
    site = fleet(make_site, 0, 2)
    site.set(drain_rules=RULES)
    site.slurm.update("c-n-0", "power_down")
    site.world.advance(400)
    site.slurm.update("c-n-0", "drain", "[leak]1")
    assert site.run("status", "--json").json["replacing"]["n"]["waiting"] == 0


class TestAStoppedRoll:
    def test_a_cancel_does_not_set_it_going_where_passes_mark_again(self, site):
        site.set(replace_outdated=True)
        site.cloud.catalog.created["t"] = site.world.clock.now() - 5
        stop_the_roll(site)
        for _ in range(2):  # Before a pass has noted the stop, and after.
            site.run("replace", "--cancel")
            site.minutes(8)
        assert len(kept(site)) == 9

    def test_it_ends_with_its_last_mark_and_until_then_a_new_mark_says_so(self, site):
        site.run("replace", "c-n-[0-2]")
        stop_the_roll(site)
        site.sync()
        site.run("retry", "c-n-7")
        site.run("replace", "--cancel", "c-n-1")
        assert "has stopped" in site.run("replace", "c-n-1").out
        site.run("replace", "--cancel", "c-n-[1-2]")
        assert ("roll", "c-n-0") not in needs(site)


def test_neither_a_second_retry_nor_a_cancel_undoes_a_retry(site):
    site.set(drain_rules=RULES)
    for index in range(3):
        site.slurm.update(f"c-n-{index}", "drain", "NHC: x")
    site.minutes(3)
    site.run("retry", "n")
    site.run("retry", "n")
    site.minutes(1)
    assert "Cancelled the replacement of 0 nodes" in site.run("replace", "--cancel").out
    site.minutes(25)
    assert out(site) == []


def test_a_drain_does_not_wait_unreported_behind_a_node_that_is_held_on_its_way_back(site):
    site.set(drain_rules=RULES, stuck_after=300, replace_at_once=1)
    site.world.never_registers.add("c-n-0")
    site.slurm.update("c-n-0", "drain", "NHC: y")
    site.minutes(2)
    site.run("hold", "c-n-0", "--for", "9d")
    site.slurm.update("c-n-3", "drain", "NHC: x")
    site.minutes(20)
    assert ("out", "c-n-3") in needs(site)
