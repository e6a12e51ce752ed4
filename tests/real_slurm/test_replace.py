"""Rolls and drain rules on the real controller, while jobs run."""

import time

import pytest

from tests.support.isolation import wait_for
from tests.support.rendered import change
from tests.support.site import cluster_config

pytestmark = pytest.mark.in_process

NODES = [f"c-n-{index}" for index in range(4)]


class Fleet:
    """Plays the resume and suspend programs, and users who keep every node busy."""

    def __init__(self, site, partition=(), **settings):
        self.partition = {"ResumeTimeout": 12, **dict(partition)}
        self.site, self.slurm, self.registers, self.most_out = site, site.slurm, True, 0
        site.set(**settings)
        assert self.publish("").status == 0
        self.until(lambda: len(self.slurm.slurmds) == 4 and not self.out())
        self.old, self.most_out = self.vms(), 0

    def publish(self, image):
        self.site.cloud.catalog.created[f"c-n{image}"] = time.time() if image else 1
        return change(self.site, 0, static=4, image=image, **self.partition)

    def vms(self):
        return {vm["id"] for vm in self.site.compute.instances.values()}

    def out(self):
        return [
            n for n, s in self.slurm.states().items() if s - {"IDLE", "ALLOCATED", "COMPLETING"}
        ]

    def turn(self):
        site, slurm = self.site, self.slurm
        for name, state in slurm.states().items():
            if "POWERING_UP" in state and not site.vm(name):
                site.add_vm(name, age=0)
            elif "POWERING_UP" in state and name not in slurm.slurmds and self.registers:
                slurm.start_slurmd(name)
            elif state & {"POWERING_DOWN", "POWERED_DOWN"} and site.vm(name):
                site.compute.remove(site.vm(name))
                slurm.kill_slurmd(name) if name in slurm.slurmds else None
        self.most_out = max(self.most_out, len(self.out()))
        assert (result := site.sync()).status == 0, result.err
        self.most_out = max(self.most_out, len(self.out()))
        time.sleep(0.7)

    def until(self, condition, busy=False):
        def reached():
            self.turn()
            while busy and list(self.slurm.jobs().values()).count("PENDING") < 3:
                self.slurm.run("sbatch", "-Juser", "-o/dev/null", "--no-requeue", "--wrap=sleep 5")
            return condition()

        wait_for(reached, "the fleet", 200)

    def ends_of_jobs(self):
        return self.slurm.run("squeue", "-h", "-tall", "-nuser", "-o%T").split()


@pytest.mark.on_slurm("forky")
def test_a_new_template_reaches_every_node_within_the_budget_and_ends_no_job(rendered_site):
    (check := rendered_site.folder / "probe").write_text("#!/bin/sh\n")
    fleet = Fleet(rendered_site, replace_outdated=True, replace_at_once="50%")
    fleet.site.set(checks=[str(check)], check_log_dir=str(check.parent))
    fleet.until(lambda: fleet.ends_of_jobs().count("RUNNING") >= 3, busy=True)
    assert fleet.publish("-new").status == 0
    fleet.until(lambda: not fleet.vms() & fleet.old and not fleet.out(), busy=True)

    assert (len(fleet.vms()), fleet.most_out) == (4, 2)
    assert set(ends := fleet.ends_of_jobs()) <= {"COMPLETED", "COMPLETING", "RUNNING", "PENDING"}
    assert ends.count("COMPLETED") > 8
    assert len(list(check.parent.glob("check-c-n-*-probe.log"))) == 4
    fleet.turn()  # Only a pass sees that the last one is back.
    assert fleet.site.run("wait", "n", "--until", "replaced").status == 0


