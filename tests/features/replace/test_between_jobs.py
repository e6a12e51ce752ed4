"""Rolls on a cluster of long jobs: a job's nodes are replaced together, in the gap after it."""

import pytest

from slurmsync.host import Finished
from tests.features.replace.test_replace import fleet, kept, needs, out
from tests.support.site import cluster_config, nodeset

pytestmark = pytest.mark.slow

WEEK = 7 * 24 * 60


def names(*indexes):
    return [f"c-n-{index}" for index in indexes]


def submit(site, *indexes, minutes=WEEK):
    return site.slurm.submit(names(*indexes), options={"time": str(minutes)} if minutes else {})


def drained(site):
    return [i for i in range(len(site.old)) if "DRAIN" in site.state(f"c-n-{i}")]


def until(site, condition, minutes=40):
    for _ in range(minutes):
        assert (result := site.minutes(1)[0]).status == 0, result.err
        if condition():
            return
    raise AssertionError({name: site.state(name) for name in site.slurm.nodes})


def until_it_starts(site, job, minutes=40):
    until(site, lambda: job.state != "PENDING", minutes)


def break_squeue(site):
    """Returns what mends it."""
    run = site.commands.run
    failure = Finished(1, b"", b"slurm_load_jobs error: Socket timed out")
    site.commands.run = lambda argv: failure if argv[0].endswith("squeue") else run(argv)
    return lambda: setattr(site.commands, "run", run)


@pytest.fixture
def site(make_site):
    return fleet(make_site, 4)


@pytest.fixture
def waiting(site):
    """The next job of four nodes, just as the one before it has ended in a roll."""
    running, waiting = submit(site, 0, 1, 2, 3), submit(site, 0, 1, 2, 3)
    site.run("replace", "n")
    site.minutes(2)
    site.slurm.end(running)
    return waiting


def until_the_first_is_back(site):
    until(site, lambda: 0 not in kept(site) and site.world.serves("c-n-0"))


def test_all_nodes_of_a_job_go_in_the_gap_and_the_next_job_starts_on_new_vms(site, waiting):
    until_the_first_is_back(site)
    assert kept(site) == [1, 2, 3]
    until_it_starts(site, waiting)
    assert (waiting.state, kept(site), needs(site)) == ("RUNNING", [], [])
    assert site.run("wait", "n", "--until", "replaced", "--timeout", "1").status == 0


@pytest.mark.parametrize("static", [4, 0])
def test_no_small_job_takes_a_new_vm_before_the_big_job_has_had_its_turn(make_site, static):
    site = fleet(make_site, static, 4 - static)
    running, big = submit(site, 0, 1, 2, 3), submit(site, 0, 1, 2, 3)
    small = [submit(site, index) for index in range(4)]
    site.run("replace", "n")
    site.minutes(2)
    site.slurm.end(running)
    until_it_starts(site, big)
    assert (kept(site), {job.state for job in small}) == ([], {"PENDING"})


def test_a_group_opens_at_once_and_not_as_each_node_answers_a_ping(site, waiting):
    until(site, lambda: kept(site) == [] and all(map(site.world.serves, names(0, 1, 2, 3))))
    site.sync()
    assert {node.state for node in site.slurm.nodes.values()} == {"IDLE"}


def test_the_first_new_vm_is_not_given_to_a_job_with_old_ones(make_site):
    site = fleet(make_site, 5)
    running, mixed = submit(site, 0, 1, 2, 3), submit(site, 0, 4)
    site.run("replace", "c-n-[0-3]")
    site.minutes(2)
    site.slurm.end(running)
    until_it_starts(site, mixed)
    assert kept(site) == [4]


@pytest.mark.parametrize("how", ["never registers", "stockout", "too small"])
def test_a_bad_first_vm_stops_the_roll_and_the_old_vms_serve_again(site, waiting, how):
    if how == "stockout":
        site.compute.start_errors["c-n-0"] = "ZONE_RESOURCE_POOL_EXHAUSTED"
    elif how == "too small":
        site.world.flaws["c-n-0"] = "Low RealMemory"
    else:
        site.world.never_registers.add("c-n-0")
    until(site, lambda: not {1, 2, 3} & set(drained(site)), 16)
    assert (kept(site), ("roll", "c-n-0") in needs(site)) == ([1, 2, 3], True)
    assert ("RESOURCE_POOL" in site.run("status").out) == (how == "stockout")


def test_one_group_at_a_time_exceeds_the_budget_and_idle_nodes_go_on_beside_it(make_site):
    site = fleet(make_site, 8)
    submit(site, 0, 1, 2, minutes=None)
    sooner = submit(site, 3, 4, 5)
    site.run("replace", "n")
    site.minutes(1)
    assert drained(site) == [3, 4, 5, 6]
    site.minutes(15)
    assert (drained(site), kept(site)) == ([3, 4, 5], [0, 1, 2, 3, 4, 5])
    site.slurm.end(sooner)
    until(site, lambda: drained(site) == [0, 1, 2])
    assert (kept(site), needs(site)) == ([0, 1, 2], [])


