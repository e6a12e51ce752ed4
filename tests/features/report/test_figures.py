"""The report of written records: the rules of counting, the edges, and the cost."""

import cProfile
import pstats
import random
import time
from datetime import datetime, timezone

import pytest
from pytest import approx

from slurmsync.emulator.slurm_records import Size
from slurmsync.features.health.state import Attempt, Effect, Outage, Remedy, Trouble
from slurmsync.features.jobs.state import Incident, IncidentState, JobLoss
from slurmsync.features.report.chart import bars
from slurmsync.model.grouping import group
from slurmsync.state import rows
from slurmsync.state.journal import as_lines
from tests.support.healing import static_site
from tests.support.site import ModelSite, cluster_config, nodeset

NOW, HOUR = 1_800_000_000, 3600  # The model's clock starts there.


def ago(hours):
    return None if hours is None else NOW - hours * HOUR


def outage(node, began, ended, cause=Trouble.VM_STOPPED, **more):
    """Times are hours ago."""
    more = {"idle": ago(began), "ended": ago(ended)} | more
    return Outage(f"c-{node}", ago(began), cause, **more)


def loss(nodes, at, node_hours=0, ran_again=None, kept="", kept_until=None, **more):
    times = {"ran_again": ago(ran_again), "kept_until": ago(kept_until)}
    return JobLoss(ago(at), "c-n-0", nodes, "it stopped", node_hours, kept=kept, **times | more)


def job(number, *losses, ended=0, user="ana", state=IncidentState.FINISHED):
    times = losses[0].at, losses[-1].at
    return Incident(str(number), user, *times, state, ended=ago(ended), losses=losses)


def write(site, outages=(), jobs=()):
    (folder := site.state_dir / "outages").mkdir(parents=True)
    days = group(outages, lambda each: datetime.fromtimestamp(each.ended, timezone.utc).date())
    for day, own in days.items():
        (folder / f"{day}.jsonl").write_bytes(as_lines(map(rows.encode, own)))
    (site.state_dir / "jobs.jsonl").write_bytes(as_lines(map(rows.encode, jobs)))


def report(site, *flags):
    return site.run("report", "--json", "--since=10h", *flags).json


def hours(site, *flags):
    found = report(site, *flags)["total"]["node_hours"]
    return {use: round(number, 6) for use, number in found.items() if number}


@pytest.fixture
def site(make_site):
    return make_site(cluster_config(dynamic=6, static=4))


class TestEachHourCountsOnce:
    def test_an_outage_the_lost_work_and_the_idle_survivors_add_up(self, site):
        hit = loss("c-n-[0-3]", 5, node_hours=8, ran_again=4, kept="c-n-[1-3]", kept_until=4)
        write(site, [outage("n-0", 5, 4)], [job(1, hit)])
        site.set(price_per_hour=10)
        for node in site.slurm.nodes.values():
            node.size = Size(gpus=8)
        found = report(site)
        assert hours(site) == {"failures": 1, "lost_work": 8, "idle_survivors": 3}
        assert (found["total"]["gpu_hours_lost"], found["total"]["cost"]) == (96, 120)
        assert (found["jobs"][0]["node_hours"], found["jobs"][0]["waited"]) == (11, HOUR)
        assert found["total"]["static_availability"] == approx(39 / 40)

    def test_a_survivor_that_fails_is_out_rather_than_idle(self, site):
        hit = loss("c-n-[0-1]", 5, ran_again=1, kept="c-n-1", kept_until=1)
        write(site, [outage("n-1", 4, 3)], [job(1, hit)])
        assert hours(site) == {"failures": 1, "idle_survivors": 3}

    def test_an_outage_that_began_before_the_job_was_seen_to_be_lost(self, site):
        write(site, [outage("n-0", 6, 4)], [job(1, loss("c-n-[0-1]", 5, node_hours=6))])
        assert hours(site) == {"failures": 2, "lost_work": 5}

    def test_jobs_that_shared_a_node(self, site):
        write(site, [], [job(n, loss("c-n-0", 5, node_hours=n)) for n in (1, 2, 3)])
        assert hours(site) == {"lost_work": 3}
        assert [row["job"] for row in report(site)["jobs"]] == ["3", "2", "1"]

    def test_outages_that_overlap_or_were_filed_twice(self, site):
        write(site, [outage("n-0", 6, 4), outage("n-0", 6, 4), outage("n-0", 5, 3)])
        assert (hours(site), report(site)["total"]["failures"]) == ({"failures": 3}, 2)

    def test_a_drained_node_loses_nothing_while_its_job_runs(self, site):
        write(site, [outage("n-0", 9, 2, Trouble.FAULT, idle=ago(3))])
        assert hours(site) == {"failures": 1}
        assert report(site)["total"]["seconds_to_heal"]["worst"] == 7 * HOUR

    def test_a_job_that_ran_on_loses_no_work(self, site):
        write(site, [], [job(1, loss("c-n-[0-1]", 5, node_hours=4, ran_on=True))])
        total = report(site)["total"]
        assert (hours(site), total["job_losses"], total["seconds_to_run_again"]) == ({}, 1, None)


