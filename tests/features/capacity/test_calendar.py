"""Nodesets whose reservation was booked in calendar mode."""

import pytest

from tests.support.site import cluster_config, nodeset

OFF = "IDLE+DRAIN+POWERED_DOWN"


@pytest.fixture
def site(make_site):
    booked = nodeset(
        1, 1, reservation_name="projects/p/reservations/june", zone_policy_allow=["us-central1-a"]
    )
    site = make_site(cluster_config(nodeset={"n": booked}))
    now = site.world.clock.now()
    site.cloud.capacity.reservations["june"] = (now + 1200, now + 86400)
    return site


def test_one_that_has_not_begun_is_waited_for(site):
    results = site.minutes(20)
    assert [result.json["notices"] for result in results] == [[]] * 20
    assert (site.state("c-n-0"), site.state("c-n-1"), site.vm("c-n-0")) == (OFF, OFF, None)
    assert [result.json["notices"] for result in site.minutes(3)] == [[]] * 3
    assert (site.state("c-n-0"), site.state("c-n-1")) == ("IDLE", "IDLE+POWERED_DOWN")
    reads = len(site.calls("reservations.get"))
    site.minutes(2)
    assert len(site.calls("reservations.get")) == reads


def test_boots_that_were_refused_before_it_began_delay_nothing(site):
    site.set(rest_after=1, rest_for=3600)
    site.force("c-n-1", "DOWN+POWERING_UP", "Reservation is not active, nodes cannot be resumed")
    site.slurm.nodes["c-n-1"].reason_time = site.world.clock.now()
    assert not any(result.json["notices"] for result in site.minutes(23))
    assert site.state("c-n-0") == "IDLE"


def test_the_wait_goes_on_while_google_does_not_answer(site):
    site.minutes(1)
    site.cloud.refuse("compute.reservations.get", 503, "backendError")
    assert (site.sync().steps(), site.state("c-n-0")) == (set(), OFF)


def test_one_that_may_not_be_read_is_no_error_and_no_wait(site):
    site.cloud.refuse("compute.reservations.get", 403, "forbidden")
    result = site.sync()
    assert (result.status, result.err, result.steps()) == (0, "", {"power_up c-n-0"})


def test_an_ordinary_reservation_is_no_wait_even_if_it_is_empty(site):
    site.cloud.capacity.reservations["june"] = (site.world.clock.now() + 1200, None)
    assert site.sync().steps() == {"power_up c-n-0"}