def test_groups_that_fit_share_the_budget(make_site):
    site = fleet(make_site, 6)
    site.set(replace_at_once=5)
    for first in (0, 2, 4):
        submit(site, first, first + 1)
    site.run("replace", "n")
    site.minutes(3)
    assert drained(site) == [0, 1, 2, 3]


def test_no_group_is_drained_while_other_nodes_use_up_the_budget(site):
    submit(site, 0, 1, 2)
    site.slurm.update("c-n-3", "drain", "mine")
    site.run("replace", "c-n-[0-2]")
    site.minutes(17)
    assert (drained(site), ("roll",) in needs(site)) == ([3], True)


def test_a_job_that_slips_in_before_the_drain_makes_a_group(site):
    site.run("replace", "n")
    site.before_command("update", lambda: submit(site, 0, 1, 2, 3) and None)
    site.minutes(2)
    assert drained(site) == [0, 1, 2, 3]


def test_a_job_that_spans_nodesets_is_one_group_with_a_first_node_in_each(make_site):
    sets = {key: nodeset(2, instance_template="t") for key in "nm"}
    site = make_site(cluster_config(nodeset=sets))
    site.cloud.catalog.templates["t"] = {}
    nodes = list(site.slurm.nodes)
    old = {site.world.bring_up(name)["id"] for name in nodes}

    def on_old_vms():
        return [name for name in nodes if (site.vm(name) or {}).get("id") in old]

    running, waiting = site.slurm.submit(nodes), site.slurm.submit(nodes)
    small = site.slurm.submit(["c-m-0"])
    site.run("replace", "n", "m")
    site.minutes(2)
    site.slurm.end(running)
    site.minutes(3)
    assert on_old_vms() == ["c-n-1", "c-m-1"]
    until_it_starts(site, waiting)
    assert (on_old_vms(), small.state) == ([], "PENDING")


def test_only_the_outdated_nodes_of_a_job_are_drained(site):
    site.set(replace_outdated=True)
    site.cloud.catalog.created["t"] = site.world.clock.now() - 60
    site.compute.remove(site.vm("c-n-3"))
    site.up(3, age=30)
    running, waiting = submit(site, 0, 1, 2, 3), submit(site, 0, 1, 2, 3)
    site.minutes(1)
    assert drained(site) == [0, 1, 2]
    site.slurm.end(running)
    until_it_starts(site, waiting)
    assert kept(site) == []


def share(site, *indexes, minutes):
    """A job on nodes that may have others, which the model's scheduler would not start."""
    job = submit(site, *indexes, minutes=minutes)
    job.state, job.started = "RUNNING", site.world.clock.now()
    for name in job.nodes:
        site.slurm.nodes[name].base = "ALLOCATED"
    return job


def test_jobs_that_share_nodes_do_not_chain_into_one_group(make_site):
    site = fleet(make_site, 8)
    for first in range(7):
        share(site, first, first + 1, minutes=WEEK - first)
    site.run("replace", "n")
    site.minutes(5)
    assert len(drained(site)) <= 3  # A group of two, beside the budget's one.


def test_a_group_does_not_wait_for_a_node_that_another_job_keeps(site):
    big = submit(site, 0, 1, 2, 3)
    share(site, 3, minutes=WEEK - 1)
    site.run("replace", "n")
    site.minutes(2)
    site.slurm.end(big)
    site.slurm.nodes["c-n-3"].base = "ALLOCATED"
    until(site, lambda: kept(site) == [3] and out(site) == ["c-n-3"])


def test_a_group_does_not_wait_for_ever_for_a_hung_epilog(site, waiting):
    site.slurm.nodes["c-n-3"].flags.add("COMPLETING")
    until(site, lambda: kept(site) == [3] and out(site) == ["c-n-3"])
    site.minutes(3)
    assert "stuck in COMPLETING" in site.run("status").out


@pytest.mark.parametrize("release", ["automatic", "manual"])
def test_a_group_above_the_brakes_limit_goes_at_its_pace_and_opens_together(make_site, release):
    site = fleet(make_site, 7)
    site.set(brake_minimum=2, brake_release=release)
    running, big, small = submit(site, *range(7)), submit(site, *range(7)), submit(site, 0)
    site.run("replace", "n")
    site.minutes(2)
    site.slurm.end(running)
    until_it_starts(site, big, 70)
    assert (kept(site), small.state, needs(site)) == ([], "PENDING", [])


def test_a_new_vm_that_has_passed_its_checks_is_never_open_before_the_others(site, waiting):
    site.set(checks=["/bin/true"])
    small = submit(site, 0)
    passed = []

    def has_started():
        for job in site.slurm.jobs.values():
            if job.command and job.state == "RUNNING":
                site.slurm.end(job)
                passed.append(job.nodes[0])
        return waiting.state != "PENDING"

    until(site, has_started)
    assert (kept(site), small.state, sorted(passed)) == ([], "PENDING", names(0, 1, 2, 3))


