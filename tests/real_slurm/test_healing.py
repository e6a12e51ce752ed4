"""Nodes heal by themselves on the real controller, with no settings."""

import pytest

from slurmsync.clock import Clock
from slurmsync.emulator.protocol import stamp
from tests.real_slurm.test_maintenance import reservations, script
from tests.support.healing import columns, findings, outages, steps_of
from tests.support.isolation import wait_for
from tests.support.site import cluster_config

pytestmark = [pytest.mark.in_process, pytest.mark.on_slurm("forky")]


@pytest.fixture
def start(slurm, make_real_site):
    """Static nodes in service, with a clock that slurmsync and Google share and tests can wind."""

    def start(size, **changes):
        site = make_real_site(cluster_config(0, size))
        clock = site.host.clock = site.cloud.clock
        site.ahead = 0
        clock.now = lambda: Clock.now(clock) + site.ahead
        slurm.start(f"c-n-[0-{size - 1}]", **{"RebootProgram": None} | changes)
        slurm.boot(f"c-n-[0-{size - 1}]")
        for index in range(size):
            site.add_vm(f"c-n-{index}", age=60)
        return site

    return start


def minutes(site, number):
    results = []
    for _ in range(number):
        results.append(site.sync())
        site.ahead += 60
    return steps_of(results)


def until(site, step):
    """Passes with no time between them. Returns their steps."""
    steps = []
    wait_for(lambda: steps.extend(steps_of([site.sync()])) or step in steps, step)
    return steps


def restarts(slurm, name):
    slurm.tell_boots_apart()
    slurm.start_slurmd(name)


def test_a_slurmd_that_is_killed_under_a_job_is_back_after_one_reset(slurm, start):
    site = start(1, SlurmdTimeout=6, AuthInfo="cred_expire=5")
    vm, job = site.vm("c-n-0"), slurm.submit("c-n-0")
    slurm.kill_slurmd("c-n-0")
    slurm.wait_until("c-n-0", "DOWN")
    assert (minutes(site, 5), columns(site)) == ([], {"recovering": 1})
    assert minutes(site, 2) == ["reset c-n-0"]
    slurm.start_slurmd("c-n-0")
    slurm.wait_for_job(job, "RUNNING")
    assert (minutes(site, 2), site.vm("c-n-0"), findings(site)) == ([], vm, [])
    assert outages(site) == [("dead", ["reset worked"])]


def test_of_five_that_hang_one_is_reset_and_then_replaced_within_the_hour(slurm, start):
    site = start(6, SlurmdTimeout=6)
    slurm.update("c-n-0", "drain", "mine")
    slurm.kill_slurmd("c-n-[0-4]")
    slurm.wait_until("c-n-[1-4]", "DOWN")
    assert minutes(site, 20) == ["reset c-n-1"]
    assert minutes(site, 1) == ["power_down c-n-1", "reserve c-n-1"]
    wait_for(lambda: "POWERING_DOWN" in slurm.states()["c-n-1"], "the power-down")
    site.compute.remove(site.vm("c-n-1"))
    assert until(site, "power_up c-n-1") == ["resume c-n-1", "power_up c-n-1"]
    wait_for(lambda: "POWERING_UP" in slurm.states()["c-n-1"], "the power-up")
    site.add_vm("c-n-1", age=site.ahead + 5)
    restarts(slurm, "c-n-1")
    assert until(site, "reset c-n-[2-4]") == ["submit c-n-1", "unreserve c-n-1", "reset c-n-[2-4]"]
    assert outages(site, "c-n-1") == [("dead", ["reset failed", "replace worked"])]
    assert (site.ahead < 3600, slurm.reason("c-n-0")) == (True, "mine : Not responding")


def test_a_reboot_that_times_out_is_a_hung_node(slurm, start):
    site = start(1, RebootProgram="/bin/true", ResumeTimeout=8)
    site.set(clean_up=True)
    slurm.kill_slurmd("c-n-0")
    slurm.run("scontrol", "reboot", "c-n-0")
    wait_for(lambda: "timed out" in slurm.reason("c-n-0"), "the timeout")
    assert minutes(site, 7) == ["reset c-n-0"]
    slurm.start_slurmd("c-n-0")
    wait_for(lambda: site.sync() and slurm.states()["c-n-0"] == {"IDLE"}, "its return")


