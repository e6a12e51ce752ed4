"""Living within Google's quotas, and with its slow replies."""

import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from slurmsync.clock import Clock
from slurmsync.emulator.cloud import Cloud
from slurmsync.emulator.compute import ZONES
from slurmsync.gcp.network import Network
from tests.support.site import cluster_config, every_sleep

pytestmark = pytest.mark.slow


def preempt(site, number, first=lambda: None):
    vms = site.up(*range(number), spot=True)
    first()
    site.world.advance(5)
    for vm in vms:
        site.compute.halt(vm)
    return vms


def started(result):
    steps = (
        s for s in result.json["steps"] if (s["action"], s["outcome"]) == ("start", "requested")
    )
    return [name for step in steps for name in step["names"]]


def test_three_thousand_preempted_vms_are_started_as_fast_as_the_quota_allows(make_site):
    site = make_site(cluster_config(3000))
    site.compute.operation_seconds = 20
    preempt(site, 3000)
    results = site.minutes(6)
    assert [len(started(result)) for result in results] == [500] * 6
    assert {(result.status, result.err) for result in results} == {(0, "")}
    assert len(site.cloud.calls) < 4500
    assert not site.calls("Operations.get")


class TestThrottling:
    @pytest.fixture
    def site(self, make_site):
        site = make_site(cluster_config(290, static=10))
        site.compute.operation_seconds, site.compute.quotas.in_flight = 20, 30
        return site

    def test_it_stops_the_requests_counts_no_failure_and_is_learned(self, site):
        preempt(site, 300)
        sent = []
        for _ in range(3):
            site.cloud.calls.clear()
            (result,) = site.minutes(1)
            sent.append((len(site.calls("start")), len(started(result)), result.status))
        assert sent == [(100, 30, 0), (50, 30, 0), (50, 30, 0)]
        assert "Google's rate limit for such requests" in site.run("explain", "c-n-99").out
        assert "failed" not in {outcome for _, _, outcome in site.history()}

    def test_static_nodes_and_those_of_jobs_go_first(self, site):
        preempt(site, 300, lambda: site.slurm.submit(["c-n-297", "c-n-298"]))
        site.cloud.refuse("compute.instances.start", 403, "rateLimitExceeded", times=100)
        site.minutes(1)
        site.compute.quotas.in_flight = 20
        first = {f"c-n-{index}" for index in (*range(10), 297, 298)}
        assert first <= set(started(site.sync()))

    def test_a_limit_that_is_raised_is_used(self, site):
        preempt(site, 300)
        site.minutes(1)
        site.compute.quotas.in_flight = 500
        assert [len(started(result)) for result in site.minutes(2)] == [50, 220]

    def test_it_holds_up_no_other_region_and_no_other_action(self, site):
        preempt(site, 200)
        site.compute.halt(site.up(299, spot=True, zone=ZONES[-1])[0])
        site.stray("c-n-250")
        result = site.sync()
        assert "c-n-299" in started(result) and "delete c-n-250" in result.steps()

    def test_watch_sends_the_rest_as_operations_end(self, site):
        preempt(site, 180)

        def story(now):
            if now > 180 or not any(vm["status"] == "TERMINATED" for vm in vms):
                signal.raise_signal(signal.SIGTERM)

        vms = list(site.compute.instances.values())
        every_sleep(site, story)
        assert site.run("watch").status == 0
        assert site.world.clock.monotonic() < 180


def test_batches_shrink_until_they_are_answered_in_time(make_site):
    def slow(verb, url, headers, body):
        seconds = 0.01 * body.count(b"Content-ID")
        site.world.clock.sleep(min(seconds, 0.5))
        time.sleep(seconds if seconds > 0.5 else 0)
        return handle(verb, url, headers, body)

    site = make_site(cluster_config(150))
    site.set(request_timeout=0.5)
    preempt(site, 150)
    handle, site.cloud.handle = site.cloud.handle, slow
    result = site.sync()
    assert (result.status, len(started(result))) == (0, 150)
    time.sleep(1)  # For the first batch, which arrives though nobody waits for it any more.
    assert (
        Counter(each["operationType"] for each in site.compute.operations.values())["start"] == 150
    )


@pytest.mark.parametrize(
    ("command", "path"),
    [(["watch"], "/operations"), (["wait", "c-n-1", "--timeout=1"], "/instances")],
)
def test_a_reply_that_trickles_is_cut_off_like_a_silent_one(site, server, command, path):
    site.up(0, spot=True)
    site.set(request_timeout=0.2)
    server.trickles, began = path, time.monotonic()
    every_sleep(
        site, lambda now: command == ["watch"] and now > 9 and signal.raise_signal(signal.SIGTERM)
    )
    assert "no answer in 0.2 s" in site.run(*command).out
    assert time.monotonic() - began < 8


def test_watch_and_wait_cost_no_overhead_beside_two_hundred_thousand_old_operations(site):
    site.compute.old_operations = 200_000
    site.compute.quotas.a_minute["overhead"] = 0
    site.compute.halt(site.up(0, spot=True)[0])
    assert site.run("wait", "c-n-1", "--timeout=20").status == 3
    every_sleep(site, lambda now: now > 90 and signal.raise_signal(signal.SIGTERM))
    assert site.run("watch").err == ""
    assert (len(site.calls("zoneOperations.list")) > 20, site.compute.quotas.refusals) == (True, 0)


class TestManyAbsentVms:
    @pytest.fixture
    def site(self, make_site):
        site = make_site(cluster_config(600))
        site.vms = site.up(*range(600))
        return site

    def test_take_a_listing_and_a_bounded_number_of_reads(self, site):
        site.compute.instances.clear()
        assert site.sync("--release-brake").steps() == {"down c-n-[0-599]"}
        assert (len(site.calls("instances.get")), len(site.calls("instances.list"))) == (400, 4)

    def test_a_listing_that_lags_both_times_is_caught_by_the_direct_reads(self, site):
        site.compute.lagging = dict.fromkeys(site.compute.instances)
        assert (site.sync("--release-brake").steps(), site.writes()) == (set(), 0)


def test_a_silence_inside_a_reply_is_a_timeout_whichever_timer_ends_first(server):
    def at_once(exchange):
        """As on a busy machine, where the socket's timer can end before the caller's."""
        with ThreadPoolExecutor() as pool:
            return pool.submit(exchange)

    server.cloud, server.trickles = Cloud(Clock(), "p"), "/instances"
    url = f"http://127.0.0.1:{server.server_address[1]}/compute/v1/projects/p/aggregated/instances"
    with pytest.raises(TimeoutError, match=r"no answer in 0\.5 s"):
        Network(at_once).send("GET", url, None, {}, 0.5)
