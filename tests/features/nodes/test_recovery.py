"""Machines that stop, and what slurmsync does over the following minutes and hours."""

from itertools import pairwise

import pytest

from tests.support.site import cluster_config, nodeset

pytestmark = pytest.mark.slow

HOST_ERROR, GUEST = "compute.instances.hostError", "compute.instances.guestTerminate"
PREEMPTED, STOCKOUT = "compute.instances.preempted", "ZONE_RESOURCE_POOL_EXHAUSTED"


def minutes_with(results, step, *outcomes):
    return [minute for minute, result in enumerate(results) if step in result.steps(*outcomes)]


@pytest.mark.parametrize(
    ("events", "spot", "words", "restarted"),
    [
        ([PREEMPTED], True, "was preempted", True),
        ([PREEMPTED, GUEST], True, "was preempted", True),
        ([], True, "was preempted", True),
        ([HOST_ERROR], False, "host error", True),
        ([GUEST], True, "shut down from inside", True),
        (["stop", GUEST], True, "stopped by admin@example.com", False),
        ([], False, "unknown cause", False),
    ],
)
def test_the_cause_is_in_the_reason_and_decides_the_restart(site, events, spot, words, restarted):
    (vm,) = site.up(0, spot=spot, status="TERMINATED")
    for event in events:
        site.compute.halt(vm, event, user="admin@example.com")
    site.sync()
    assert words in site.slurm.nodes["c-n-0"].reason
    site.minutes(8)
    assert site.state("c-n-0") == ("IDLE" if restarted else "DOWN")
    site.cloud.calls.clear()
    site.sync()
    assert not site.calls("Operations.list")


def test_a_persons_stop_that_is_listed_late_is_not_undone(site):
    (vm,) = site.up(0, spot=True, status="STOPPING")
    site.minutes(1)
    site.compute.halt(vm, "stop")
    site.minutes(2)
    assert not site.calls("start")


def test_old_timeouts_rest_nothing(site):
    for index in range(3):
        site.slurm.update(f"c-n-{index}", "down", "ResumeTimeout reached")
    site.world.advance(3600)
    assert site.sync().steps() == {"resume c-n-[0-2]"}


def test_a_stop_before_the_last_start_is_not_the_cause(site):
    (vm,) = site.up(0, spot=True)
    site.compute.halt(vm, "stop")
    site.world.advance(10)
    site.compute.set_status(vm, "RUNNING")
    site.world.advance(60)
    site.compute.set_status(vm, "TERMINATED")
    assert site.sync().steps() == {"down c-n-0", "start c-n-0"}


def test_unreadable_operations_delay_the_start_but_not_the_down(site):
    site.up(0, spot=True, status="TERMINATED")
    site.cloud.refuse("compute.zoneOperations.list", 403, "forbidden")
    results = site.minutes(11)
    assert minutes_with(results, "down c-n-0") == [0]
    assert minutes_with(results, "start c-n-0") == [10]


def test_vms_that_preemption_deleted_pass_the_brake(make_site):
    site = make_site(cluster_config(60))
    for vm in site.up(*range(60), spot=True):
        site.compute.halt(vm)
        site.compute.remove(vm)
    result = site.sync()
    assert (result.status, result.steps()) == (0, {"down c-n-[0-59]"})
    assert (
        site.slurm.nodes["c-n-0"].reason == "slurmsync: preempted: preemption deleted its Spot VM"
    )


def test_a_vm_under_repair_gets_a_grace(site):
    site.up(0, status="REPAIRING")
    assert minutes_with(site.minutes(7), "down c-n-0") == [5]


def test_a_restart_is_done_only_when_the_node_is_back_even_if_we_must_resume_it(site):
    site.slurm.return_to_service = 0
    site.up(0, spot=True, status="TERMINATED")
    results = site.minutes(4)
    assert minutes_with(results, "resume c-n-0") == [1]
    assert minutes_with(results, "start c-n-0", "done") == [2]
    assert site.state("c-n-0") == "IDLE"


def test_a_persons_down_is_not_resumed_when_the_vm_returns(site):
    site.slurm.return_to_service = 0
    site.up(0, spot=True, status="TERMINATED")
    site.slurm.update("c-n-0", "down", "mine")
    site.minutes(4)
    assert (site.vm("c-n-0")["status"], site.state("c-n-0")) == ("RUNNING", "DOWN")


