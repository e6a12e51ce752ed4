"""Reservations, maintenance jobs, dyn nodes and topology, on the real controller."""

import re
import time

import pytest

from tests.support.site import cluster_config, nodeset


def reservations(slurm):
    text = slurm.run("scontrol", "-o", "show", "reservation")
    return {
        name: int(at) for name, at in re.findall(r"ReservationName=(\S+) StartTime=(\d+)", text)
    }


def script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


@pytest.mark.on_slurm
def test_the_reservation_follows_the_notice_in_any_time_zone(slurm, make_real_site):
    keyed = nodeset(0, 2, enable_maintenance_reservation=True)
    site = make_real_site(cluster_config(nodeset={"n": keyed}))
    site.env["TZ"] = "<+0545>-5:45"
    slurm.start("c-n-[0-1]")
    slurm.boot("c-n-0")
    vm, start = site.add_vm("c-n-0"), int(time.time()) + 7200
    theirs = ["reservationname=c-n-1_maintenance", "nodes=c-n-[0-1]", "starttime=now+9days"]
    slurm.run(
        "scontrol", "create", "reservation", *theirs, "users=root", "duration=5", "flags=maint"
    )
    others = reservations(slurm)

    for moment in (start, start + 3600):
        site.cloud.capacity.announce(vm, moment)
        assert "reserve c-n-0" in site.sync().steps()
        assert reservations(slurm) == others | {"c-n-0_maintenance": moment}
        assert site.sync().json["steps"] == []
    site.cloud.capacity.announce(vm, start - 9000)
    assert (site.sync().status, site.sync().json["steps"]) == (0, [])
    assert reservations(slurm)["c-n-0_maintenance"] <= time.time()

    site.cloud.capacity.announce(vm, None)
    site.compute.unreachable.add("us-central1-a")
    assert not site.sync().steps()
    site.compute.unreachable.clear()
    assert "the next pass will end slurmsync's reservation" in site.run("explain", "c-n-0").out
    assert site.sync().steps() == {"unreserve c-n-0"}
    assert reservations(slurm) == others


def test_one_maintenance_job_waits_for_the_node_to_be_idle_or_is_cancelled(slurm, make_real_site):
    keyed = nodeset(0, 2, enable_opportunistic_maintenance=True)
    site = make_real_site(cluster_config(nodeset={"n": keyed}))
    site.set(custom_scripts_dir="custom")
    script(site.folder / "custom/perform_maintenance.sh", "#SBATCH --output=/dev/null")
    slurm.start("c-n-[0-1]")
    slurm.boot("c-n-[0-1]")
    users = [slurm.submit(f"c-n-{index}") for index in (0, 1)]
    vms = [site.add_vm(f"c-n-{index}") for index in (0, 1)]
    for vm in vms:
        site.cloud.capacity.announce(vm, time.time() + 7200)
    assert site.sync().steps() == {"submit c-n-[0-1]"}
    (site.state_dir / "state.json").unlink()
    assert not site.sync().steps()

    site.cloud.capacity.announce(vms[1], None)
    assert site.sync().steps() == {"cancel c-n-1"}
    slurm.run("scancel", users[0])
    slurm.wait_for_job("3", "COMPLETED")
    assert not site.sync().steps()
    assert slurm.jobs() == {"1": "CANCELLED", "2": "RUNNING", "3": "COMPLETED", "4": "CANCELLED"}
    site.cloud.capacity.announce(vms[1], time.time() + 9000)
    assert site.sync().steps() == {"submit c-n-1"}


def test_the_maintenance_job_fits_in_before_the_reservation(slurm, make_real_site):
    keys = {"enable_opportunistic_maintenance": True, "enable_maintenance_reservation": True}
    site = make_real_site(cluster_config(nodeset={"n": nodeset(0, 1, **keys)}))
    site.set(custom_scripts_dir="custom")
    script(site.folder / "custom/perform_maintenance.sh", "#SBATCH --output=/dev/null")
    slurm.start("c-n-0")
    slurm.boot("c-n-0")
    site.cloud.capacity.announce(site.add_vm("c-n-0"), time.time() + 7 * 86400)
    assert site.sync().steps() == {"reserve c-n-0", "submit c-n-0"}
    slurm.wait_for_job("1", "COMPLETED")


@pytest.mark.on_slurm
def test_a_dead_dyn_node_is_removed_only_when_the_setting_says_so(slurm, make_real_site):
    site = make_real_site(cluster_config(1, nodeset_dyn={"guest": {}}))
    slurm.start("c-n-0", MaxNodeCount=9, TreeWidth=65533)
    for name in ("c-guest-a", "c-guest-b"):
        slurm.run("scontrol", "create", f"nodename={name}", "state=future", "nodeaddr=127.0.0.1")
        slurm.update(name, "resume")
    site.add_vm("c-guest-a")
    assert "c-guest-b" in site.sync().err
    site.set(remove_dead_dyn_nodes=True)
    slurm.update("c-guest-b", "down", "Not responding")
    assert site.sync().steps() == {"remove c-guest-b"}
    assert (set(slurm.states()), site.cloud.mutations()) == ({"c-n-0", "c-guest-a"}, [])


@pytest.mark.on_slurm
def test_a_new_topology_reaches_the_controller_without_a_restart(slurm, make_real_site):
    config = cluster_config(2, login_groups={}, output_dir=str(slurm.folder), slurm_conf_tpl="x")
    config["nodeset"]["n"]["instance_template"] = "global/instanceTemplates/t"
    site = make_real_site(config)
    (slurm.folder / "cloud_topology.conf").write_text("SwitchName=s0 Nodes=c-n-[0-1]\n")
    (slurm.folder / "topology.conf").symlink_to("cloud_topology.conf")
    slurm.start("c-n-[0-1]", TopologyPlugin="topology/tree")
    slurm.boot("c-n-0")
    job = slurm.submit("c-n-0")
    site.add_vm("c-n-0")["resourceStatus"] = {"physicalHost": "/hall/rack/host"}
    assert site.sync().steps() == {"place c-n-0"}
    shown = slurm.run("scontrol", "show", "topology")
    assert re.search(r"SwitchName=h_\w+ Level=0 .*Nodes=c-n-0\n", shown)
    assert (slurm.controller.poll(), slurm.jobs()[job]) == (None, "RUNNING")
