"""slurmsync as the user slurm, on a controller with slurmdbd, MariaDB and munge."""

import re
import tempfile
import time
from pathlib import Path

import pytest

from slurmsync.features.reconfigure.state import Leaving
from tests.real_slurm import cures
from tests.real_slurm.test_maintenance import reservations, script
from tests.support import isolation, real_slurm, rendered
from tests.support.accounting import with_sacct
from tests.support.healing import findings, outages, steps_of
from tests.support.isolation import wait_for
from tests.support.printed_commands import slurm_commands
from tests.support.production import CURE, MUNGED, USER, Services, as_user, hand_to_slurm
from tests.support.site import cluster_config, nodeset

pytestmark = pytest.mark.xdist_group("production")  # They share one database.
with_and_without = pytest.mark.parametrize("enforce", [None, "associations"])


@pytest.fixture(scope="module")
def services():
    prefix = real_slurm.PREFIXES["forky"]
    if not (real_slurm.is_installed(prefix) and MUNGED.exists() and isolation.has_own_run()):
        pytest.skip(f"needs the Slurm in {prefix}, munge and root: run `sudo scripts/test`")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        owner = real_slurm.RealSlurm(Path(folder, "services"), prefix)
        try:
            yield Services(owner)
        finally:
            owner.close()


@pytest.fixture
def prefix():
    return real_slurm.PREFIXES["forky"]


@pytest.fixture
def enforce():
    return "associations"


@pytest.fixture
def slurm(services, slurm, enforce):
    slurm.usual = services.for_a_new_cluster() | {"AccountingStorageEnforce": enforce}
    return slurm


@pytest.fixture
def start(slurm, make_real_site):
    """Static Spot nodes in service. Only root and one user have an association."""

    def start(size, keys=(), **changes):
        site = make_real_site(cluster_config(nodeset={"n": nodeset(size, **dict(keys))}))
        hand_to_slurm(site)
        slurm.start(f"c-n-[0-{size - 1}]", **changes)
        slurm.run("sacctmgr", "-i", "add", "user", USER, "account=root")
        slurm.boot(f"c-n-[0-{size - 1}]")
        for index in range(size):
            site.add_vm(f"c-n-{index}", spot=True, age=60)
        return site

    return start


def submit(slurm, *options):
    """A user's job."""
    sbatch = ["sbatch", "--parsable", "-D/", "-o/dev/null", "--exclusive", "--wrap=exec sleep 600"]
    return slurm.run(*as_user(USER), *sbatch, *options).strip()


def preempt(site, name="c-n-0"):
    site.slurm.kill_slurmd(name)
    site.compute.halt(site.vm(name))


def own_jobs(slurm):
    return slurm.run("squeue", "-h", "-tall", "--user=slurm", "--sort=i", "-o%T").split()


def passes_until(site, step):
    steps = []
    wait_for(lambda: steps.extend(steps_of([site.sync()])) or step in steps, step)
    return steps


def accounting_checks(site):
    checks = site.run("doctor", "--json").json["findings"]
    return [each for each in checks if each["check"] == "accounting"]


@with_and_without
def test_a_preempted_node_with_checks_is_started_and_kept_from_users(slurm, start, enforce):
    site = start(1)
    site.set(check_log_dir=str(site.folder))
    site.set(nodesets={"n": {"checks": [script(site.folder / "probe", "id -un")]}})
    preempt(site)
    result = site.sync()
    assert (result.status, result.steps()) == (0, {"down c-n-0", "reserve c-n-0", "start c-n-0"})
    site.cloud.finish_operations()
    slurm.start_slurmd("c-n-0")
    slurm.wait_until("c-n-0", "IDLE", "MAINTENANCE", "RESERVED")
    job = submit(slurm)

    if enforce:
        for _ in range(4):  # An empty job would be given up by now.
            assert site.sync().steps("failed") == {"submit c-n-0"}
        assert [CURE in each["text"] for each in findings(site)] == [True]
        (check,) = accounting_checks(site)
        assert (check["result"], CURE in check["cure"]) == ("problem", True)
        assert (slurm.jobs(), site.vm("c-n-0")["status"]) == ({job: "PENDING"}, "RUNNING")
        slurm.run(*CURE.split())

    passes_until(site, "unreserve c-n-0")
    slurm.wait_for_job(job, "RUNNING")
    assert (site.folder / "check-c-n-0-probe.log").read_text() == "slurm\n"
    assert [each["result"] for each in accounting_checks(site)] == (["ok"] if enforce else [])
    assert (site.sync().status, findings(site)) == (0, [])


