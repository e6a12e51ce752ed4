"""The Terraform module, under real OpenTofu and Google's real provider."""

import json
import re

import pytest
import yaml

from tests.support.admin_apis import AdminApis, values_of
from tests.support.opentofu import deployment
from tests.support.site import ROOT

ACCOUNT = "controller@example.com"
CHANNEL = "projects/p/notificationChannels/pager"


@pytest.fixture
def tofu(tmp_path):
    with deployment(tmp_path) as tofu:
        yield tofu


@pytest.fixture
def bundle(tmp_path):
    (path := tmp_path / "slurmsync.tar.gz").write_bytes(bytes(range(256)))
    return path


def test_apply_then_no_change_then_a_new_bundle_then_destroy(tofu, bundle):
    google = tofu.google
    owner = {"role": "roles/owner", "members": ["user:ana@example.com"]}
    google.policies["projects/p"] = {"bindings": [owner]}
    others = google.grants()
    settings = {
        "bundle": str(bundle),
        "gcs_bucket_path": "gs://bucket/tools/",
        "alert_email": "oncall@example.com",
        "grant_roles_to": [ACCOUNT],
        "labels": {"ghpc_deployment": "lab"},
    }

    outputs = tofu.apply(**settings)

    assert google.storage.contents == {"tools/slurmsync-c.tar.gz": bundle.read_bytes()}
    script = outputs["runner"]["content"]
    assert "\nBUNDLE=gs://bucket/tools/slurmsync-c.tar.gz\nTIME_LIMIT=180\n" in script
    assert outputs["runner"].keys() == {"type", "destination", "content"}
    assert outputs["controller_startup_script"] == outputs["login_startup_script"] == script
    (channel,) = google.all("notificationChannels")
    assert channel["labels"] == {"email_address": "oncall@example.com"}
    policies = google.all("alertPolicies")
    assert [each["notificationChannels"] for each in policies] == [[channel["name"]]] * 2
    assert [(each["enabled"], each["userLabels"]["ghpc_deployment"]) for each in policies] == [
        (True, "lab")
    ] * 2
    assert list(values_of("duration", policies)) == ["600s"]
    assert list(values_of("notificationRateLimit", policies)) == [{"period": "300s"}]
    (descriptor,) = google.all("metricDescriptors")
    assert (descriptor["metricKind"], descriptor["valueType"]) == ("GAUGE", "INT64")
    assert google.grants() - others == {
        ("projects/p", "roles/logging.logWriter", f"serviceAccount:{ACCOUNT}"),
        ("projects/p", "roles/monitoring.metricWriter", f"serviceAccount:{ACCOUNT}"),
        ("b/bucket", "roles/storage.objectViewer", f"serviceAccount:{ACCOUNT}"),
    }

    assert "No changes." in tofu.run("plan", "-detailed-exitcode")

    bundle.write_bytes(b"a later release")
    assert tofu.apply(**settings) == outputs
    assert google.storage.contents == {"tools/slurmsync-c.tar.gz": b"a later release"}

    tofu.run("destroy", "-auto-approve")
    assert (google.resources, google.storage.contents, google.grants()) == ({}, {}, others)


def test_alerts_alone_beside_another_cluster(tofu):
    google = tofu.google
    google.resources[CHANNEL] = {"name": CHANNEL}

    outputs = tofu.apply_as_second_cluster(notification_channels=[CHANNEL], silence_minutes=30)

    assert [name for name, value in outputs.items() if value] == ["dashboard_url"]
    assert (google.storage.contents, google.grants()) == ({}, set())
    policies = google.all("alertPolicies")
    assert [each["notificationChannels"] for each in policies] == [[CHANNEL]] * 2
    assert list(values_of("duration", policies)) == ["1800s"]

    tofu.run("destroy", "-auto-approve")
    kinds = sorted(name.split("/")[2] for name in google.resources)
    assert kinds == ["metricDescriptors", "notificationChannels"]


def refusals(tofu, **settings):
    tofu.set(**settings)
    done = tofu.attempt("plan")
    assert done.returncode == 1
    return " ".join(done.stdout.split())


def test_wrong_settings_are_refused_with_the_cure(tofu, bundle):
    said = refusals(tofu, bundle=str(bundle))
    assert "Set alert_email or notification_channels" in said
    assert "Set gcs_bucket_path" in said

    wrong = {
        "slurm_cluster_name": "My Cluster",
        "alert_email": "a@example.com, b@example.com",
        "notification_channels": ["pager"],
        "silence_minutes": 2.5,
        "bundle": "absent.tar.gz",
        "gcs_bucket_path": "gs://bucket/my tools",
        "install_seconds": 300,
        "grant_roles_to": [f"serviceAccount:{ACCOUNT}"],
    }
    assert set(re.findall(r"var\.(\w+) is", refusals(tofu, **wrong))) == wrong.keys()


@pytest.mark.parametrize(
    ("policy", "problem"),
    [
        ({"condition": []}, "has no field condition"),
        ({"combiner": "EITHER"}, "combiner"),
        ({"conditions": [{"conditionAbsent": {"duration": "banana"}}]}, "duration is banana"),
        ({"conditions": [{"conditionAbsent": {"filter": 'metric.type="x"'}}]}, "no descriptor"),
    ],
)
def test_the_emulated_api_refuses_what_the_provider_lets_through(policy, problem):
    with AdminApis() as google:
        status, _ = google.answer("POST", "/v3/projects/p/alertPolicies", "", json.dumps(policy))
    assert (status, problem in google.problems[0]) == (400, True)


def declared(kind):
    text = (ROOT / f"terraform/{kind}s.tf").read_text()
    return set(re.findall(rf'(?m)^{kind} "(\w+)"', text))


def test_the_manual_has_each_input_and_output_and_its_blueprints_use_no_others():
    page = (ROOT / "docs/guides/install.md").read_text().partition("## Install from a blueprint")[2]
    reference = (ROOT / "docs/reference/installation.md").read_text()
    reference = reference.partition("## Inputs")[2].partition("\n## ")[0]
    assert set(re.findall(r"(?m)^\| `(\w+)`", reference)) == declared("variable") | declared(
        "output"
    )
    blueprints = [yaml.safe_load(text) for text in re.findall(r"(?s)```yaml\n(.*?)```", page)]
    modules = [each for listed in values_of("modules", blueprints) for each in listed]
    (ours,) = (each for each in modules if each["id"] == "slurmsync")
    assert ours["settings"].keys() <= declared("variable")
    assert set(re.findall(r"\$\(slurmsync\.(\w+)\)", page)) == {"runner"}
