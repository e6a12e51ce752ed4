"""Whole passes, as a process, against a real slurmctld and slurmd with real jobs."""

import signal
import threading
import time

import pytest

from slurmsync.model.node import NodeStatus
from tests.support.isolation import wait_for
from tests.support.site import cluster_config


@pytest.mark.on_slurm
def test_one_pass_handles_each_status_and_spares_the_healthy_job(slurm, make_real_site):
    site = make_real_site(cluster_config(10, static=1))
    slurm.start("c-n-[0-10]")
    slurm.boot("c-n-[1-6]")
    healthy, preempted, unbacked = (slurm.submit(f"c-n-{index}") for index in (1, 2, 4))
    ended = slurm.submit("c-n-3", command="true", wait=False)
    slurm.wait_for_job(ended, "COMPLETED")
    slurm.kill_slurmd("c-n-[2-6]")
    time.sleep(3)  # Slurm takes in a slurmd's last reply up to 2 s late, and that would end a DOWN.
    site.add_vm("c-n-1")
    site.add_vm("c-n-2", status="TERMINATED", spot=True)
    site.add_vm("c-n-3", status="TERMINATED")
    slurm.update("c-n-5,c-n-7", "down", "broken")
    awkward = '"DIMM" $(reboot); State=IDLE [a@b]\nsecond \udcff "line"'
    slurm.update("c-n-6", "drain", f'"{awkward}"')
    site.add_vm("c-n-8")
    site.add_vm("c-n-11", status="TERMINATED")
    for job in (healthy, preempted, ended, 0):
        site.compute.add_policy(f"c-n-{job}-0")
    site.env["SQUEUE_USERS"] = "nobody"

    result = site.sync()

    assert result.status == 0, result.err
    assert all(result.json["nodes"][status.value] for status in NodeStatus)
    assert result.steps() == {
        "power_up c-n-0",
        "down c-n-[2-4,6]",
        "start c-n-2",
        "power_down c-n-5",
        "resume c-n-7",
        "delete c-n-8",
        f"delete_policy c-n-{ended}-0",
        "comment 2,3",
        "claim 2,3",
        "expedite 2,3",
    }
    slurm.wait_until("c-n-0", "IDLE", "POWERING_UP")
    slurm.wait_until("c-n-3", "DOWN")
    wait_for(lambda: all("DOWN" in slurm.states()[f"c-n-{n}"] for n in (2, 4)), "the claimed nodes")
    slurm.wait_until("c-n-5", "IDLE", "POWERING_DOWN")
    slurm.wait_until("c-n-6", "DOWN", "DRAIN")
    slurm.wait_until("c-n-7", "IDLE", "POWERED_DOWN")
    assert slurm.reason("c-n-2").startswith("slurmsync: ")
    assert slurm.reason("c-n-6") == awkward
    slurm.wait_for_job(preempted, "PENDING")
    slurm.wait_for_job(unbacked, "PENDING")
    site.cloud.finish_operations()
    assert (site.vm("c-n-2")["status"], site.vm("c-n-8")) == ("RUNNING", None)
    assert (slurm.jobs()[healthy], site.vm("c-n-1")["status"]) == ("RUNNING", "RUNNING")


def test_nothing_is_deleted_while_slurmctld_is_stalled_or_stopped(slurm, make_real_site):
    site = make_real_site(cluster_config(4))
    slurm.start("c-n-[0-3]")
    for index in range(5):
        site.add_vm(f"c-n-{index}", age=86400)
    site.compute.add_policy("c-n-7-0")

    site.set(command_timeout=1)
    slurm.controller.send_signal(signal.SIGSTOP)
    stalled = site.run()
    slurm.controller.send_signal(signal.SIGCONT)
    site.set(command_timeout=20)
    slurm.stop_controller()
    stopped = site.run("--force")  # A new controller is not told twice that Slurm is down.
    assert (stalled.status, stopped.status, site.cloud.mutations()) == (1, 1, [])
    assert "scontrol show nodes timed out" in stalled.err
    assert "Unable to contact slurm controller" in stopped.err


@pytest.mark.on_slurm
def test_nodes_hidden_without_private_data_keep_their_vms(slurm, make_real_site):
    site = make_real_site(cluster_config(2))
    slurm.start("c-n-[0-1]", PrivateData=None)
    site.add_vm("c-n-0")
    site.add_vm("c-n-2")
    result = site.sync()
    if slurm.version >= (23, 2):  # It hides none, so c-n-0 is known to be an orphan.
        assert (result.status, result.steps()) == (0, {"delete c-n-[0,2]"})
    else:
        assert (result.status, result.steps()) == (1, {"delete c-n-2"})
        assert "PrivateData=cloud" in result.err


