"""An interrupted job runs again first. The settings are the defaults unless a test sets one."""

import pytest

from slurmsync.host import Finished
from tests.support.healing import reserve, static_site, steps_of
from tests.support.site import cluster_config, nodeset

POOL = ["c-n-0", "c-n-1", "c-n-2"]


@pytest.fixture
def site(make_site):
    """A job of two nodes, one spare, and an older rival that waits for two."""
    site = static_site(make_site, 3)
    site.rival = site.slurm.submit(POOL[:2], pool=POOL, not_before=site.world.clock.now() + 1)
    site.job = site.slurm.submit(POOL[:2], pool=POOL)
    site.minutes(2)
    return site


def preempt(site, name="c-n-0"):
    site.compute.halt(site.vm(name))


def kept(site):
    return {key: each.nodes for key, each in site.slurm.reservations.items()}


def test_it_runs_again_within_seconds_and_before_the_rival(site):
    preempt(site)
    assert site.sync().steps() == {
        "claim 2",
        "down c-n-0",
        "start c-n-0",
        "expedite 2",
        "comment 2",
    }
    site.world.advance(10)
    assert (site.job.state, site.job.nodes, site.rival.state) == ("RUNNING", POOL[1:], "PENDING")
    assert "unclaim 2" in site.sync().steps()
    assert (kept(site), site.job.options, site.job.state) == ({}, {}, "RUNNING")
    (loss,) = site.run("jobs", "--json").json["jobs"][0]["losses"]
    assert (loss["kept"], loss["kept_until"] - loss["at"]) == ("c-n-[1-2]", pytest.approx(10))


def test_with_keep_nodes_for_0_the_rival_takes_them(site):
    site.set(keep_nodes_for=0)
    preempt(site)
    site.minutes(1)
    assert (site.job.state, site.rival.state) == ("PENDING", "RUNNING")


def test_with_no_spare_it_gets_the_lost_node_once_that_is_back(site):
    site.slurm.submit(["c-n-2"])
    small = site.slurm.submit(["c-n-1"], pool=POOL)
    preempt(site)
    site.minutes(2)
    assert (site.job.state, site.job.nodes, small.state) == ("RUNNING", POOL[:2], "PENDING")


def test_it_is_not_sent_back_to_a_vm_that_is_still_stopping(site):
    site.slurm.submit(["c-n-2"])
    site.compute.halt(site.vm("c-n-0"), status="STOPPING")
    assert site.sync().steps("waiting") == {"expedite 2"}
    site.compute.set_status(site.vm("c-n-0"), "TERMINATED")
    assert "expedite 2" in site.sync().steps()


def test_a_spare_that_becomes_free_later_is_added(site):
    other = site.slurm.submit(["c-n-2"])
    site.compute.start_errors["c-n-0"] = "QUOTA_EXCEEDED"
    preempt(site)
    site.minutes(2)
    site.slurm.end(other)
    site.sync()
    assert kept(site) == {"slurmsync_job_2": POOL}


@pytest.mark.slow
@pytest.mark.parametrize("then", ["nothing", "pause", "lost state", "no more passes", "hand-back"])
def test_the_nodes_are_free_after_ten_minutes_and_the_job_is_not_held(site, then):
    site.slurm.submit(["c-n-2"])
    small = site.slurm.submit(["c-n-1"])
    site.compute.start_errors["c-n-0"] = "QUOTA_EXCEEDED"
    preempt(site)
    site.minutes(3)
    assert (small.state, site.job.options) == ("PENDING", {"reservation": "slurmsync_job_2"})
    if then == "lost state":
        (site.state_dir / "state.json").unlink()
    elif then in ("pause", "hand-back"):
        site.run(then)
    assert (kept(site) == {}) == (then == "hand-back")
    site.world.advance(430) if then in ("no more passes", "hand-back") else site.minutes(8)
    assert (kept(site), site.job.hold, site.job.state, small.state) == (
        {},
        "",
        "PENDING",
        "RUNNING",
    )


def test_where_slurm_requeued_it_what_is_still_free_is_claimed(site):
    site.slurm.end(site.rival, "CANCELLED")
    site.slurm.update("c-n-0", "down", "mine")
    taker = site.slurm.submit(["c-n-1"])
    assert site.sync().steps() == {"claim 2", "expedite 2", "comment 2"}
    assert (kept(site), taker.state) == ({"slurmsync_job_2": ["c-n-2"]}, "RUNNING")


@pytest.mark.parametrize("why", ["exclusive", "its own reservation", "no requeue"])
def test_nothing_is_kept_where_it_cannot_help(make_site, why):
    partition = {"partition_nodeset": ["n"], "enable_job_exclusive": why == "exclusive"}
    site = make_site(cluster_config(3, partitions={"p": partition}))
    site.up(0, 1, 2)
    job = site.slurm.submit(POOL[:2], requeue=why != "no requeue", pool=POOL)
    job.options = {"reservation": "theirs"} if why == "its own reservation" else {}
    preempt(site)
    steps = steps_of(site.minutes(1))
    assert ("down c-n-0" in steps, [s for s in steps if s.startswith(("claim", "exp"))]) == (
        True,
        [],
    )