class TestThePeriod:
    def test_work_from_before_it_is_named_apart(self, site):
        write(site, [], [job(1, loss("c-n-[0-1]", 8, node_hours=288))])
        assert (hours(site), report(site)["work_before"]) == ({"lost_work": 4}, 284)
        assert "also lost 284.0 node-hours" in site.run("report", "--since=10h").out

    def test_an_outage_that_ended_days_after_it(self, site):
        write(site, [outage("n-0", 100, 1)])
        total = report(site, "--since=110h", "--until=90h")["total"]
        assert (total["node_hours_lost"], total["still_out"]) == (10, 1)
        assert total["seconds_to_heal"] is None

    def test_survivors_are_idle_until_the_job_ends_without_running(self, site):
        hit = loss("c-n-[0-2]", 5, kept="c-n-[1-2]")
        write(site, [], [job(1, hit, ended=2, state=IncidentState.CANCELLED)])
        assert (hours(site), report(site)["total"]["still_waiting"]) == ({"idle_survivors": 6}, 0)
        assert hours(site, "--until=4h") == {"idle_survivors": 2}
        assert report(site, "--until=4h")["total"]["still_waiting"] == 1

    def test_each_loss_of_a_job_counts_in_its_own_period(self, site):
        write(site, [], [job(1, loss("c-n-0", 120, 50, 119), loss("c-n-0", 5, 2, 4.5))])
        (row,) = report(site)["jobs"]
        assert (row["losses"], row["node_hours"], row["waited"]) == (1, 2, 1800)

    def test_one_with_nothing_in_it_is_short(self, site):
        write(site, [outage("n-0", 100, 99)], [job(1, loss("c-n-0", 100, 1, 99))])
        result = site.run("report", "--since=10h")
        assert result.out.splitlines()[1:] == ["No node was out, and no job lost a node."]
        assert result.status == 0

    def test_one_that_reaches_back_before_the_records(self, site):
        assert "No outage is on record at all" in site.run("report").out
        write(site, [outage("n-0", 30, 29)], [job(1, loss("c-n-0", 30, 1, 29), ended=20)])
        assert report(site, "--since=7d")["records_since"] == {"outages": ago(32), "jobs": None}
        (site.state_dir / "jobs.jsonl").rename(site.state_dir / "jobs.1.jsonl")
        out = site.run("report").out
        assert "Outages are on record only from" in out and "Jobs that ended before" in out

    @pytest.mark.parametrize(
        ("flags", "words"),
        [
            ("--since=1d --until=2d", "is before --since"),
            ("--until=2020-01-01", "is before --since"),
            ("--since=2d --until=2d", "the same time"),
            ("--since=2100-01-01", "not in the past"),
            ("--since=0001-01-01", "out of range"),
            ("--since=lately", "expected 2h"),
        ],
    )
    def test_a_wrong_one_is_refused(self, site, flags, words):
        result = site.run("report", *flags.split())
        assert (result.status, words in result.err) == (2, True), result

    @pytest.mark.parametrize("since", ["1s", "90s", "62d", "63d", "999999999d", "1960-01-01"])
    def test_the_chart_of_any_length_fits_and_has_every_hour(self, site, since):
        write(site, [outage("n-0", 3000, 0)])
        found = report(site, f"--since={since}")
        assert sum(found["course"]["node_hours"]) == approx(found["total"]["node_hours_lost"])
        assert max(map(len, site.run("report", f"--since={since}").out.splitlines())) <= 80


def test_planned_time_and_dynamic_nodes_stay_out_of_the_static_availability(site):
    planned, gone = outage("n-1", 8, 0, Trouble.HELD), outage("n-77", 5, 4)
    write(site, [outage("n-0", 5, 1), planned, outage("n-9", 5, 2), gone, outage("old-1", 5, 4)])
    found = report(site)
    for row in (found["nodesets"]["n"], found["total"]):
        assert row["static_availability"] == approx(1 - 4 / 32)
        assert row["dynamic_availability"] == approx(1 - 3 / 60)
    assert (found["total"]["node_hours_lost"], found["nodesets"]["(other)"]["failures"]) == (9, 1)


def test_a_preemption_counts_against_its_node_but_not_its_host(site):
    preempted = [outage("n-0", at, at - 1, Trouble.PREEMPTED, host="/a") for at in (3, 5, 7)]
    write(site, [*preempted, outage("n-1", 5, 4, host="/b"), outage("n-2", 3, 2, host="/b")])
    found = report(site)
    assert found["worst_nodes"][0]["node"] == "c-n-0"
    assert [(row["host"], row["nodes"]) for row in found["worst_hosts"]] == [
        ("/b", ["c-n-1", "c-n-2"])
    ]


