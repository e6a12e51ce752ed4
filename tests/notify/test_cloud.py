"""With no settings, Cloud Logging gets each turn of a finding and Cloud Monitoring a heartbeat."""

import pytest

from tests.support.site import cluster_config, nodeset

ENTRIES, SERIES = "entries.write", "timeSeries.create"


def turns(site):
    return [
        (each["jsonPayload"]["event"], each["jsonPayload"]["finding"]["kind"], each["severity"])
        for each in site.cloud.logging.entries
    ]


def last_points(site):
    def key(metric):
        return " ".join([metric["type"].rpartition("/")[2], *metric["labels"].values()])

    series = site.cloud.monitoring.series
    return {key(s["metric"]): int(s["points"][0]["value"]["int64Value"]) for s in series}


def test_a_stopped_slurmctld_is_one_critical_entry_and_later_its_closing(site):
    site.minutes(1)
    site.commands.is_up = False
    site.minutes(20)
    assert turns(site) == [("open", "slurm", "CRITICAL")]
    assert (len(site.calls(SERIES)), last_points(site)["findings critical"]) == (21, 1)
    site.commands.is_up = True
    site.minutes(2)
    assert turns(site)[1:] == [("close", "slurm", "INFO")]
    entry = site.cloud.logging.entries[0]
    assert entry["logName"] == "projects/p/logs/slurmsync"
    assert "`scontrol ping`" in entry["jsonPayload"]["message"]


def test_a_new_controller_has_15_minutes_to_start_slurmctld(site):
    site.commands.is_up = False
    site.minutes(15)
    assert turns(site) == [("open", "slurm", "INFO")]
    site.minutes(1)
    assert turns(site)[1:] == [("worsen", "slurm", "CRITICAL")]


def test_a_pass_writes_a_few_series_in_one_request(make_site):
    site = make_site(cluster_config(5, 3))
    site.up(0, 1, 2)
    site.slurm.update("c-n-1", "drain", "mine")
    site.sync()
    site.sync()  # Google would refuse a second point so soon.
    assert len(site.calls(SERIES)) == 1
    assert last_points(site) == {
        "heartbeat": 1,
        "findings critical": 0,
        "findings warning": 0,
        "nodes n wanted": 3,
        "nodes n up": 2,
        "nodes n out": 1,
    }


def test_many_nodesets_take_as_many_requests_as_google_needs(make_site):
    site = make_site(cluster_config(nodeset={f"n{i}": nodeset(0, 1) for i in range(70)}))
    site.sync()
    assert (len(site.calls(SERIES)), len(site.cloud.monitoring.series)) == (2, 213)


@pytest.mark.parametrize("how", ["setting", "shadow", "dry run", "login"])
def test_nothing_is_sent(site, how):
    site.stray("c-old-0", status="TERMINATED")
    site.set(cloud_monitoring=how != "setting", shadow=how == "shadow")
    if how == "login":
        site.cloud.attributes["slurm_instance_role"] = "login"
    site.run(*["--dry-run"] * (how == "dry run"))
    assert site.calls(ENTRIES) + site.calls(SERIES) == []


@pytest.mark.slow
def test_without_the_roles_passes_work_and_try_again_only_now_and_then(site):
    site.cloud.refuse("logging.*", 403, "forbidden")
    site.cloud.refuse("monitoring.*", 403, "forbidden")
    site.stray("c-old-0", status="TERMINATED")
    site.stray("c-n-0")
    results = site.minutes(40)
    assert ({each.status for each in results}, site.vm("c-n-0")) == ({0}, None)
    assert (len(site.calls(ENTRIES)), len(site.calls(SERIES))) == (2, 2)
    said = " ".join(site.run("doctor").out.split())
    assert "roles/logging.logWriter" in said and "roles/monitoring.metricWriter" in said
    site.cloud.traps.clear()
    site.commands.is_up = False
    site.minutes(1)
    assert turns(site) == [("open", "slurm", "CRITICAL"), ("open", "unknown", "WARNING")]


def test_one_lost_reply_costs_one_heartbeat_and_no_entry(site):
    site.stray("c-old-0", status="TERMINATED")
    site.cloud.drop("monitoring.*")
    site.cloud.drop("logging.*", after=True)
    assert {each.status for each in site.minutes(3)} == {0}
    assert (len(site.cloud.monitoring.series), len(site.calls(ENTRIES))) == (2 * 6, 2)
    assert turns(site) == [("open", "unknown", "WARNING")]


def test_a_pass_that_used_all_its_time_is_still_told(site):
    site.minutes(1)
    site.cloud.on("compute.instances.aggregatedList", lambda _: site.world.clock.sleep(55))
    site.stray("c-n-0")
    assert site.sync().status == 1
    assert ("open", "deadline", "WARNING") in turns(site)
