"""Host reports that take long, are refused for now, or leave the VM in repair for days."""

import pytest

from tests.support.site import cluster_config

pytestmark = pytest.mark.slow


@pytest.fixture
def site(make_site, tmp_path):
    site = make_site(cluster_config(login_groups={}, output_dir=str(tmp_path / "etc")))
    site.up(0)
    site.slurm.update("c-n-0", "drain", "XID")
    return site


def test_slurms_idle_timer_spares_a_dynamic_node_whose_host_is_reported(site):
    site.slurm.suspend_time = 300
    vm = site.vm("c-n-0")
    site.minutes(15)
    assert site.vm("c-n-0") is vm
    site.minutes(10)
    assert (site.slurm.never_suspended, site.vm("c-n-0")) == (set(), None)


def test_a_pause_stops_that_too(site):
    site.run("pause")
    site.minutes(2)
    assert (site.slurm.never_suspended, site.cloud.mutations()) == (set(), [])


def test_it_is_spared_in_slurms_files_too_so_that_a_reload_keeps_it(site):
    (site.folder / "etc").mkdir()
    conf = site.folder / "etc/slurm.conf"
    conf.write_text(plain := "SuspendTime=300\nNodeName=c-n-[0-7]\n")
    site.commands.config["SLURM_CONF"] = str(conf)
    site.minutes(1)
    assert "SuspendExcNodes=c-n-0" in conf.read_text()
    site.minutes(20)
    assert conf.read_text() == plain


def test_it_stays_spared_through_a_release_and_not_past_a_hand_back(site):
    site.run("hold", "c-n-[0-1]")
    site.run("release", "c-n-0")
    site.minutes(1)
    site.run("release", "c-n-1")
    assert site.slurm.never_suspended == {"c-n-0"}
    assert (site.run("hand-back").status, site.slurm.never_suspended) == (0, set())


def test_a_report_that_google_refuses_for_good_spares_nothing(site):
    site.cloud.refuse("compute.instances.reportHostAsFaulty", 403, "forbidden")
    site.minutes(2)
    assert site.slurm.never_suspended == set()


def test_a_report_that_ends_at_a_rate_limit_is_sent_again_later(site):
    site.cloud.capacity.repair_error = "RATE_LIMIT_EXCEEDED"
    results = site.minutes(20)
    assert (site.slurm.nodes["c-n-0"].reason, len(site.cloud.mutations())) == ("XID", 1)
    assert {result.status for result in results} == {0}
    (finding,) = site.run("status", "--json").json["findings"]
    assert (finding["severity"], "RATE_LIMIT_EXCEEDED" in finding["text"]) == ("info", True)
    site.cloud.capacity.repair_error = None
    site.minutes(26)
    assert (site.state("c-n-0"), len(site.cloud.mutations())) == ("IDLE", 2)


def test_a_vm_that_stays_in_repair_is_waited_for_with_a_finding(site):
    site.cloud.capacity.repair_seconds, site.world.boot_seconds = 3600, 200
    vm = site.vm("c-n-0")
    (finding,) = site.minutes(30)[-1].json["notices"]
    assert (finding["names"], "while Google repairs" in finding["text"]) == (["c-n-0"], True)
    assert site.slurm.never_suspended == {"c-n-0"}
    site.world.advance(40 * 60)
    site.minutes(7)
    assert (site.vm("c-n-0") is vm, site.state("c-n-0")) == (True, "IDLE")
