"""Who acts, and with which credentials."""

import json
import os

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa


@pytest.fixture
def key_file(tmp_path):
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {
        "type": "service_account",
        "project_id": "p",
        "client_email": "sync@example.com",
        "private_key": key.decode(),
        "token_uri": f"http://{os.environ['GCE_METADATA_HOST']}/token",
    }
    (tmp_path / "key.json").write_text(json.dumps(account))
    return str(tmp_path / "key.json")


@pytest.fixture
def on_premises(site):
    site.configure(hybrid=True, slurm_control_host="head01.example.com")
    site.cloud.drop("metadata", times=99)
    site.host.name = "head01"
    site.stray("c-n-0")
    return site


def test_a_hybrid_controller_uses_its_key_and_does_not_wait_for_metadata(on_premises, key_file):
    on_premises.configure(google_app_cred_path=key_file)
    result = on_premises.sync("--trace-api")
    assert (result.status, result.steps()) == (0, {"delete c-n-0"})
    assert sum("computeMetadata" in path for path in on_premises.cloud.http_requests) == 1
    assert "assertion" not in result.err


def test_a_hybrid_controller_without_credentials_says_so_at_once(on_premises):
    assert "no Google credentials" in on_premises.run().err
    assert on_premises.world.clock.monotonic() == 0


def test_a_key_file_that_is_missing_exits_2(on_premises):
    on_premises.configure(google_app_cred_path="/nonexistent/key.json")
    result = on_premises.run()
    assert result.status == 2
    assert "google_app_cred_path: cannot use /nonexistent/key.json" in result.err


def test_a_metadata_error_alone_makes_no_controller(on_premises, key_file):
    on_premises.configure(google_app_cred_path=key_file)
    on_premises.host.name = "c-n-3"
    assert (on_premises.run().status, on_premises.writes()) == (1, 0)


def test_the_setting_overrides_metadata(site):
    site.cloud.attributes["slurm_instance_role"] = "login"
    site.set(role="controller")
    site.stray("c-n-0")
    assert site.sync().steps() == {"delete c-n-0"}


@pytest.mark.parametrize(
    ("host", "primary_is_up", "acts"),
    [
        ("ctl-0", True, True),
        ("ctl-1", True, False),
        ("ctl-0", False, False),
        ("ctl-1", False, True),
    ],
)
def test_of_two_controllers_only_the_active_one_acts(site, host, primary_is_up, acts):
    site.configure(slurm_backup_controller_name="ctl-1")
    site.commands.hosts = {"ctl-0": primary_is_up, "ctl-1": True}
    site.host.name = host
    site.stray("c-n-0")
    assert (site.run().status, bool(site.writes())) == (0, acts)


def test_a_shadow_only_logs_what_it_would_do(site):
    site.set(shadow=True)
    site.stray("c-n-0")
    assert (site.run(), site.writes()) == ((0, "", ""), 0)
    assert "Would delete c-n-0" in site.log_path.read_text()
    assert not (site.folder / "slurmsync.pid").exists()