@pytest.mark.parametrize("enforce", [None])
def test_a_node_that_cannot_be_reserved_at_all_is_started_behind_a_drain(slurm, start):
    site = start(1)
    site.set(check_log_dir=str(site.folder))
    site.set(nodesets={"n": {"checks": [script(site.folder / "probe", "true")]}})
    namesake = ["reservationname=c-n-0_check", "nodes=c-n-0", "starttime=now+2days", "duration=1"]
    slurm.run("scontrol", "create", "reservation", *namesake, "users=root")
    preempt(site)
    assert site.sync().steps("failed") == {"reserve c-n-0"}
    assert site.sync().steps() == {"drain c-n-0", "start c-n-0"}
    site.cloud.finish_operations()
    job = submit(slurm, "--time=5")
    slurm.start_slurmd("c-n-0")
    slurm.wait_until("c-n-0", "IDLE", "DRAIN")
    assert site.sync().steps("failed") == {"reserve c-n-0"}
    assert slurm.reason("c-n-0").startswith("slurmsync: unchecked")
    assert slurm.jobs() == {job: "PENDING"}

    slurm.run("scontrol", "delete", "reservationname=c-n-0_check")
    steps = [step.split()[0] for step in passes_until(site, "unreserve c-n-0")]
    assert steps == ["reserve", "undrain", "submit", "cancel", "unreserve"]
    slurm.wait_for_job(job, "RUNNING")


@pytest.mark.parametrize(
    ("enforce", "program", "remedy"),
    [
        (None, None, "reset"),
        ("associations", None, "reset"),
        ("associations", "/bin/true", "reboot"),
    ],
)
def test_a_faulty_node_is_healed_and_keeps_its_vm(slurm, start, enforce, program, remedy):
    site = start(1, RebootProgram=program)
    vm = site.vm("c-n-0")
    slurm.update("c-n-0", "drain", "Epilog error")
    job = submit(slurm)
    result = site.sync()
    assert (result.status, result.steps()) == (0, {"reserve c-n-0", f"{remedy} c-n-0"})
    if program:
        wait_for(lambda: "REBOOT_ISSUED" in slurm.states()["c-n-0"], "the reboot")
    slurm.kill_slurmd("c-n-0")
    slurm.tell_boots_apart()
    slurm.start_slurmd("c-n-0")
    passes_until(site, "unreserve c-n-0")
    slurm.wait_for_job(job, "RUNNING")
    assert (site.sync().status, site.vm("c-n-0"), findings(site)) == (0, vm, [])
    assert outages(site) == [("fault", [f"{remedy} worked"])]
    assert own_jobs(slurm) == ([] if enforce else ["COMPLETED"])
    assert [each["result"] for each in accounting_checks(site)] == (["warning"] if enforce else [])


def test_a_node_that_is_replaced_comes_back_though_its_test_is_refused(slurm, start):
    site = start(1)
    site.set(drain_rules=[{"reason": "XID*", "action": "replace"}])
    slurm.update("c-n-0", "drain", "XID 79")
    result = site.sync()
    assert (result.status, result.steps()) == (0, {"reserve c-n-0", "power_down c-n-0"})
    wait_for(lambda: "POWERING_DOWN" in slurm.states()["c-n-0"], "the power-down")
    slurm.kill_slurmd("c-n-0")
    site.compute.remove(site.vm("c-n-0"))
    passes_until(site, "power_up c-n-0")
    wait_for(lambda: "POWERING_UP" in slurm.states()["c-n-0"], "the power-up")
    vm = site.add_vm("c-n-0", age=0)
    slurm.tell_boots_apart()
    slurm.start_slurmd("c-n-0")
    assert passes_until(site, "unreserve c-n-0") == ["unreserve c-n-0"]
    slurm.wait_for_job(submit(slurm), "RUNNING")
    assert (site.sync().status, site.vm("c-n-0")) == (0, vm)
    assert outages(site) == [("fault", ["replace worked"])]


@with_and_without
def test_announced_maintenance_is_reserved(slurm, start):
    site = start(1, {"enable_maintenance_reservation": True})
    site.cloud.capacity.announce(site.vm("c-n-0"), time.time() + 1200)
    assert site.sync().steps() == {"reserve c-n-0"}
    too_long, short = submit(slurm, "--time=60"), submit(slurm, "--time=5")
    slurm.wait_for_job(short, "RUNNING")
    assert (set(reservations(slurm)), slurm.jobs()[too_long]) == ({"c-n-0_maintenance"}, "PENDING")
    site.cloud.capacity.announce(site.vm("c-n-0"), None)
    assert (site.sync().steps(), reservations(slurm)) == ({"unreserve c-n-0"}, {})


