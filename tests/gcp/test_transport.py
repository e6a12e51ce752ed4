"""Google's client over our transport, against replies that the emulator would never give."""

import os

import pytest
import requests
import responses

from slurmsync.clock import Deadline
from slurmsync.emulator.world import SimulatedClock
from slurmsync.errors import Failure
from slurmsync.gcp.client import Google
from slurmsync.gcp.credentials import Credentials
from slurmsync.gcp.errors import ApiError
from slurmsync.gcp.instances import list_instances
from slurmsync.gcp.metadata import Metadata
from slurmsync.gcp.routes import root_url
from slurmsync.gcp.transport import Transport
from slurmsync.host import Host
from slurmsync.model.error import ErrorKind

ROOT = f"http://{os.environ['GCE_METADATA_HOST']}"
ACCOUNT = f"{ROOT}/computeMetadata/v1/instance/service-accounts/default/"
VM = f"{ROOT}/compute/v1/projects/p/zones/z-a/instances/n"
LISTING = f"{ROOT}/compute/v1/projects/p/aggregated/instances"


@pytest.fixture
def http():
    with responses.RequestsMock() as mock:
        mock.get(ACCOUNT + "token", json={"access_token": "first", "expires_in": 3600})
        yield mock


@pytest.fixture
def google():
    host = Host()
    host.clock = SimulatedClock()
    transport = Transport(host, Deadline(host.clock, 50), 15)
    return Google(transport, Credentials(transport, "", Metadata(on_google=True)), "p", set())


def get(google):
    return google.call("compute.instances.get", zone="z-a", instance="n")


@pytest.mark.parametrize(
    "fault",
    [
        {"status": 502, "body": "<html>Bad gateway"},
        {"status": 200, "body": '{"name": "cut sh'},
        {"status": 429, "json": {"error": {"message": "m", "status": "RESOURCE_EXHAUSTED"}}},
        {"body": requests.ReadTimeout()},
        {"body": requests.ConnectionError()},
    ],
)
def test_a_passing_fault_is_retried_after_a_pause(http, google, fault):
    http.get(VM, **fault)
    http.get(VM, json={"name": "n"})
    assert get(google) == {"name": "n"}
    assert google.transport.host.clock.monotonic() > 0


def test_a_lasting_fault_is_not_retried_and_keeps_its_reason(http, google):
    error = {"message": "no", "errors": [{"reason": "forbidden"}], "details": [{"reason": "X"}]}
    refusal = http.get(VM, status=403, json={"error": error})
    with pytest.raises(ApiError) as caught:
        get(google)
    assert (caught.value.code, caught.value.fault) == ("forbidden", ErrorKind.NEEDS_PERSON)
    assert refusal.call_count == 1


def test_a_revoked_token_is_replaced(http, google):
    http.get(ACCOUNT + "token", json={"access_token": "second", "expires_in": 3600})
    http.get(VM, status=401, body="")
    http.get(VM, json={})
    get(google)
    assert http.calls[-1].request.headers["authorization"] == "Bearer second"


def test_an_empty_page_does_not_end_a_listing(http, google):
    http.get(LISTING, json={"nextPageToken": "more"})
    http.get(LISTING, json={"items": {"zones/z-a": {"instances": [{"name": "n"}]}, "zones/b": {}}})
    inventory = list_instances(google, "c")
    assert (list(inventory.machines), inventory.listing.gaps) == (["n"], {})


@pytest.mark.parametrize(
    "reply",
    [
        {"body": "--b--\r\n", "content_type": "multipart/mixed; boundary=b"},
        {"body": "<html>", "content_type": "text/html"},
        {"status": 503},
    ],
)
def test_a_garbled_batch_reply_fails_its_parts_and_raises_nothing(http, google, reply):
    batch = http.post(f"{ROOT}/batch/compute/v1", **reply)
    results = google.batch({"n": google.prepare("compute.instances.get", zone="z", instance="n")})
    assert isinstance(results["n"], Failure)
    assert batch.call_count == 4


def test_the_universe_domain_moves_every_host():
    assert root_url("compute", "example.invalid", {}) == "https://compute.example.invalid/"
