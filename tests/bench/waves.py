"""A wave of preemptions under Google's quotas, until every VM has been asked to start."""

import time

from tests.bench.scenes import Preemption
from tests.support.isolation import wait_for


def _wave(site):
    quotas = site.compute.quotas
    limits = quotas.a_minute, quotas.in_flight
    Preemption(site).stage()
    quotas.a_minute, quotas.in_flight = limits
    site.compute.operation_seconds = 20
    site.cloud.calls.clear()


def _is_over(site):
    with site.cloud.lock:
        return not any(vm["status"] == "TERMINATED" for vm in site.compute.instances.values())


def under_cron(site):
    """The minute between two passes is not waited for: what it brings is made to happen."""
    _wave(site)
    passes = 0
    while not _is_over(site):
        passes += 1
        assert site.sync().status == 0 and passes < 60
        site.compute.finish_operations(early=True)
        site.compute.quotas.used.clear()
    return {"passes": passes, "calls": len(site.cloud.calls)}


def under_watch(site):
    _wave(site)
    began = time.monotonic()
    with open(site.folder / "watch.log", "w") as log:
        watch = site.start("watch", stdout=log)
        wait_for(lambda: _is_over(site), "the wave to end", 900)
        minutes = (time.monotonic() - began) / 60
        watch.terminate()
        assert watch.communicate()[1] == ""
    return {"minutes": minutes, "calls": len(site.cloud.calls)}
