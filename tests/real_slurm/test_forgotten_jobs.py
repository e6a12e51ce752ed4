"""The real sacct and slurmdbd tell of a job that slurmctld has forgotten."""

import json

import pytest

from tests.real_slurm.test_users import AS_NOBODY, as_nobody
from tests.support.accounting import CONTROLLER_LINES, Accounting, with_sacct
from tests.support.isolation import wait_for
from tests.support.site import cluster_config


@pytest.mark.on_slurm("forky", "trixie")
def test_its_owner_and_root_learn_what_became_of_a_requeued_job(slurm, make_real_site):
    def as_owner(*words):
        program = [site.program[0], "-c", AS_NOBODY, "--config", site.config_path]
        return as_nobody(site, *program, *words)

    site = make_real_site(cluster_config(1))
    with_sacct(site, slurm)
    site.folder.chmod(0o700)
    accounting = Accounting(slurm)
    slurm.start("c-n-0", MinJobAge=2, **dict(line.split("=") for line in CONTROLLER_LINES))
    vm = site.add_vm("c-n-0", spot=True)
    slurm.boot("c-n-0")
    sbatch = ["sbatch", "--parsable", "-D/", "-o/dev/null", "--wrap=sleep 600"]
    nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    job = as_nobody(site, *nobody, *sbatch).out.strip()
    slurm.wait_for_job(job, "RUNNING")
    slurm.run("scontrol", "update", f"jobid={job}", "admincomment=billed to|a\ngrant")
    # Slurm 24.11 can return the DOWN node to service by itself. The job must not start there.
    slurm.run("scontrol", "update", "partitionname=p", "state=down")
    slurm.kill_slurmd("c-n-0")
    site.compute.halt(vm)
    assert site.sync().status == 0
    slurm.wait_for_job(job, "PENDING")
    site.sync()
    slurm.run("scancel", job)
    wait_for(lambda: job not in slurm.jobs(), "slurmctld to forget the job", 90)

    result = as_owner("jobs", job, "--json")
    (story,) = json.loads(result.out)["stories"]
    assert (story["user"], story["slurm_state"]) == ("nobody", "CANCELLED")
    runs = [(run["state"], run["nodes"], run["failed_node"]) for run in story["runs"]]
    assert runs == [("NODE_FAIL", "c-n-0", "c-n-0"), ("CANCELLED", "", "")]
    (loss,) = story["losses"]
    assert loss.startswith("lost c-n-0 at ") and "Spot VM was preempted" in loss
    assert site.run("jobs", job, "--json").json["stories"] == [story]
    assert "on c-n-0: NODE_FAIL; c-n-0 failed" in as_owner("jobs", job).out
    assert "no job 999, in its queue or in its accounting" in as_owner("jobs", "999").out

    site.set(command_timeout=2)
    for trouble in (accounting.stall, accounting.stop):
        trouble()
        result = site.run("jobs", job)
        assert (result.status, "accounting did not answer" in result.out) == (1, True), result


@pytest.mark.on_slurm("forky", "trixie")
def test_a_cluster_without_accounting_says_so(slurm, make_real_site):
    site = make_real_site(cluster_config(1))
    with_sacct(site, slurm)
    slurm.start("c-n-0")
    result = site.run("jobs", "7")
    assert (result.status, "this cluster keeps no accounting" in result.out) == (1, True), result
