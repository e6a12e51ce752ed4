"""What a switch must survive on the real controller: a failover, a waiting config, going back."""

import os
import re
import secrets
import subprocess
import sys

import pytest
import yaml

from tests.support import releases
from tests.support.bucket import PROGRAMS
from tests.support.isolation import SHARED_RUN, wait_for
from tests.support.real_slurm import RealSlurm
from tests.support.rendered import boot, change, prepare
from tests.support.site import RealSite

# slurmsync, and the slurmctld that it starts, on a host with its own name and /etc/hosts.
AS_HOST = """
import socket, subprocess, sys, slurmsync.host
subprocess.run(["mount", "--bind", "../hosts", "/etc/hosts"], check=True)
socket.sethostname(sys.argv[1])
slurmsync.host.Host.address_of = lambda *_: ""
sys.exit(subprocess.call(sys.argv[2:]) if "systemctl" in sys.argv else slurmsync.main(sys.argv[2:]))
"""


def settle(site, bucket, *lines):
    """Publish one of the cases, for a controller that can run in the test's folders."""
    conf = [*site.slurm.settings(SlurmctldHost=None), *lines, "include cloud.conf", ""]
    node = {"CPUs": 1, "CoresPerSocket": 1, "RealMemory": 1, "NodeAddr": "127.0.0.1"}
    for name in bucket:
        if name.startswith("nodeset_configs"):
            ports = "[17000-17001]" if "oak" in name else "[17002-17003]"
            bucket[name] = bucket[name] | {"node_conf": node | {"Port": ports}}
        elif name.startswith("partition_configs"):
            terms = bucket[name]["partition_conf"] | {"DefMemPerCPU": 1}
            bucket[name] = bucket[name] | {"partition_conf": terms}
    parameters = {"no_comma_params": True, "scheduler_parameters": "batch_sched_delay=0"}
    main = {"slurm_conf_tpl": "\n".join(conf), "cloud_parameters": parameters}
    releases.apply(site, bucket, slurm_bin_dir=str(site.slurm.bin), **main)
    return site.sync()


def controller(folder, server, slurm):
    folder.mkdir()
    site = prepare(
        RealSite(folder, {"slurm_cluster_name": "hpc", "project": "demo-project"}, server, slurm)
    )
    site.config_path.unlink()
    for program in PROGRAMS:
        (folder / program).write_text("#!/bin/sh\n")
        (folder / program).chmod(0o755)
    return site


@pytest.mark.on_slurm("forky", "trixie")
def test_after_a_config_change_the_standby_takes_over_with_its_jobs(
    slurm, prefix, open_folder, server
):
    other = RealSlurm(open_folder / "other", prefix)
    first = controller(open_folder / "first", server, slurm)
    second = controller(open_folder / "second", server, other)
    server.cloud = second.cloud = first.cloud
    case = releases.case("1-standby")
    (open_folder / "hosts").write_text("127.0.0.1 hpc-controller-0\n127.0.0.2 hpc-controller-1\n")
    hosts = [f"SlurmctldHost=hpc-controller-{n}(127.0.0.{n + 1})" for n in (0, 1)]
    lines = [
        "{slurmctld_hosts}",
        f"StateSaveLocation={slurm.folder}/state",
        "SlurmctldTimeout=10",
        "CommunicationParameters=NoCtldInAddrAny",
    ]
    for number, site in enumerate([first, second]):
        name = f"hpc-controller-{number}"
        site.slurm.conf.write_text(
            "\n".join([*site.slurm.settings(SlurmctldHost=None), *hosts, ""])
        )
        site.program = ["unshare", "--uts", "--mount", sys.executable, "-c", AS_HOST, name]

    def pass_on_both(*layers):
        for site in (first, second):
            result = settle(site, releases.objects(*layers), *lines)
            assert (result.status, result.err) == (0, ""), result.err
        return result

    pass_on_both(case["before"])
    subprocess.run([*second.program, "systemctl"], env=second.env, cwd=second.folder, check=True)
    wait_for(lambda: slurm.run("scontrol", "ping", check=False).count("is UP") == 2, "the standby")
    first.add_vm("hpc-oak-0")
    slurm.boot("hpc-oak-0")
    job = slurm.submit("hpc-oak-0")
    standby = pass_on_both(case["before"], case["after"])
    assert ("restart slurmctld" in standby.steps(), sum(standby.json["nodes"].values())) == (
        True,
        0,
    )
    waiting = slurm.submit("hpc-elm-0", "-p", "bark", "--begin=now+1hour", wait=False)
    first.run("hold", "hpc-oak-1")
    first.run("pause")

    slurm.run("scontrol", "takeover")
    wait_for(
        lambda: "controller-0 is DOWN" in slurm.run("scontrol", "ping", check=False),
        "the primary to leave",
    )
    assert "controller-1 is UP" in slurm.run("scontrol", "ping", check=False)
    assert other.jobs() == {job: "RUNNING", waiting: "PENDING"}
    assert second.sync().json["nodes"]["unchanged"] == 4
    assert "Ended" in second.run("unpause").out
    assert "undrain hpc-oak-1" not in second.sync().steps()
    assert "DRAIN" in other.states()["hpc-oak-1"]
    assert second.run("release", "hpc-oak-1").status == 0
    assert "DRAIN" not in other.states()["hpc-oak-1"]


