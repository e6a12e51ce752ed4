"""A controller that uses slurmdbd, or is slow to start, gets no restart that would harm it."""

import pytest

from tests.support.accounting import CONTROLLER_LINES, Accounting
from tests.support.isolation import wait_for
from tests.support.rendered import SYSTEMCTL, boot, change


@pytest.fixture
def site(rendered_site):
    return rendered_site


def restarts(site):
    return len((site.programs / "systemctl.log").read_text().splitlines())


def kinds_of_findings(site):
    return [finding["kind"] for finding in site.run("status", "--json").json["findings"]]


@pytest.mark.on_slurm("forky", "trixie")
def test_a_new_config_waits_while_slurmdbd_is_stalled_but_not_while_it_is_stopped(site, slurm):
    accounting = Accounting(slurm)
    site.set(reconfigure_deadline=30)
    assert change(site, 1, *CONTROLLER_LINES).status == 0
    assert "test" in slurm.run("sacctmgr", "-n", "show", "cluster")
    boot(site, "c-n-0")
    job = slurm.submit("c-n-0")

    accounting.stall()
    assert "slurmdbd does not answer" in change(site, 2, *CONTROLLER_LINES).err
    assert (restarts(site), len(slurm.states()), kinds_of_findings(site)) == (1, 1, ["slurmdbd"])

    accounting.go_on()
    assert site.sync().status == 0
    assert (restarts(site), len(slurm.states()), kinds_of_findings(site)) == (2, 2, [])

    accounting.stop()
    assert change(site, 3, *CONTROLLER_LINES).status == 0
    assert (restarts(site), len(slurm.states()), slurm.jobs()[job]) == (3, 3, "RUNNING")


def test_a_controller_that_is_slow_to_start_is_not_restarted_again(site, slurm):
    assert change(site, 1).status == 0
    boot(site, "c-n-0")
    job, go_on = slurm.submit("c-n-0"), site.folder / "go-on"
    slowly = f"(until [ -e {go_on} ]; do sleep 0.1; done; exec slurmctld -D)"
    (site.programs / "systemctl").write_text(SYSTEMCTL.replace("slurmctld -D", slowly))
    site.set(reconfigure_deadline=1)

    assert "does not restart it again" in change(site, 2).err
    site.sync()
    go_on.touch()
    slurm.wait_for_controller()
    wait_for(lambda: site.sync().status == 0, "a pass to finish the change")
    assert (restarts(site), len(slurm.states()), slurm.jobs()[job]) == (2, 2, "RUNNING")
    assert not (site.state_dir / "reconfigure.json").exists()