def test_a_restart_whose_slurmd_never_comes_fails_at_its_deadline(site):
    site.up(0, spot=True, status="TERMINATED")
    site.world.never_registers.add("c-n-0")
    results = site.minutes(18)
    assert minutes_with(results, "start c-n-0", "failed") == [16]
    assert "no slurmd registered" in results[16].err


@pytest.mark.parametrize(
    ("policy", "calls"),
    [("restart", ["start", "start", "delete"]), ("recreate", ["delete"]), ("leave", [])],
)
def test_the_nodesets_policy(site, policy, calls):
    site.set(recovery="leave", nodesets={"n": {"recovery": policy}})
    site.up(0, spot=True, status="TERMINATED")
    site.compute.start_errors["c-n-0"] = STOCKOUT
    site.minutes(10)
    assert [call.method.rpartition(".")[2] for call in site.cloud.mutations()] == calls
    assert site.state("c-n-0") == ("IDLE+POWERED_DOWN" if calls else "DOWN")


def test_a_lasting_passing_fault_is_retried_with_growing_pauses(site):
    site.up(0, spot=True, status="TERMINATED")
    site.cloud.refuse("compute.instances.start", 503, "backendError")
    assert minutes_with(site.minutes(20), "start c-n-0", "failed") == [0, 1, 3, 7, 15]


def test_a_missing_permission_is_told_once_shown_and_retried_hourly(site):
    site.up(0, spot=True, status="TERMINATED")
    site.cloud.refuse("compute.instances.start", 403, "forbidden")
    results = site.minutes(65)
    assert [minute for minute, result in enumerate(results) if result.err] == [0]
    assert len(site.calls("start")) == 2
    status = " ".join(site.run("status").out.split())
    assert "Google refuses slurmsync's request to start a VM" in status
    assert "Affected: c-n-0" in status


def test_an_hour_of_stockout_costs_little_and_ends_by_itself(make_site):
    site = make_site(cluster_config(2, static=4))
    for vm in site.up(0, 1, 2, 3, spot=True):
        site.compute.halt(vm)
    site.up(4)
    running = site.slurm.submit(["c-n-4"])
    site.compute.start_errors["us-central1-a"] = STOCKOUT
    site.minutes(60)
    inserts = [op for op in site.compute.operations.values() if op["operationType"] == "insert"]
    assert (len(site.calls("start")), running.state) == (2 * 4, "RUNNING")
    assert len(inserts) <= 4
    assert site.slurm.nodes["c-n-5"].reason == "slurmsync: resting after a stockout"

    site.compute.start_errors.clear()
    site.minutes(35)
    assert [site.state(f"c-n-{i}") for i in (0, 1, 2, 3, 5)] == ["IDLE"] * 4 + ["IDLE+POWERED_DOWN"]
    assert site.sync().json["notices"] == []


def test_a_refused_boot_is_freed_at_once_and_the_nodeset_reopens_with_one_node(make_site):
    site = make_site(cluster_config(nodeset={"n": nodeset(0, 4), "other": nodeset(0, 1)}))
    site.compute.start_errors["us-central1-a"] = STOCKOUT
    site.slurm.end(site.slurm.submit(["c-n-3"]))
    job = site.slurm.submit(["c-n-0", "c-n-1", "c-n-2"])
    site.slurm.tick()
    site.slurm.end(job, "CANCELLED")
    site.compute.start_errors.clear()
    results = site.minutes(20)
    assert results[0].steps() == {"power_down c-n-[0-2]", "drain c-n-3"}
    assert minutes_with(results, "undrain c-n-0") == [5]
    assert minutes_with(results, "undrain c-n-[1-3]") == [15]
    assert {site.state(name) for name in site.slurm.nodes} == {"IDLE+POWERED_DOWN"}


def test_a_quota_with_room_for_half_a_job_backs_off_and_tells_a_person(make_site):
    site = make_site(cluster_config(2))
    site.slurm.suspend_time = 60
    site.compute.start_errors["c-n-1"] = "QUOTA_EXCEEDED"
    site.slurm.submit(["c-n-0", "c-n-1"])
    results = site.minutes(150)
    resting = ["so that jobs go elsewhere" in str(result.json["notices"]) for result in results]
    begun = [minute for minute, pair in enumerate(pairwise(resting)) if pair == (False, True)]
    gaps = [later - earlier for earlier, later in pairwise(begun)]
    assert ["so that jobs go elsewhere" in result.err for result in results if result.err] == [True]
    assert len(gaps) >= 2
    assert gaps == sorted(set(gaps))


