"""The Prometheus textfile and the alert rules, as promtool sees them."""

import re
import shutil
import subprocess

import pytest

from slurmsync.state.metrics import METRICS
from tests.support.site import ROOT

RULES = ROOT / "docs" / "alerts.yml"


def promtool(*arguments, text=None):
    if not shutil.which("promtool"):
        pytest.skip("needs promtool, which scripts/test fetches")
    done = subprocess.run(["promtool", *arguments], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_textfile_counts_across_passes(site):
    site.set(metrics_file="metrics/slurmsync.prom")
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
        "slurmsync_job_recovery_seconds_sum 120",
    ):
        assert re.search(f"^{re.escape(line)}(.0)?$", text, re.MULTILINE), line
    assert set(re.findall(r"TYPE slurmsync_(\w+)", text)) == set(METRICS)
    promtool("check", "metrics", text=text)


def test_the_alert_rules_fire_when_they_should():
    assert set(re.findall(r"slurmsync_(\w+)", RULES.read_text())) <= set(METRICS)
    promtool("check", "rules", RULES)
    promtool("test", "rules", ROOT / "tests/deploy/alerts_test.yml")