@pytest.mark.on_slurm
def test_a_comment_that_imitates_nodes_harms_none_and_blocks_none(slurm, make_real_site):
    site = make_real_site(cluster_config(4))
    slurm.start("c-n-[0-3]")
    slurm.update("c-n-[2-3]", "down", "broken")
    site.add_vm("c-n-1")
    record = "\n\nNodeName={} \n   State=DOWN+CLOUD+POWERED_DOWN x"
    forged = record.format("c-n-1") + record.format("c-a-0") + record.format("c-n-[0-3]")
    slurm.run("scontrol", "update", "nodename=c-n-0", f"comment={forged}")
    result = site.sync()
    assert (result.steps(), result.steps("failed")) == ({"resume c-n-[2-3]"}, {"resume c-a-0"})
    assert "lists it twice" in result.err


def test_two_overlapping_runs_act_once_unless_forced(slurm, make_real_site):
    site = make_real_site(cluster_config(1))
    slurm.start("c-n-0")
    site.add_vm("c-n-0")
    reached, go_on = threading.Event(), threading.Event()
    site.cloud.lock = threading.Semaphore(9)
    site.cloud.on("compute.instances.get", lambda _: (reached.set(), go_on.wait(30)))
    first = site.start()
    assert reached.wait(30)
    assert (site.folder / "slurmsync.pid").read_text() == f"{first.pid}\n"
    assert site.run() == (0, "", "")
    assert site.sync("--dry-run").steps("planned") == {"delete c-n-0"}
    assert not site.cloud.mutations()
    forced = site.run("--force", "--debug")
    go_on.set()
    assert (first.communicate(), first.returncode) == (("", ""), 0)
    assert "INFO: Asked Google to delete c-n-0: " in forced.out
    assert len(site.cloud.mutations()) == 1


def test_a_pass_that_hangs_where_no_timeout_reaches_still_ends(slurm, make_real_site):
    site = make_real_site(cluster_config(1))
    site.set(pass_deadline=1)
    site.state_dir.mkdir()
    slurm.run("mkfifo", str(site.state_dir / "state.json"))
    slurm.start("c-n-0")
    began = time.monotonic()
    result = site.run()
    assert (result.status, time.monotonic() - began < 20) == (1, True)
    assert "hung for longer than pass_deadline" in result.err


def test_a_delete_is_in_history_after_sigterm_and_a_second_forced_pass_sends_none(
    slurm, make_real_site
):
    site = make_real_site(cluster_config(1))
    slurm.start("c-n-0")
    site.add_vm("c-n-0")
    reached, go_on = threading.Event(), threading.Event()
    site.cloud.lock = threading.Semaphore(9)
    site.cloud.on("compute.instances.delete", lambda _: (reached.set(), go_on.wait(30)))
    first = site.start("--force")
    assert reached.wait(30)
    assert site.sync("--force").steps("waiting") == {"delete c-n-0"}
    first.terminate()
    first.communicate()
    go_on.set()
    assert site.history() == [("delete", "c-n-0", "sending")]


def test_a_slow_controller_delays_the_work_but_does_not_stop_it(slurm, make_real_site):
    site = make_real_site(cluster_config(2))
    slurm.start("c-n-[0-1]")
    slurm.boot("c-n-0")
    job = slurm.submit("c-n-0")
    slurm.kill_slurmd("c-n-0")
    slurm.update("c-n-1", "down", "broken")
    site.add_vm("c-n-0", status="TERMINATED", spot=True)
    (slow := site.folder / "scontrol").write_text(
        f'#!/bin/sh\nsleep 3\nexec {slurm.bin}/scontrol "$@"\n'
    )
    slow.chmod(0o755)
    site.configure(slurm_bin_dir=str(site.folder))
    site.set(pass_deadline=9)
    assert site.sync().steps() == {"down c-n-0"}
    slurm.wait_for_job(job, "PENDING")
    assert "start c-n-0" in site.sync().steps()


def test_a_pause_needs_no_controller_and_holds_once_there_is_one(slurm, make_real_site):
    site = make_real_site(cluster_config(1, static=1))
    site.add_vm("c-n-1")
    assert site.run("pause").status == 0
    slurm.start("c-n-[0-1]")
    assert site.sync().steps("waiting") == {"power_up c-n-0", "delete c-n-1"}
    assert (slurm.states()["c-n-0"], site.cloud.mutations()) == ({"IDLE", "POWERED_DOWN"}, [])
    site.run("unpause")
    assert site.sync().steps() == {"power_up c-n-0", "delete c-n-1"}
