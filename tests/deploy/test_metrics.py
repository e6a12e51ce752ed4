"""The Prometheus textfile and the alert rules, as promtool sees them."""

import json
import re
import shutil
import subprocess

import pytest

from slurmsync.notify.metrics import METRICS
from tests.support.bucket import publish, renderable
from tests.support.site import ROOT, cluster_config
from tests.support.spot_day import bad_spot_day

RULES = ROOT / "docs" / "alerts.yml"


def promtool(*arguments, text=None):
    if not shutil.which("promtool"):
        pytest.skip("needs promtool, which scripts/test fetches")
    done = subprocess.run(["promtool", *arguments], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_textfile_counts_across_passes(site):
    site.set(metrics_file="metrics/slurmsync.prom", cloud_monitoring=False)
    (vm,) = site.up(0, spot=True)
    site.slurm.submit(["c-n-0"])
    site.compute.halt(vm)
    site.minutes(4)
    text = (site.folder / "metrics/slurmsync.prom").read_text()
    for line in (
        'slurmsync_actions_total{action="start",outcome="done"} 1',
        'slurmsync_nodes{status="unchanged"} 8',
        f'slurmsync_api_requests_total{{code="200"}} {len(site.cloud.http_requests)}',
        "slurmsync_node_recovery_seconds_sum 60",
        "slurmsync_job_recovery_seconds_sum 40",
    ):
        assert re.search(f"^{re.escape(line)}(.0)?$", text, re.MULTILINE), line
    assert 'preemptions_total{nodeset="n",zone="us-central1-a"} 1.0\n' in text
    assert 'nodeset_nodes{nodeset="n",state="off"} 7.0\n' in text
    promtool("check", "metrics", text=text)


def test_the_alert_rules_fire_when_they_should():
    assert set(re.findall(r"slurmsync_(\w+)", RULES.read_text())) <= set(METRICS)
    promtool("check", "rules", RULES)
    promtool("test", "rules", ROOT / "tests/deploy/alerts_test.yml")


def test_every_metric_is_written_and_the_dashboard_asks_only_for_those(site, tmp_path):
    site.set(metrics_file="m.prom", price_per_hour=2)
    publish(site, renderable(site, 8))
    (vm,) = site.up(0, spot=True)
    site.slurm.submit(["c-n-0"])
    site.minutes(1)
    site.stray("c-n-1", age=0)
    site.compute.start_errors["c-n-0"] = "QUOTA_EXCEEDED"
    site.compute.halt(vm)
    site.minutes(2)
    text = (site.folder / "m.prom").read_text()
    assert set(re.findall(r"TYPE slurmsync_(\w+)", text)) == set(METRICS)
    promtool("check", "metrics", text=text)
    dashboard = (ROOT / "docs/dashboard.json").read_text()
    assert set(re.findall(r"slurmsync_\w+", dashboard)) <= set(re.findall(r"(?m)^\w+", text))
    queries = [
        each["expr"] for panel in json.loads(dashboard)["panels"] for each in panel["targets"]
    ]
    rules = [{"record": f"query{n}", "expr": query} for n, query in enumerate(queries)]
    (tmp_path / "queries.yml").write_text(json.dumps({"groups": [{"name": "q", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "queries.yml")


def pages(site, passes, minutes_apart, folder):
    """Whether a critical alert fires, at any time, on the metrics that these passes write."""
    series = {}
    for number, _ in enumerate(passes):
        for name, value in re.findall(
            r"(?m)^(slurmsync.*) (\S+)$", (site.folder / "m.prom").read_text()
        ):
            value = float(value) - 1_800_000_000 * ("timestamp" in name)
            series.setdefault(name, ["_"] * number).append(f"{value:f}")
    end = f"{number * minutes_apart}m"
    query = f'count(count_over_time(ALERTS{{severity="critical",alertstate="firing"}}[{end}]))'
    test = {
        "interval": f"{minutes_apart}m",
        "input_series": [{"series": name, "values": " ".join(series[name])} for name in series],
        "promql_expr_test": [{"expr": query, "eval_time": end, "exp_samples": []}],
    }
    (folder / "test.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": [test]}))
    promtool("check", "rules", RULES)
    done = subprocess.run(["promtool", "test", "rules", folder / "test.yml"], capture_output=True)
    assert done.returncode == 0 or b"got:" in done.stdout + done.stderr, done
    return done.returncode != 0


def test_a_bad_spot_day_pages_nobody_fails_no_pass_and_is_a_handful_of_messages(
    make_site, tmp_path
):
    def day():
        for result in bad_spot_day(site, hours=24, minutes_apart=4):
            results.append(result)
            yield result

    site, results, sent = make_site(cluster_config(20)), [], tmp_path / "sent"
    site.set(metrics_file="m.prom", notify_command=["sh", "-c", f"(cat; echo) >>{sent}"])
    assert not pages(site, day(), 4, tmp_path)
    assert {result.status for result in results} == {0}
    messages = [json.loads(line) for line in sent.read_text().splitlines()]
    turns = [(each["event"], each["finding"]["kind"]) for each in messages]
    assert len(turns) == sum(result.err.count("\n") for result in results) <= 5, turns
    assert (turns[0], turns[-1]) == (("open", "capacity"), ("close", "capacity"))


@pytest.mark.parametrize("static", [0, 1])
def test_a_dead_node_pages_if_it_is_static(make_site, tmp_path, static):
    site = make_site(cluster_config(1 - static, static))
    site.set(metrics_file="m.prom")
    site.up(0)
    site.world.never_registers.add("c-n-0")
    site.slurm.slurmd_timeout = 60
    assert pages(site, (site.minutes(1) for _ in range(30)), 1, tmp_path) == bool(static)
