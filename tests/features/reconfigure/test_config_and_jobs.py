"""However a change of config comes about or is undone, it ends no job."""

import pytest

from slurmsync.host import Finished
from tests.support.bucket import (
    apply_first_config,
    publish,
    renderable,
    replace_the_originals_files,
    restarts,
)


class Killed(BaseException):
    pass


def kill():
    raise Killed


def job_on(site, index):
    site.up(index)
    return site.slurm.submit([f"c-n-{index}"])


def interrupt(site, word):
    site.before_command(word, kill)
    with pytest.raises(Killed):
        site.sync()


@pytest.fixture
def site(site):
    return apply_first_config(site)


@pytest.mark.parametrize("by_hand", [False, True])
def test_whatever_becomes_of_the_local_config(site, by_hand):
    job = job_on(site, 7)
    publish(site, config := renderable(site, 7))
    site.configure(**config) if by_hand else site.config_path.unlink()
    assert "would end the jobs on c-n-7" in site.sync().err
    assert (job.state, restarts(site)) == ("RUNNING", [])


def test_a_job_that_waits_for_a_dropped_node_counts_too(site):
    replace_the_originals_files(site)
    site.slurm.update("c-n-7", "drain", "mine")
    site.slurm.submit(["c-n-7"])
    publish(site, renderable(site, 7))
    assert ("would end the jobs on c-n-7" in site.sync().err, restarts(site)) == (True, [])


def test_the_jobs_are_the_last_thing_that_is_read(site):
    publish(site, renderable(site, 7, partitions={"new": {"partition_nodeset": ["n"]}}))
    site.sync()
    history = site.commands.history
    assert history[["restart" in argv for argv in history].index(True) - 1][0] == "squeue"


@pytest.mark.parametrize("killed", [False, True])
def test_a_controller_that_ran_on_the_new_files_is_restarted_on_them(site, killed):
    def stall():
        jobs.append(job_on(site, 8))
        site.commands.is_up = False
        return kill() if killed else Finished(1, b"", b"Socket timed out")

    jobs = []
    publish(site, renderable(site, 9))
    site.before_command("reconfigure", stall)
    if killed:
        with pytest.raises(Killed):
            site.sync()
        interrupt(site, "restart")
    site.minutes(2)
    assert (jobs[0].state, site.sync().status) == ("RUNNING", 0)


def test_but_not_for_ever_if_every_reload_kills_it(site):
    def run(argv, real=site.commands.run):
        if "reconfigure" in argv and "c-n-8" in site.slurm.nodes:
            site.commands.is_up = False
        return real(argv)

    site.commands.run = run
    publish(site, renderable(site, 9))
    assert any("the previous files are back" in result.err for result in site.minutes(2))
    assert site.commands.is_up


@pytest.mark.parametrize(("size", "restarted"), [(9, 1), (7, 0)])
def test_a_damaged_record_costs_one_guarded_restart(site, size, restarted):
    publish(site, renderable(site, size))
    interrupt(site, "restart")
    job = job_on(site, 7)
    (site.state_dir / "reconfigure.json").write_text("{")
    site.minutes(3)
    assert (job.state, len(restarts(site))) == ("RUNNING", restarted)


def test_a_config_that_waits_for_a_hold_is_told(site):
    site.run("hold", "--all")
    publish(site, renderable(site, 9))
    assert "not applied yet, because somebody has put all nodes on hold" in site.sync().err
