"""The report of a simulated month has the model's own figures."""

from datetime import datetime
from statistics import median

import pytest
from pytest import approx

from tests.features.report.month import DAY, live_through_a_month

STATIC, GPUS, PRICE = {"gpu": 8, "cpu": 2}, {"gpu": 8, "cpu": 0}, {"gpu": 88.5, "cpu": 0}


def spread(seconds):
    return {"median": median(seconds), "worst": max(seconds)} if seconds else None


def expected(month, nodeset, since, until):
    causes = {c: h for (n, c), h in month.hours_out(since, until).items() if n == nodeset}
    planned = causes.get("held", 0)
    out = sum(causes.values()) - planned
    losses = [loss for loss in month.losses if nodeset in loss[0].nodes[0]]
    work = sum(
        len(job.nodes) * max(0, min(lost, until) - max(began, since)) / 3600
        for job, began, lost, _ in losses
    )
    idle = sum(
        max(0, min(ended, until) - max(began, since)) / 3600
        for name, began, ended in month.idle
        if nodeset in name
    )
    healed = [
        ended - began
        for name, cause, began, ended in month.outages
        if nodeset in name and cause != "held" and ended and since < ended <= until
    ]
    return {
        "causes": approx(causes),
        "hours": approx((out, work, idle, planned)),
        "availability": approx(1 - out / (STATIC[nodeset] * (until - since) / 3600 - planned)),
        "to heal": spread(healed),
        "to run again": spread([again - at for *_, at, again in losses if since < again <= until]),
        "gpu hours": approx((out + work + idle) * GPUS[nodeset]),
        "money": approx((out + work + idle) * PRICE[nodeset]),
    }


def reported(row):
    hours = row["node_hours"]
    return {
        "causes": {each["cause"]: each["node_hours"] for each in row["causes"]},
        "hours": tuple(hours[k] for k in ("failures", "lost_work", "idle_survivors", "planned")),
        "availability": row["static_availability"],
        "to heal": row["seconds_to_heal"],
        "to run again": row["seconds_to_run_again"],
        "gpu hours": row["gpu_hours_lost"],
        "money": row["cost"] or 0,
    }


@pytest.mark.slow
def test_the_figures_are_the_models_own_for_the_month_and_for_parts_of_it(make_site):
    month = live_through_a_month(make_site)
    assert (len(month.outages), len(month.losses)) == (7, 2)
    assert {name.split("-")[1] for name, *_ in month.idle} == {"gpu", "cpu"}
    # The parts cut through a job's lost work, a hold, a drain, and an outage that is still open.
    for first, last in ((0, 30), (0, 4.5), (4.5, 12.5), (12.5, 18), (18, 29.5), (29.5, 30)):
        since, until = (month.began + day * DAY for day in (first, last))
        flags = [
            f"--since={datetime.fromtimestamp(since)}",
            f"--until={datetime.fromtimestamp(until)}",
        ]
        nodesets = month.site.run("report", "--json", *flags).json["nodesets"]
        for name in STATIC:
            assert reported(nodesets[name]) == expected(month, name, since, until), flags

    report = month.site.run("report", "--json", "--since=31d").json
    assert [row["node"] for row in report["worst_nodes"]][:2] == ["c-gpu-5", "c-gpu-2"]
    worst_host = report["worst_hosts"][0]
    assert (worst_host["host"], worst_host["failures"]) == ("/hall/rack/host-7", 2)
    assert [row["job"] for row in report["jobs"]] == [str(loss[0].id) for loss in month.losses]
    assert report["total"]["still_out"] == 1
    assert sum(report["course"]["node_hours"]) == approx(report["total"]["node_hours_lost"])

    text = month.site.run("report", "--since=30d").out
    assert max(map(len, text.splitlines())) <= 80
    assert "no checkpoints" in text
