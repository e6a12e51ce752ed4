"""Reconfiguring the real slurmctld, with a job running."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.isolation import wait_for
from tests.support.rendered import SYSTEMCTL, boot, change


@pytest.fixture
def site(rendered_site):
    return rendered_site


@pytest.mark.on_slurm
def test_nodes_are_added_and_a_fatal_config_is_rolled_back_while_a_job_runs(site, slurm):
    assert change(site, 1).status == 0
    slurm.run("scontrol", "update", "nodename=c-n-0", "nodeaddr=127.0.0.1")
    site.add_vm("c-n-0")
    slurm.boot("c-n-0")
    job = slurm.submit("c-n-0")

    grown = change(site, 3)
    assert (grown.status, grown.err) == (0, "")
    assert set(slurm.states()) == {"c-n-0", "c-n-1", "c-n-2"}
    assert (site.programs / "systemctl.log").read_text() == "restart slurmctld.service\n" * 2
    assert "slurmctld restarted" in (site.programs / "wall.log").read_text()

    good = slurm.conf.read_text()
    assert "Slurm rejects the rendered files" in change(site, 4, "NoSuchKey=1").err
    fatal = change(site, 4, "PriorityType=priority/nonexistent")
    assert (fatal.status, slurm.conf.read_text()) == (1, good)
    assert "the previous files are back" in fatal.err
    assert (len(slurm.states()), slurm.jobs()[job]) == (3, "RUNNING")
    assert "Restarts=0" in slurm.run("scontrol", "show", "job", job)


def wrap(site, program, script):
    """Run `script` before the real program."""
    real = site.slurm.bin / program
    (site.programs / program).write_text(f'#!/bin/bash\n{script}\nexec {real} "$@"\n')
    (site.programs / program).chmod(0o755)


def test_a_job_that_starts_on_a_dropped_node_after_a_kill_runs_on(site, slurm):
    assert change(site, 2).status == 0
    boot(site, "c-n-1")
    systemctl = site.programs / "systemctl"
    systemctl.write_text("#!/bin/sh\nkill -9 $PPID\n")
    assert change(site, 1).status == -9
    systemctl.write_text(SYSTEMCTL)
    slurm.update("c-n-1", "resume")  # A person does, or no job could start there.
    job = slurm.submit("c-n-1")

    assert "it would end the jobs on c-n-1" in site.sync().err
    slurm.run("scontrol", "reconfigure")
    wait_for(lambda: site.sync().status == 0, "the controller to answer again")
    assert (slurm.jobs()[job], site.cloud.mutations()) == ("RUNNING", [])


def test_a_job_that_starts_on_an_added_node_outlasts_a_reload_that_times_out(site, slurm):
    site.config["slurm_bin_dir"] = str(site.programs)
    reached, go_on = site.folder / "reached", site.folder / "go-on"
    wrap(site, "squeue", "")
    wrap(site, "scontrol", "")
    assert change(site, 1).status == 0
    hang = f"touch {reached}; until [ -e {go_on} ]; do sleep 0.1; done; echo timed out; exit 1"
    wrap(site, "scontrol", f"if [ $1 = reconfigure -a ! -e {reached} ]; then {hang}; fi")
    with ThreadPoolExecutor() as pool:
        changing = pool.submit(change, site, 2)
        wait_for(reached.exists, "the reload")
        boot(site, "c-n-1")
        job = slurm.submit("c-n-1")
        go_on.touch()
    assert "reload slurmctld" in changing.result().steps()
    assert (slurm.jobs()[job], site.sync().status) == ("RUNNING", 0)


@pytest.mark.on_slurm
def test_suspended_and_waiting_jobs_keep_their_nodes(site, slurm):
    assert change(site, 3).status == 0
    boot(site, "c-n-1")
    slurm.run("scontrol", "suspend", slurm.submit("c-n-1"))
    slurm.submit("c-n-2", "--begin=now+1hour", wait=False)
    assert "would end the jobs on c-n-[1-2]" in change(site, 1).err
    assert sorted(slurm.jobs().values()) == ["PENDING", "SUSPENDED"]
