"""No node is lost silently: incidents on the real controller."""

import re
import time

import pytest

from tests.support.isolation import wait_for
from tests.support.site import cluster_config

pytestmark = pytest.mark.in_process

current = pytest.mark.on_slurm("forky", "trixie")
STOCKOUT = "GCP Error: ZONE_RESOURCE_POOL_EXHAUSTED"


def findings(site):
    """By node, or by "" for those about none."""
    needs = site.run("status", "--json").json["needs_person"]
    return {name: each["text"] for each in needs for name in each["names"] or [""]}


def until(site, step):
    wait_for(lambda: step in site.sync().steps(), step)


def refuse(slurm, nodes, words):
    """As the resume program does."""
    slurm.update(nodes, "power_up")
    slurm.wait_until(nodes, "IDLE", "POWERING_UP")
    slurm.update(nodes, "down", words)


def up(site, slurm, count):
    slurm.boot(f"c-n-[0-{count - 1}]")
    return [site.add_vm(f"c-n-{index}") for index in range(count)]


def takes_a_job_after_a_reload(slurm, nodes):
    slurm.reload()
    slurm.wait_for_job(slurm.submit(nodes, wait=False), "CONFIGURING", 10)


@pytest.mark.on_slurm
def test_nodes_that_rested_or_were_restored_or_released_take_jobs(slurm, make_real_site):
    site = make_real_site(cluster_config(7))
    site.set(rest_for=1)
    slurm.start("c-n-[0-6]")
    refuse(slurm, "c-n-[0-2]", STOCKOUT)
    slurm.update("c-n-3", "down", "a test")
    site.run("hold", "c-n-4")
    assert re.search("nodeset n failed because of a stockout.* has drained", site.sync().err)
    site.run("release", "c-n-4")
    site.set(rest_after=0)
    wait_for(
        lambda: site.sync() and set().union(*slurm.states().values()) == {"IDLE", "POWERED_DOWN"},
        "the nodeset to reopen",
    )
    takes_a_job_after_a_reload(slurm, "c-n-[0-6]")


@pytest.mark.on_slurm("trixie", "system")
def test_a_node_that_a_person_resumed_while_it_was_off_is_mended(slurm, make_real_site):
    site = make_real_site(cluster_config(1))
    slurm.start("c-n-0")
    slurm.update("c-n-0", "drain", "a test")
    slurm.update("c-n-0", "resume")
    slurm.reload()
    assert "NOT_RESPONDING" in slurm.run("scontrol", "show", "node", "c-n-0")
    assert site.sync().steps() == {"power_down c-n-0"}
    until(site, "resume c-n-0")
    takes_a_job_after_a_reload(slurm, "c-n-0")


@current
def test_a_repair_that_outlasts_slurmd_timeout_ends_in_service(slurm, make_real_site):
    site = make_real_site(cluster_config(1, login_groups={}))
    slurm.start("c-n-0", SlurmdTimeout=5)
    up(site, slurm, 1)
    slurm.update("c-n-0", "drain", "XID")
    assert site.sync().steps() == {"report_host c-n-0", "spare c-n-0", f"write {slurm.conf}"}
    slurm.kill_slurmd("c-n-0")
    wait_for(lambda: slurm.reason("c-n-0") == "XID : Not responding", "SlurmdTimeout", 60)
    assert site.sync().steps() == set()
    site.compute.finish_operations(early=True)
    time.sleep(1)  # Slurm's times are whole seconds.
    slurm.start_slurmd("c-n-0")
    until(site, "resume c-n-0")
    assert (slurm.states()["c-n-0"], len(site.cloud.mutations())) == ({"IDLE"}, 1)


@pytest.mark.on_slurm("trixie")
def test_boots_that_time_out_under_an_old_reason_are_counted(slurm, make_real_site):
    site = make_real_site(cluster_config(3))
    slurm.start("c-n-[0-2]", ResumeTimeout=2)
    slurm.update("c-n-[0-2]", "down", "old reason")
    slurm.update("c-n-[0-2]", "resume")
    slurm.update("c-n-[0-2]", "power_up")
    slurm.wait_until("c-n-[0-2]", "DOWN", "POWERED_DOWN")
    assert slurm.reason("c-n-0") == "old reason : ResumeTimeout reached"
    assert re.search("n failed because of boots that timed out.* has drained", site.sync().err)