def test_each_boot_counts_once_and_a_preemption_never(site):
    site.set(rest_after=2)
    site.force("c-n-0", "DOWN+POWERING_UP", "GCP Error: bad image")
    site.run("hold", "c-n-0")
    for index in (1, 2):
        vm = site.world.add_vm(f"c-n-{index}", spot=True, age=60)
        site.compute.halt(vm)
        site.compute.remove(vm)
        site.force(f"c-n-{index}", "DOWN+POWERED_DOWN", "ResumeTimeout reached")
    assert not any(result.json["notices"] for result in site.minutes(8))
    site.force("c-n-3", "DOWN+POWERED_DOWN", "ResumeTimeout reached")
    assert "so that jobs go elsewhere" in site.sync().err


@pytest.mark.parametrize(("cause", "starts"), [(HOST_ERROR, 3), (PREEMPTED, 5)])
def test_a_node_that_keeps_dying_is_left_alone_unless_it_is_preemption(site, cause, starts):
    (vm,) = site.up(0, spot=True)
    results = []
    for _ in range(5):
        site.compute.halt(vm, cause)
        results += site.minutes(3)
    assert len(site.calls("start")) == starts
    assert sum("its VM keeps stopping" in result.err for result in results) == (starts == 3)
    site.world.advance(3600)
    site.minutes(2)
    assert site.state("c-n-0") == "IDLE"


def test_the_time_that_a_node_was_held_does_not_count_towards_a_finding(site):
    site.run("hold", "c-n-0", "--for", "20m")
    results = site.minutes(22)
    assert {"undrain c-n-0", "unspare c-n-0"} in [result.steps() for result in results]
    told = [notice["text"] for result in results for notice in result.json["notices"]]
    assert told == [
        "The hold on c-n-0 that root set (no reason given) has expired, and no longer keeps "
        "slurmsync from making changes"
    ]


class TestLeaks:
    @pytest.fixture
    def site(self, make_site):
        site = make_site(cluster_config(7, static=1))
        site.slurm.resume_timeout = 9999
        site.set(recovery="leave")
        site.stray("c-n-0")
        site.force("c-n-0", "DOWN+NOT_RESPONDING", "Not responding")
        site.compute.halt(site.stray("c-n-1", spot=True))
        site.compute.halt(site.stray("c-n-2", spot=True), "stop")
        site.stray("c-n-3")
        site.force("c-n-3", "IDLE+POWERING_UP")
        site.up(4, 5, 6)
        site.force("c-n-4", "IDLE+DRAIN", "Prolog error")
        site.force("c-n-5", "IDLE+DRAIN", "mine")
        site.force("c-n-6", "DOWN", "mine too")
        return site

    def test_by_default_they_are_only_reported(self, site):
        results = site.minutes(40)
        assert (
            "its slurmd does not answer (Not responding). To delete its VM and get a new one, "
            "run `slurmsync replace" in results[15].err
        )
        names = [notice["names"] for notice in results[-1].json["notices"]]
        assert names == [["c-n-0"], ["c-n-1", "c-n-2"], *([f"c-n-{i}"] for i in range(3, 7))]
        assert (results[0].steps(), site.writes()) == ({"drain c-n-[1-2]"}, 1)

    def test_clean_up_waits_saves_the_console_and_spares_what_people_did(self, site):
        site.set(clean_up=True)
        results = site.minutes(31)
        assert [result.steps() for result in results[:30]] == [{"drain c-n-[1-2]"}] + [set()] * 29
        assert results[30].steps() == {"delete c-n-1", "power_down_force c-n-3"}
        consoles = sorted(path.read_text() for path in (site.state_dir / "consoles").iterdir())
        assert consoles == ["c-n-3 login:\n"]

    def test_clean_up_spares_an_unknown_stop_and_what_slurm_may_not_suspend(self, site):
        site.set(clean_up=True)
        site.commands.config["SuspendExcStates"] = "down,drain"
        site.stray("c-n-7", status="TERMINATED")
        assert site.minutes(31)[-1].steps() == {"delete c-n-1", "power_down_force c-n-3"}

    def test_clean_up_meets_the_brake(self, site):
        site.set(clean_up=True, brake_minimum=1, brake_percent=0)
        results = site.minutes(31)
        assert "is holding back" in results[-1].err
        assert (results[0].steps(), site.writes()) == ({"drain c-n-[1-2]"}, 1)

    def test_no_vm_goes_before_its_console_is_saved(self, site):
        site.set(clean_up=True)
        site.cloud.refuse("*.getSerialPortOutput", 403, "forbidden")
        assert site.minutes(31)[-1].steps() == {"delete c-n-1"}