@pytest.mark.parametrize("unfit", ["drained", "held", "reserved", "busy", "another nodeset"])
def test_a_spare_must_fit_and_be_free(make_site, unfit):
    site = make_site(cluster_config(nodeset={"n": nodeset(0, 3), "o": nodeset(0, 1)}))
    site.up(0, 1)
    site.world.bring_up("c-o-0" if unfit == "another nodeset" else "c-n-2")
    site.slurm.submit(POOL[:2], pool=POOL)
    {
        "drained": lambda: site.slurm.update("c-n-2", "drain", "mine"),
        "held": lambda: site.run("hold", "c-n-2"),
        "reserved": lambda: reserve(site, "c-n-2"),
        "busy": lambda: site.slurm.submit(["c-n-2"]),
    }.get(unfit, list)()
    preempt(site)
    site.sync()
    assert kept(site)["slurmsync_job_1"] == POOL[:2]


@pytest.mark.slow
def test_a_job_that_keeps_failing_gets_no_fourth_claim(site):
    site.slurm.end(site.rival, "CANCELLED")
    claims = []
    for _ in range(4):
        preempt(site, site.job.nodes[0])
        claims.append("claim 2" in steps_of(site.minutes(6)))
    assert claims == [True, True, True, False]


@pytest.mark.parametrize("how", ["refused", "hangs"])
def test_a_claim_that_fails_does_not_hold_up_the_down(site, how):
    run, clock, times = site.host.run, site.world.clock, {}

    def slow(argv, env, timeout):
        times.setdefault("create" if "create" in argv else argv[-2], clock.now())
        if "create" in argv and how == "hangs":
            clock.sleep(timeout)
            raise TimeoutError("no answer")
        return Finished(1, b"", b"Access denied") if "create" in argv else run(argv, env, timeout)

    site.host.run = slow
    preempt(site)
    assert "down c-n-0" in site.sync().steps()
    assert times["state=down"] - times["create"] <= 1.001


def test_in_a_wave_the_largest_jobs_go_first(make_site):
    site = make_site(cluster_config(150))
    site.up(*range(150), spot=True)
    names = list(site.slurm.nodes)
    small = [site.slurm.submit(names[i : i + 2]) for i in range(0, 100, 2)]
    large = [site.slurm.submit(names[i : i + 5]) for i in range(100, 150, 5)]
    for job in (*small, *large):
        preempt(site, job.nodes[0])
    site.sync()
    commands = [argv for argv in site.commands.history if "create" in argv or "state=down" in argv]
    before = [
        argv[3] for argv in commands[: ["state=down" in argv for argv in commands].index(True)]
    ]
    assert (len(before), before[:10]) == (
        20,
        [f"reservationname=slurmsync_job_{j.id}" for j in large],
    )
    assert len(kept(site)) == 40


@pytest.mark.slow
@pytest.mark.parametrize("goes_on", [True, False])
@pytest.mark.parametrize(
    "after", ["create", "state=down", "starttime=now", "reservation=", "delete"]
)
def test_a_kill_after_any_step_of_a_claim_harms_no_job(site, after, goes_on):
    run, killed = site.commands.run, []

    def dies(argv):
        done = run(argv)
        if after in argv and not killed and (after == "create") == ("create" in argv):
            killed.append(argv)
            raise KeyboardInterrupt
        return done

    site.commands.run = dies
    preempt(site)
    while not killed:
        site.run()
        site.world.advance(10)
    site.minutes(12) if goes_on else site.world.advance(720)
    assert (kept(site), site.job.hold, site.job.state in ("PENDING", "RUNNING")) == ({}, "", True)
    if goes_on:
        assert (site.job.state, site.job.restarts, site.rival.state) == ("RUNNING", 1, "PENDING")


@pytest.mark.parametrize("reason", ["Dependency", "JobArrayTaskLimit", "QOSGrpGRES", "Licenses"])
def test_no_node_is_kept_for_a_job_that_waits_for_something_else(site, reason):
    site.slurm.update("c-n-2", "drain", "mine")
    preempt(site)
    site.sync()
    site.job.hold = reason
    assert "unclaim 2" in site.sync().steps()
    assert (steps_of([site.sync()]), kept(site)) == ([], {})


def test_no_node_is_kept_for_a_job_that_its_owner_has_put_off(site):
    site.slurm.update("c-n-2", "drain", "mine")
    preempt(site)
    site.sync()
    site.job.not_before = put_off = site.world.clock.now() + 7200
    assert "unclaim 2" in site.sync().steps()
    assert site.job.not_before == put_off