@current
def test_slurms_drain_of_a_static_node_ends_and_a_scripts_is_reported(slurm, make_real_site):
    site = make_real_site(cluster_config(0, static=2))
    site.set(stuck_after=1)
    slurm.start("c-n-[0-1]", SuspendTimeout=2, SlurmctldParameters="power_save_interval=1")
    vms = up(site, slurm, 2)
    slurm.update("c-n-0", "drain", "SlurmdSpoolDir is full")
    slurm.update("c-n-1", "drain", "NHC: check_fs_mount")
    slurm.kill_slurmd("c-n-[0-1]")
    for vm in vms:
        site.compute.remove(vm)
    until(site, "power_up c-n-0")
    assert "DRAIN" not in slurm.states()["c-n-0"]
    assert (slurm.reason("c-n-1"), "DRAIN" in slurm.states()["c-n-1"]) == (
        "NHC: check_fs_mount",
        True,
    )
    assert 'a script drained it, with the reason "NHC: check_fs_mount' in findings(site)["c-n-1"]
    _, out = site.run("status", "--json").json["out"]  # The other has yet to boot.
    assert (out["names"], out["reason"]) == (["c-n-1"], "NHC: check_fs_mount")
    assert 0 < time.time() - out["since"] < 60
    assert site.run("explain", "c-n-1", "--json").json["next"][-1].startswith("it needs a person")


@current
def test_an_unknown_stop_and_a_hung_epilog_are_findings(slurm, make_real_site):
    site = make_real_site(cluster_config(0, static=2))
    site.set(stuck_after=2)
    (epilog := site.folder / "epilog").write_text("#!/bin/sh\nexec sleep 600\n")
    epilog.chmod(0o755)
    slurm.start("c-n-[0-1]", Epilog=epilog)
    stopped, _ = up(site, slurm, 2)
    slurm.kill_slurmd("c-n-0")
    site.compute.set_status(stopped, "TERMINATED")
    slurm.wait_for_job(slurm.submit("c-n-1", command="true", wait=False), "COMPLETING")
    wait_for(lambda: site.sync() and len(findings(site)) == 2, "both findings")
    assert "for an unknown cause" in findings(site)["c-n-0"]
    assert "stuck in COMPLETING, because an epilog hangs" in findings(site)["c-n-1"]
    counts = site.run("status", "--json").json["nodesets"]["n"]
    assert (counts["up"], counts["out"], counts["stuck"]) == (0, 1, 1)


@current
def test_a_node_with_a_leftover_power_up_that_loses_its_vm_is_recovered(slurm, make_real_site):
    site = make_real_site(cluster_config(1))
    # With a pause between rounds of power saving, the registration surely comes first.
    slurm.start("c-n-0", SlurmctldParameters="idle_on_node_suspend,power_save_min_interval=6")
    slurm.update("c-n-0", "power_up")
    slurm.wait_until("c-n-0", "IDLE", "POWERING_UP")
    slurm.update("c-n-0", "power_up")
    slurm.start_slurmd("c-n-0")
    slurm.wait_until("c-n-0", "IDLE", "POWER_UP")
    job = slurm.submit("c-n-0")
    slurm.kill_slurmd("c-n-0")
    assert site.sync().steps() == {
        "down c-n-0",
        *(f"{step} {job}" for step in ("claim", "expedite", "comment")),
    }
    slurm.wait_for_job(job, "PENDING")
    until(site, "power_down c-n-0")
    until(site, "resume c-n-0")
    assert "DOWN" not in slurm.states()["c-n-0"]


@current
def test_a_node_whose_name_is_taken_gets_no_job_until_it_is_free(slurm, make_real_site):
    site = make_real_site(cluster_config(2))
    slurm.start("c-n-[0-1]")
    vms = [site.add_vm("c-n-0"), site.add_vm("c-n-1", status="TERMINATED")]
    vms[0]["deletionProtection"] = True
    site.sync()
    site.sync()
    jobs = [slurm.submit(name, wait=False) for name in ("c-n-0", "c-n-1")]
    time.sleep(2)
    assert set(slurm.jobs().values()) == {"PENDING"}
    assert "protected against deletion" in findings(site)["c-n-0"]
    for vm in vms:
        site.compute.remove(vm)
    assert site.sync().steps() == {"undrain c-n-[0-1]"}
    for job in jobs:
        slurm.wait_for_job(job, "CONFIGURING")


@pytest.mark.on_slurm("forky")
@pytest.mark.parametrize(
    ("words", "name"),
    [
        ("Reservation is not active, nodes cannot be resumed", "Reservation is not active"),
        ("GCP Error: Quota 'C2_CPUS' exceeded.  Limit: 8.0 in region us-central1.", "C2_CPUS"),
        ("GCP Error: Required 'compute.disks.create' permission for 'p'", "compute.disks.create"),
    ],
)
def test_refused_boots_are_freed_and_told_in_googles_words(slurm, make_real_site, words, name):
    site = make_real_site(cluster_config(4))
    slurm.start("c-n-[0-3]")
    refuse(slurm, "c-n-[0-2]", words)
    assert site.sync().steps() == {"power_down c-n-[0-2]", "drain c-n-3"}
    (rest,) = site.run("status", "--json").json["findings"]
    assert name in rest["text"] and re.match("New VMs of nodeset n .* has drained", rest["text"])
    assert name in site.run("explain", "c-n-3").out
    wait_for(lambda: "POWERING_UP" not in slurm.states()["c-n-0"], "the boot to end")