@with_and_without
def test_a_job_has_the_first_claim_and_sacct_remembers_its_loss(slurm, start):
    slurm.has_vms = True
    site = start(3, MinJobAge=2, SchedulerParameters="batch_sched_delay=0,sched_interval=1")
    with_sacct(site, slurm)
    job = submit(slurm, "-N2")
    slurm.wait_for_job(job, "RUNNING")
    rival = submit(slurm, "-N2")
    time.sleep(2)  # Or Slurm takes a node's answer to the launch for a sign of life after its DOWN.
    preempt(site)
    result = site.sync()
    assert (result.status, f"claim {job}" in result.steps()) == (0, True), result
    wait_for(lambda: site.sync() and slurm.jobs()[job] == "RUNNING", "the job to run again")
    assert slurm.jobs()[rival] == "PENDING"
    wait_for(lambda: site.sync() and not reservations(slurm), "the claim to go")

    slurm.run("scancel", job, rival)
    wait_for(lambda: job not in slurm.jobs(), "slurmctld to forget the job", 90)
    (story,) = site.run("jobs", job, "--json").json["stories"]
    runs = [(run["state"], run["nodes"]) for run in story["runs"]]
    assert runs == [("NODE_FAIL", "c-n-[0-1]"), ("CANCELLED", "c-n-[1-2]")]
    assert (story["user"], "Spot VM was preempted" in story["losses"][0]) == (USER, True)


@with_and_without
def test_a_new_config_restarts_the_controller_under_a_job(rendered_site, slurm):
    site = rendered_site
    # The stand-in for systemctl needs no privilege, so this one for sudo grants none.
    script(site.programs / "sudo", 'echo "$(id -un) $*" >>"$0.log"; shift; exec "$@"')
    hand_to_slurm(site)
    assert rendered.change(site, 1).status == 0
    slurm.run("sacctmgr", "-i", "add", "user", USER, "account=root")
    rendered.boot(site, "c-n-0")
    slurm.wait_for_job(job := submit(slurm), "RUNNING")

    grown = rendered.change(site, 3)
    assert (grown.status, grown.err) == (0, "")
    assert (len(slurm.states()), slurm.jobs()[job]) == (3, "RUNNING")
    restart = "slurm -n systemctl restart slurmctld.service\n"
    assert (site.programs / "sudo.log").read_text() == restart * 2


def test_every_command_of_slurms_that_a_message_gives_works_when_pasted(slurm, start):
    start(2, **cures.SETTINGS)
    for scene, command in cures.with_their_scenes(slurm_commands()):
        print(command)  # For the report of a failure.
        scene(slurm, command)


def test_ending_the_pending_tasks_of_an_array_spares_those_that_run(slurm, start):
    start(1)
    submit(slurm, "--array=0-2", "-w", "c-n-0")
    wait_for(lambda: "RUNNING" in slurm.jobs().values(), "the first task")
    _, end = cures.advice_on_pending_jobs(slurm, Leaving(0, "c-n-0"))
    slurm.run("sh", "-c", end)
    assert sorted(slurm.jobs().values()) == ["CANCELLED", "RUNNING"]


@pytest.mark.parametrize("enforce", [None])
def test_cancelling_the_dead_last_task_of_an_array_spares_the_others(slurm, start):
    slurm.has_vms = True
    site = start(4)
    array = submit(slurm, "--array=0-1", "-N2", "--no-kill")
    wait_for(lambda: list(slurm.jobs().values()) == ["RUNNING"] * 2, "both tasks")
    time.sleep(2)  # Or Slurm takes a node's answer to the launch for a sign of life after its DOWN.
    preempt(site, cures.shown(slurm, f"{array}_1", "BatchHost"))
    said = site.sync().err + site.sync().err
    slurm.run("sh", "-c", re.search("`(scancel [^`]*)`", said)[1])
    states = [cures.shown(slurm, f"{array}_{task}", "State") for task in (0, 1)]
    assert [state == "RUNNING" for state in states] == [True, False]
    story = re.search("`slurmsync (jobs [^`]*)`", said)[1].split()
    assert [each["job"] for each in site.run(*story, "--json").json["jobs"]] == [array]