def test_a_hold_and_a_persons_drain_take_their_nodes_out_of_the_group(site, waiting):
    site.run("hold", "c-n-2")
    site.slurm.update("c-n-3", "drain", "mine")
    until(site, lambda: kept(site) == [2, 3] and out(site) == names(2, 3))
    assert site.slurm.nodes["c-n-3"].reason == "mine"


def test_the_others_serve_again_if_the_first_is_held_on_its_way(site, waiting):
    site.minutes(2)
    site.run("hold", "c-n-0")
    site.minutes(3)
    assert (out(site), kept(site)) == (["c-n-0"], [1, 2, 3])


def test_a_node_that_is_named_while_it_is_out_does_not_wait_for_the_first(site, waiting):
    site.minutes(1)
    site.slurm.update("c-n-3", "drain", "bad GPU")
    site.run("replace", "c-n-3")
    site.minutes(2)
    assert kept(site) == [1, 2]


def test_a_pause_keeps_the_gap_open(site, waiting):
    site.run("pause")
    site.minutes(40)
    assert (drained(site), len(kept(site))) == ([0, 1, 2, 3], 4)
    site.run("unpause")
    until_it_starts(site, waiting)
    assert kept(site) == []


@pytest.mark.parametrize("minutes", [0, 3, 8, 11])
@pytest.mark.parametrize("how", ["cancel", "lost state"])
def test_no_drain_outlasts_the_roll(site, waiting, how, minutes):
    site.minutes(minutes)
    if how == "cancel":
        site.run("replace", "--cancel")
    else:
        (site.state_dir / "state.json").unlink()
    until(site, lambda: waiting.state == "RUNNING", 8)
    assert drained(site) == []


def test_a_long_suspend_timeout_does_not_stop_the_roll(site, waiting):
    site.slurm.suspend_timeout = 3600
    until(site, lambda: site.run("status", "--json").json["replacing"]["n"]["done"], 25)
    assert needs(site) == []


def test_no_busy_node_is_drained_while_the_jobs_cannot_be_read(site):
    submit(site, 0, 1, 2, 3)
    site.run("replace", "n")
    mend = break_squeue(site)
    assert ({result.status for result in site.minutes(2)}, drained(site)) == ({1}, [])
    assert site.run("status", "--json").json["replacing"]["n"]["jobs"] is None
    assert "no node is marked for replacement: cannot read the jobs" in site.run("replace", "n").err
    mend()
    site.minutes(1)
    assert drained(site) == [0, 1, 2, 3]


def test_a_group_stays_closed_while_the_jobs_cannot_be_read(site, waiting):
    site.minutes(2)
    mend = break_squeue(site)
    site.minutes(30)
    assert (drained(site), kept(site)) == ([0, 1, 2, 3], [1, 2, 3])
    mend()
    until_it_starts(site, waiting)
    assert kept(site) == []


def test_a_suspended_job_keeps_its_group_and_has_no_known_end(site):
    job = submit(site, 0, 1, 2, 3)
    site.slurm.end(job, "SUSPENDED")
    site.run("replace", "n")
    site.minutes(20)
    assert (drained(site), kept(site)) == ([0, 1, 2, 3], [0, 1, 2, 3])
    assert site.run("status", "--json").json["replacing"]["n"]["jobs"][0]["ends"] is None


def test_status_names_the_jobs_and_when_they_end_at_the_latest(site):
    job, endless = submit(site, 0, 1, 2), submit(site, 3, minutes=None)
    assert "c-n-[0-3]" in site.run("replace", "n").out
    site.minutes(60)
    shown = " ".join(site.run("status").out.split())
    assert f"{job.id} user c-n-[0-2] yes in 6d23h" in shown
    assert f"{endless.id} user c-n-3 yes no fixed time" in shown
    first = site.run("status", "--json").json["replacing"]["n"]["jobs"][0]
    assert (first["names"], first["ends"]) == (names(0, 1, 2), int(job.started) + WEEK * 60)
    assert f"job {job.id}" in site.run("explain", "c-n-1").out
    assert f"job {job.id}" in site.run("wait", "n", "--until", "replaced", "--timeout", "1").out


def test_a_pass_with_nothing_to_replace_reads_no_jobs_for_a_roll(site):
    site.set(replace_outdated=True)
    site.cloud.catalog.created["t"] = 1
    submit(site, 0, 1, 2, 3)
    site.minutes(2)
    queries = {argv[-1] for argv in site.commands.history if argv[0].endswith("squeue")}
    assert queries == {"%T|%A|%S|%u|%N|%B|%v|%r"}  # That of every pass, for interrupted jobs.