@current
def test_vms_with_too_little_memory_are_one_fault_and_failed_boots(slurm, make_real_site):
    site = make_real_site(cluster_config(4))
    slurm.start("c-n-[0-3]", each="RealMemory=99999999")
    slurm.update("c-n-[0-2]", "power_up")
    slurm.wait_until("c-n-[0-2]", "IDLE", "POWERING_UP")
    for index in range(3):
        site.add_vm(f"c-n-{index}", age=0)
        slurm.start_slurmd(f"c-n-{index}")
    slurm.wait_until("c-n-[0-2]", "IDLE", "DRAIN", "INVALID_REG")
    rest, fault = site.sync().json["notices"]
    assert re.search(
        r"n failed .* VMs that Slurm rejects \(Low RealMemory.* has drained", rest["text"]
    )
    assert "in nodeset n have the same fault (Low RealMemory)" in fault["text"]
    assert fault["names"] == ["c-n-0", "c-n-1", "c-n-2"]


@pytest.mark.on_slurm("forky")
def test_a_fault_of_registration_needs_no_job_though_its_flag_has_gone(slurm, make_real_site):
    site = make_real_site(cluster_config(100))
    slurm.start("c-n-[0-99]", each="TmpDisk=1", RebootProgram=None, TmpFS=site.folder / "scratch")
    slurm.update("c-n-[0-2]", "power_up")
    slurm.wait_until("c-n-[0-2]", "IDLE", "POWERING_UP")
    for index in range(3):
        site.add_vm(f"c-n-{index}")
        slurm.start_slurmd(f"c-n-{index}")
    slurm.wait_until("c-n-[0-2]", "IDLE", "DRAIN", "INVALID_REG")
    (site.folder / "scratch").mkdir()
    for index in range(3):
        slurm.kill_slurmd(f"c-n-{index}")
        slurm.start_slurmd(f"c-n-{index}")
    wait_for(lambda: "INVALID_REG" not in str(slurm.states()), "valid registrations")
    until(site, "reset c-n-0")
    assert "in nodeset n have the same fault (Low TmpDisk)" in findings(site)["c-n-1"]
    slurm.kill_slurmd("c-n-0")
    slurm.tell_boots_apart()
    slurm.start_slurmd("c-n-0")
    until(site, "reset c-n-[1-2]")


@pytest.mark.on_slurm("forky")
@pytest.mark.parametrize("helps", [True, False])
def test_one_of_fifteen_nodes_with_an_epilog_error_is_tried(slurm, make_real_site, helps):
    site = make_real_site(cluster_config(100))
    (epilog := site.folder / "epilog").write_text("#!/bin/sh\nexit 1\n")
    epilog.chmod(0o755)
    slurm.start("c-n-[0-99]", Epilog=epilog)
    up(site, slurm, 15)
    slurm.submit("c-n-[0-14]", command="true", wait=False)
    slurm.wait_until("c-n-[0-14]", "IDLE", "DRAIN")
    until(site, "reboot c-n-0")
    (finding,) = set(findings(site).values())
    assert "in nodeset n have the same fault (Epilog error)" in finding
    assert "slurmsync tries to fix c-n-0 first" in finding
    if helps:
        epilog.write_text("#!/bin/sh\n")
    slurm.kill_slurmd("c-n-0")
    slurm.tell_boots_apart()
    slurm.start_slurmd("c-n-0")
    until(site, "reboot c-n-[1-14]" if helps else "power_down c-n-0")
    assert len({name for _, name, _ in site.history()}) == (15 if helps else 1)


@pytest.mark.on_slurm("forky")
def test_busy_nodes_are_no_finding_while_epilogs_run_or_a_reboot_waits(slurm, make_real_site):
    site = make_real_site(cluster_config(2))
    site.set(stuck_after=6)
    (epilog := site.folder / "epilog").write_text("#!/bin/sh\nexec sleep 3\n")
    epilog.chmod(0o755)
    shared = {"SelectTypeParameters": "CR_CPU", "SlurmdParameters": "config_overrides"}
    slurm.start("c-n-[0-1]", each="CPUs=2", Epilog=epilog, **shared)
    up(site, slurm, 2)
    slurm.submit("c-n-[0-1]")
    slurm.run("scontrol", "reboot", "asap", "c-n-1")
    slurm.submit("c-n-0", "--array=1-20", command="true", wait=False)
    end, seen = time.monotonic() + 10, 0
    while time.monotonic() < end:
        wait_for(lambda: "COMPLETING" in slurm.states()["c-n-0"], "an epilog")
        seen += 1
        assert site.sync().json["notices"] == []
    assert seen > 2 and "its running jobs have ended" in site.run("explain", "c-n-1").out
