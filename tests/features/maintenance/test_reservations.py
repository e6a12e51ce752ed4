"""The reservation for announced maintenance, and the jobs that it keeps out."""

import pytest

from slurmsync.emulator.protocol import stamp
from tests.support.site import cluster_config, nodeset

DAY = 86400


@pytest.fixture
def site(make_site):
    keyed = nodeset(1, 0, enable_maintenance_reservation=True)
    site = make_site(cluster_config(nodeset={"n": keyed}))
    site.up(0)
    return site


def announce(site, hours):
    vm, start = site.vm("c-n-0"), 1_800_000_000 + 80 * DAY
    site.cloud.capacity.announce(vm, start)
    vm["resourceStatus"]["upcomingMaintenance"]["windowEndTime"] = stamp(start + hours * 3600)


def reserved_hours(site):
    reservation = site.slurm.reservations["c-n-0_maintenance"]
    return (reservation.end - reservation.start) / 3600


def test_the_reservation_covers_the_window_also_when_that_grows(site):
    for window, reserved in ((1, 3), (4, 4), (8, 8)):
        announce(site, window)
        site.minutes(1)
        assert (reserved_hours(site), site.sync().steps()) == (reserved, set())


def test_jobs_without_a_time_limit_are_a_finding_until_the_partition_gives_them_one(site):
    announce(site, 4)
    site.minutes(2)
    (finding,) = site.run("status", "--json").json["needs_person"]
    assert finding["names"] == ["c-n-0"]
    assert "--time" in finding["text"] and "PartitionName=p DefaultTime=" in finding["text"]
    site.commands.default_time = "1-00:00:00"
    assert site.sync().json["notices"] == []


def test_partitions_are_read_only_while_there_is_a_notice(site):
    site.minutes(2)
    assert not any("partition" in argv for argv in site.commands.history)
