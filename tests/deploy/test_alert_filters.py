"""The module's alerts and charts, as they reach Google, against what passes write there."""

import re
from types import SimpleNamespace

import pytest

from tests.support.admin_apis import values_of
from tests.support.opentofu import HEARTBEAT, deployment
from tests.support.site import cluster_config

pytestmark = pytest.mark.xdist_group("filters")  # They share one apply.
SEVERITIES = ["DEBUG", "INFO", "NOTICE", "WARNING", "ERROR", "CRITICAL", "ALERT", "EMERGENCY"]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    with deployment(tmp_path_factory.mktemp("filters")) as tofu:
        tofu.apply_as_second_cluster(alert_email="oncall@example.com")
        policies, (dashboard,) = tofu.google.all("alertPolicies"), tofu.google.all("dashboards")
    (critical,) = (each for each in policies if any(values_of("conditionMatchedLog", each)))
    (absence,) = values_of("conditionAbsent", policies)
    assert len(policies) == 2
    widgets = {each["title"]: each for each in dashboard["gridLayout"]["widgets"]}
    return SimpleNamespace(critical=critical, absence=absence, widgets=widgets)


def look_up(item, path):
    for key in path.split("."):
        item = item.get(key) if isinstance(item, dict) else None
    return item


def holds(term, item):
    if least := re.fullmatch(r"severity>=(\w+)", term):
        return SEVERITIES.index(item["severity"]) >= SEVERITIES.index(least[1])
    equality = re.fullmatch(r'([\w.]+)="([^"]+)"', term)
    assert equality, f"these tests cannot read {term}"
    return look_up(item, equality[1]) == equality[2]


def matching(query, items):
    terms = query["filter"].split(" AND ")
    return [item for item in items if all(holds(term, item) for term in terms)]


def a_bad_hour(make_site, name="c"):
    """A warning and a critical finding, which then closes. Returns the emulated cloud."""
    site = make_site(cluster_config(5, 3, slurm_cluster_name=name))
    for index in range(3):
        site.world.bring_up(f"{name}-n-{index}")
    site.slurm.update(f"{name}-n-1", "drain", "mine")
    site.stray(f"{name}-old-0", status="TERMINATED")
    site.minutes(1)
    site.commands.is_up = False
    site.minutes(3)
    site.commands.is_up = True
    site.minutes(2)
    severities = {entry["severity"] for entry in site.cloud.logging.entries}
    assert severities == {"INFO", "WARNING", "CRITICAL"}
    return site.cloud


def test_the_log_alert_matches_only_the_critical_entry_and_quotes_it(made, make_site):
    (condition,) = values_of("conditionMatchedLog", made.critical)

    (entry,) = matching(condition, a_bad_hour(make_site).logging.entries)

    assert (entry["jsonPayload"]["event"], entry["severity"]) == ("open", "CRITICAL")
    labels = {
        name: look_up(entry, re.fullmatch(r"EXTRACT\((.*)\)", extractor)[1])
        for name, extractor in condition["labelExtractors"].items()
    }
    assert all(isinstance(value, str) for value in labels.values())
    text = made.critical["documentation"]["content"]
    assert "scontrol ping" in re.sub(
        r"\${log\.extracted_label\.(\w+)}", lambda m: labels[m[1]], text
    )


def test_the_absence_alert_sees_one_point_a_pass_even_without_slurmctld(made, make_site):
    found = matching(made.absence, a_bad_hour(make_site).monitoring.series)
    assert [each["metric"]["type"] for each in found] == [HEARTBEAT] * 6
    assert "metric.type=" in made.absence["filter"] and "resource.type=" in made.absence["filter"]


def test_each_chart_shows_its_series_and_together_they_show_all(made, make_site):
    cloud = a_bad_hour(make_site)
    lines, shown = {}, []
    for title, widget in made.widgets.items():
        for query in values_of("timeSeriesFilter", widget):
            (by,) = query["aggregation"]["groupByFields"]
            shown += (found := matching(query, cloud.monitoring.series))
            lines[title] = {
                look_up(each, by): int(each["points"][0]["value"]["int64Value"]) for each in found
            }

    assert lines == {
        "Nodes that are wanted": {"n": 3},
        "Nodes that are up": {"n": 2},
        "Nodes that are out": {"n": 1},
        "Open findings": {"critical": 0, "warning": 1},
        "Heartbeat": {"c": 1},
    }
    assert sorted(shown, key=repr) == sorted(cloud.monitoring.series, key=repr)
    assert made.widgets.keys() - lines.keys() == {"Findings"}
    panel = made.widgets["Findings"]["logsPanel"]
    assert matching(panel, cloud.logging.entries) == cloud.logging.entries


def test_nothing_matches_another_cluster_of_the_project(made, make_site):
    cloud = a_bad_hour(make_site, "other")
    filters = list(values_of("filter", list(vars(made).values())))
    assert len(filters) == 8
    written = cloud.logging.entries + cloud.monitoring.series
    assert [text for text in filters if matching({"filter": text}, written)] == []