@pytest.mark.on_slurm("forky")
def test_the_nodes_of_a_job_go_in_one_gap_and_the_next_job_starts_on_new_vms(rendered_site, slurm):
    fleet = Fleet(rendered_site, partition={"SuspendTimeout": 4})
    running = slurm.submit("c-n-[0-3]", "--time=7-0")
    big, small = (slurm.submit(nodes, wait=False) for nodes in ("c-n-[0-3]", "c-n-0"))
    assert "Marked 4 nodes" in fleet.site.run("replace", "n").out
    fleet.turn()
    (job,) = fleet.site.run("status", "--json").json["replacing"]["n"]["jobs"]
    assert (job["id"], job["names"], job["drained"]) == (running, NODES, True)
    assert job["ends"] == pytest.approx(time.time() + 7 * 86400, abs=60)

    slurm.run("scancel", running)
    fleet.until(lambda: fleet.vms() - fleet.old)
    assert len(fleet.vms() & fleet.old) == 3
    fleet.until(lambda: {slurm.jobs()[big], slurm.jobs()[small]} != {"PENDING"})
    assert (slurm.jobs()[small], fleet.vms() & fleet.old) == ("PENDING", set())

    fleet.site.run("replace", "n")
    (job,) = fleet.site.run("status", "--json").json["replacing"]["n"]["jobs"]
    assert (job["id"], job["ends"]) == (big, None)


@pytest.mark.on_slurm("forky")
def test_a_template_whose_vms_never_register_costs_one_node(rendered_site):
    fleet = Fleet(rendered_site, replace_at_once=4)
    fleet.publish("-bad")
    fleet.registers = False
    assert "Marked 4 nodes" in fleet.site.run("replace", "--outdated").out
    fleet.until(lambda: "has stopped" in fleet.site.run("status").out, busy=False)
    for _ in range(3):
        fleet.turn()
    assert (len(fleet.vms() & fleet.old), fleet.most_out) == (3, 1)
    assert fleet.site.run("wait", "n", "--until", "replaced").status == 1


@pytest.mark.on_slurm
def test_drain_rules_reboot_and_replace_once_the_job_has_ended(rendered_site, slurm):
    rules = [{"reason": "NHC: *", "action": "replace"}, {"reason": "leaky*", "action": "reboot"}]
    fleet = Fleet(rendered_site, drain_rules=rules, replace_at_once=2)
    job = slurm.submit("c-n-0")
    for name, reason in zip(NODES, ("NHC: no GPU", "leaky driver", "mine"), strict=False):
        slurm.update(name, "drain", reason)
    fleet.until(lambda: "REBOOT_ISSUED" in slurm.states()["c-n-1"])
    fleet.turn()
    assert (slurm.jobs()[job], fleet.vms()) == ("RUNNING", fleet.old)
    slurm.kill_slurmd("c-n-1")
    slurm.start_slurmd("c-n-1")
    slurm.run("scancel", job)
    fleet.until(lambda: fleet.out() == ["c-n-2"])
    assert (len(fleet.vms() & fleet.old), slurm.reason("c-n-2")) == (3, "mine")
    fleet.until(lambda: "Replacing" not in fleet.site.run("status").out)


@pytest.mark.on_slurm("forky")
def test_a_vm_that_is_preempted_in_its_reboot_is_started_once_slurm_gives_up(slurm, make_real_site):
    site = make_real_site(cluster_config(1))
    site.set(drain_rules=[{"reason": "leaky", "action": "reboot"}])
    slurm.start("c-n-0", ResumeTimeout=8, SuspendExcNodes="c-n-0")
    slurm.boot("c-n-0")
    slurm.tell_boots_apart()
    vm = site.add_vm("c-n-0", spot=True)
    slurm.update("c-n-0", "drain", "leaky")
    assert site.sync().steps() == {"reserve c-n-0", "reboot c-n-0"}
    slurm.wait_until("c-n-0", "DOWN", "DRAIN", "REBOOT_ISSUED", "MAINTENANCE", "RESERVED")
    slurm.kill_slurmd("c-n-0")
    site.compute.halt(vm)
    assert site.sync().steps() == set()
    wait_for(lambda: slurm.reason("c-n-0").endswith("reboot timed out"), "the timeout")
    assert site.sync().steps() == {"start c-n-0"}
    site.cloud.finish_operations()
    slurm.start_slurmd("c-n-0")
    wait_for(lambda: site.sync() and slurm.states()["c-n-0"] == {"IDLE"}, "its return")