@pytest.mark.parametrize(
    ("program", "remedy", "is_mended"), [(None, "reset", True), ("/bin/true", "reboot", False)]
)
def test_after_an_epilog_error_an_empty_job_goes_before_the_users(
    slurm, start, program, remedy, is_mended
):
    broken = slurm.folder / "broken"
    script(epilog := slurm.folder / "epilog", f"[ ! -e {broken} ]")
    site = start(1, RebootProgram=program, Epilog=epilog)
    broken.touch()
    slurm.submit("c-n-0", command="true", wait=False)
    slurm.wait_until("c-n-0", "IDLE", "DRAIN")
    waiting = slurm.submit("c-n-0", wait=False)
    assert set(until(site, f"{remedy} c-n-0")) == {f"{remedy} c-n-0", "reserve c-n-0"}
    if is_mended:
        broken.unlink()
    slurm.kill_slurmd("c-n-0")
    restarts(slurm, "c-n-0")
    last = "unreserve c-n-0" if is_mended else "power_down c-n-0"
    steps = until(site, last)
    assert [step for step in steps if "reserve" not in step][:2] == ["resume c-n-0", "submit c-n-0"]
    if is_mended:
        slurm.wait_for_job(waiting, "RUNNING")
        assert (reservations(slurm), outages(site)) == ({}, [("fault", ["reset worked"])])
    else:
        assert slurm.jobs()[waiting] == "PENDING"
        assert outages(site) == [("fault", ["reboot failed", "replace under_way"])]


def test_replace_takes_a_drained_node_and_waits_for_somebodys_reservation(slurm, start):
    site = start(2)
    slurm.update("c-n-0", "drain", "XID 79")
    works = ["reservationname=works", "nodes=c-n-1", "users=root", "flags=maint"]
    slurm.run("scontrol", "create", "reservation", *works, "starttime=now", "duration=infinite")
    assert (
        "Not c-n-1: somebody has it in an active maintenance"
        in site.run("replace", "c-n-[0-1]").out
    )
    assert site.sync().steps() == {"power_down c-n-0"}
    slurm.wait_until("c-n-0", "IDLE", "POWERING_DOWN")
    assert not any("c-n-1" in step for step in minutes(site, 3))


@pytest.mark.parametrize("by", ["reservation", "partition"])
def test_nodes_that_are_barred_while_a_job_waits(slurm, start, by):
    site = start(1)
    slurm.update("c-n-0", "drain", "until the job is in")
    job = slurm.submit("c-n-0", wait=False)
    if by == "partition":
        slurm.run("scontrol", "update", "partitionname=p", "state=inactive")
    else:
        works = ["reservationname=works", "nodes=c-n-0", "users=root", "flags=maint"]
        slurm.run("scontrol", "create", "reservation", *works, "starttime=now", "duration=infinite")
        wait_for(lambda: "MAINTENANCE" in slurm.states()["c-n-0"], "Slurm to mark the node")
    slurm.update("c-n-0", "undrain")
    wait_for(lambda: "NOT_RESP" not in slurm.run("scontrol", "show", "nodes"), "a ping")
    minutes(site, 17)
    (finding,) = findings(site)
    assert (columns(site), finding["kind"]) == ({"out": 1}, "barred")
    assert f"Pending job {job} waits" in finding["text"]


def test_a_reboot_between_two_passes_is_an_outage(slurm, start):
    site = start(1)
    assert (minutes(site, 1), outages(site)) == ([], [])
    site.vm("c-n-0")["creationTimestamp"] = stamp(site.cloud.clock.now() - 7200)
    slurm.kill_slurmd("c-n-0")
    restarts(slurm, "c-n-0")
    slurm.tell_boots_apart()
    assert (minutes(site, 2), slurm.states()["c-n-0"], outages(site)) == (
        [],
        {"IDLE"},
        [("rebooted", [])],
    )