def test_a_job_that_waits_in_a_dropped_partition_holds_up_nothing_else(slurm, open_folder, server):
    site, case = controller(open_folder / "scripts", server, slurm), releases.case("2-dropped")
    site.set(stuck_after=0)
    here = "SlurmctldHost=localhost(127.0.0.1)"
    assert settle(site, releases.objects(case["before"]), here).status == 0
    job = slurm.submit("hpc-elm-0", "-p", "bark", "--begin=now+1hour", wait=False)
    result = settle(site, releases.objects(case["before"], case["after"]), here)
    oak = yaml.safe_load(site.config_path.read_text())["nodeset"]["oak"]
    assert (result.status, oak["instance_template"][-5:]) == (0, "oak-2")
    assert (slurm.jobs()[job], "DRAIN" in slurm.states()["hpc-elm-1"]) == ("PENDING", True)
    assert slurm.run("sbatch", "-p", "bark", "--wrap", "true", check=False) == ""

    for cure in sorted(re.findall(r"`(scontrol update [^`]+)`", result.err), reverse=True):
        argv = cure.replace("OTHER", "wood").split()  # Just after a restart, Slurm may say "later".
        wait_for(lambda argv=argv: subprocess.run(argv, env=slurm.env).returncode == 0, cure)
    assert "restart slurmctld" in site.sync().steps()
    assert (slurm.jobs()[job], set(slurm.states())) == ("PENDING", {"hpc-oak-0", "hpc-oak-1"})


@pytest.mark.on_slurm("forky", "trixie")
def test_a_cluster_with_slurms_own_authentication_is_reconfigured(rendered_site, slurm):
    site, key = rendered_site, rendered_site.folder / "etc/slurm.key"
    key.write_bytes(secrets.token_bytes(1024))
    key.chmod(0o600)
    site.config["enable_slurm_auth"] = True
    lines = "AuthType=auth/slurm", "CredType=cred/slurm"
    for size in (1, 2):
        result = change(site, size, *lines)
        assert result.status == 0, result.err
    assert os.stat("/run/slurmctld/sack.socket").st_dev != SHARED_RUN
    assert site.sync().json["nodes"]["unchanged"] == 2
    assert "Slurm rejects the rendered files" in change(site, 3, *lines, "NoSuchKey=1").err


@pytest.mark.on_slurm("forky")
def test_handing_back_lifts_drains_exclusions_reservations_and_pins(rendered_site, slurm):
    site = rendered_site
    assert change(site, 3, split=True).status == 0
    before = (site.folder / "etc/cloud.conf").read_text()
    boot(site, "c-n-0")["resourceStatus"] = {"physicalHost": "/hall/rack/1"}
    assert "place c-n-0" in site.sync().steps()
    site.run("hold", "c-n-1")
    slurm.update("c-n-2", "drain", "slurmsync: resting after a stockout")
    for name in ("c-n-0_check", "theirs"):
        terms = "nodes=c-n-0 users=root starttime=now duration=60 flags=maint,ignore_jobs"
        slurm.run("scontrol", "create", "reservation", f"reservationname={name}", *terms.split())

    result = site.run("hand-back")
    assert (result.status, result.err) == (0, ""), result.out
    assert all("DRAIN" not in state for state in slurm.states().values())
    shown = "".join(slurm.run("scontrol", "show", what) for what in ("nodes", "res", "config"))
    assert re.findall(r"ReservationName=(\S+)", shown) == ["theirs"]
    assert not re.search(r"\n   Topology=|SuspendExcNodes *= c-n", shown)
    assert (site.folder / "etc/cloud.conf").read_text() == before
    assert "c-n-[0-2]" in slurm.run("scontrol", "show", "topology")