def test_a_missed_ping_is_no_failure(make_site):
    site = static_site(make_site)
    site.world.hang("c-n-0")
    site.slurm.nodes["c-n-0"].flags.add("NOT_RESPONDING")
    site.minutes(2)
    assert site.run("explain", "c-n-0", "--json").json["outages"] != []
    assert report(site)["total"]["failures"] == 0
    site.minutes(5)
    assert report(site)["total"]["failures"] == 1


def test_it_says_when_the_passes_have_stopped(make_site):
    site = static_site(make_site)
    assert "No pass has seen" not in site.run("report").out
    site.world.clock.sleep(HOUR)
    assert "No pass has seen" in site.run("report").out


def test_without_slurm_only_the_gpu_hours_are_missing(site):
    write(site, [outage("n-0", 5, 4)])
    site.commands.is_up = False
    result, total = site.run("report"), report(site)["total"]
    assert (result.status, total["node_hours_lost"], total["gpu_hours_lost"]) == (1, 1, None)
    assert "GPU-hours are missing, because Slurm could not be read" in result.out


def test_damaged_records_are_skipped(site):
    write(site, [outage("n-0", 5, 4)], [job(1, loss("c-n-[0-", 5, 3))])
    good = rows.encode(outage("n-1", 5, 4))
    damage = [{"began": "x"}, {"cause": "NEW"}, {"node": 1}, {"idle": []}, {"ended": None}]
    with open(next(site.state_dir.glob("outages/*")), "ab") as file:
        file.write(as_lines([*(good | each for each in damage), [1], "x", 7]) + b'\xff\n{"no')
    assert hours(site) == {"failures": 1}


def test_long_names_and_large_numbers_fit_and_a_users_text_stays_text(make_site):
    name = "a3megagpunodeset"
    site = make_site(cluster_config(nodeset={name: nodeset(500), "n": nodeset(1)}))
    site.set(price_per_hour=88.5)
    site.slurm.nodes[f"c-{name}-0"].size = Size(gpus=8)
    host, nodes = f"/{'a' * 32}" * 3, f"c-{name}-[0-499]"
    outages = [outage(f"{name}-{n}", 290, 1, Trouble.LEFT_DOWN, host=host) for n in range(0, 99, 2)]
    hit = loss(nodes, 300, 200_000, 1, nodes, 1)
    write(site, outages, [job(12345678, hit, user="[red]\x1b[2J" + "x" * 14)])
    out = site.run("report", "--since=30d").out
    assert max(map(len, out.splitlines())) <= 80, out
    assert "[red]\\x1b[2J" in out and "30,930,750" in out


def test_the_smallest_loss_shows_in_the_chart():
    assert [row[::3] for row in bars([0, 0.001, 50, 100])] == ["   █", "   █", "  ██", " ▁██"]


def busy_month(folder, server, outages):
    """10,000 nodes. One outage in twenty hits a job of 16 nodes."""
    folder.mkdir()
    site = ModelSite(folder, cluster_config(5000, 5000), server)
    chance, filed, jobs = random.Random(1), [], []
    for number in range(outages):
        index, began = chance.randrange(9984), chance.uniform(1, 720)
        start = Attempt(Remedy.START, ago(began), str(10**18), ago(900), Effect.WORKED)
        more = {"machine": start.machine, "host": f"/hall/rack/{index}", "attempts": (start,)}
        cause = chance.choice([Trouble.PREEMPTED, Trouble.VM_STOPPED])
        filed.append(outage(f"n-{index}", began, began - 0.1, cause, **more))
        if number % 20 == 0:
            nodes, kept = (f"c-n-[{index + first}-{index + 15}]" for first in (0, 1))
            jobs.append(job(number, loss(nodes, began, 48, began - 0.1, kept, began - 0.1)))
    write(site, filed, jobs)
    nodes = site.commands.run(["scontrol", "-a", "show", "nodes"])
    site.commands.run = lambda argv: nodes  # The model's work is not the report's.
    return site


@pytest.mark.slow
def test_ten_times_the_outages_take_at_most_ten_times_the_calls(tmp_path, server):
    def calls(outages):
        site = busy_month(tmp_path / str(outages), server, outages)
        with cProfile.Profile() as profile:
            assert report(site, "--since=30d")["total"]["failures"] == outages
        return pstats.Stats(profile).total_calls

    idle, small, large = calls(1), calls(3000), calls(30_000)
    assert large < 10 * small
    assert large - idle < 12 * (small - idle)  # So that the fixed cost hides no faster growth.


@pytest.mark.slow
@pytest.mark.timed
def test_a_month_at_10000_nodes_with_3500_outages_a_day_takes_under_3_s(tmp_path, server):
    site = busy_month(tmp_path / "site", server, 105_000)

    def seconds():
        began = time.process_time()
        assert "105,000 failures" in site.run("report", "--since=30d").out
        return time.process_time() - began

    assert any(seconds() < 3 for _ in range(4))  # A busy machine slows even CPU time.
