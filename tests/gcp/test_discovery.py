"""Holds our routes, masks and emulator to the discovery documents in Google's client."""

import json
from functools import cache

import pytest
from googleapiclient.discovery_cache import get_static_doc

from slurmsync.emulator.protocol import parse_mask
from slurmsync.gcp import routes
from tests.support.bucket import publish, renderable
from tests.support.site import cluster_config, nodeset

FUTURE = "projects/p/zones/us-central1-a/futureReservations/r"
VERSIONS = {"compute": "v1", "storage": "v1", "tpu": "v2", "secretmanager": "v1"}
VERSIONS |= {"cloudresourcemanager": "v1", "logging": "v2", "monitoring": "v3"}


@cache
def document(api):
    return json.loads(get_static_doc(api, VERSIONS[api]))


def described(method):
    api, *resources, name = method.split(".")
    place = document(api)
    for resource in resources:
        place = place["resources"][resource]
    return document(api), place["methods"][name]


def check(value, schema, schemas, where):
    schema = schemas[schema["$ref"]] if "$ref" in schema else schema
    kinds = {"string": str, "boolean": bool, "integer": int, "array": list, "object": dict}
    assert isinstance(value, kinds.get(schema["type"], object)), where
    assert value in schema.get("enum", [value]), where
    if isinstance(value, list):
        for item in value:
            check(item, schema["items"], schemas, where)
    elif isinstance(value, dict) and schema["type"] != "any":
        for key, item in value.items():
            check(item, field(schema, key, where), schemas, f"{where}.{key}")


def check_mask(mask, schema, schemas, where):
    while "$ref" in schema or "items" in schema:
        schema = schemas[schema["$ref"]] if "$ref" in schema else schema["items"]
    for key, inner in mask.items():
        check_mask(inner, field(schema, key, where), schemas, f"{where}.{key}")


def field(schema, key, where):
    found = schema.get("properties", {}).get(key) or schema.get("additionalProperties")
    assert found, f"{where} has no field {key}"
    return found


@pytest.mark.parametrize("method", routes.ROUTES)
def test_route(site, method):
    real_document, real = described(method)
    our_document = routes.document(method, "")
    ours = our_document["methods"]["call"]
    for key in ("httpMethod", "path", *ours.keys() & {"apiVersion"}):
        assert ours[key] == real[key]
    assert ("request" in ours) == ("request" in real)
    for name, parameter in ours["parameters"].items():
        assert parameter["location"] == real["parameters"][name]["location"]
    for key in ("servicePath", "batchPath"):
        assert our_document[key] == real_document[key]
    emulated = site.cloud.routes[method]
    path = real_document["servicePath"] + real.get("flatPath", real["path"])
    assert (emulated.verb, emulated.path) == (real["httpMethod"], path)


def exercise_every_route(make_site):
    tpu = {"node_count_dynamic_max": 3, "zone": "us-central1-a", "node_type": "v2-8"}
    tpu |= {"preserve_tpu": True, "preemptible": True}
    site = make_site(cluster_config(nodeset_tpu={"t": tpu}))
    yield site
    site.up(0, spot=True, status="TERMINATED")
    site.stray("c-n-1")
    site.compute.add_policy("c-n-7-0")
    site.compute.start_errors["c-n-0"] = "QUOTA_EXCEEDED"
    site.compute.unreachable = {"europe-west4-a"}
    site.cloud.tpus.add(["c-t-0"], "c")
    site.cloud.tpus.add(["c-t-1"], "c", "STOPPED")
    site.cloud.tpus.out_of_capacity = True
    site.force("c-t-1", "IDLE")
    site.set(stuck_after=60, crowded_zone=0)
    site.cloud.remedies.announce_fault(site.up(5)[0], "FAILURE_GPU_XID", 2e9)
    site.up(4, zone="us-central1-b")
    site.stray("c-n-2")
    site.force("c-n-2", "DOWN+NOT_RESPONDING")
    site.minutes(2)

    flex = nodeset(0, 2, dws_flex={"enabled": True}, future_reservation=FUTURE)
    flex["enable_maintenance_reservation"] = True
    plain = site.config["nodeset"]
    booked = nodeset(0, 1, reservation_name="projects/p/reservations/r")
    booked["zone_policy_allow"] = ["us-central1-a"]
    site.cloud.capacity.reservations["r"] = (1e9, 2e9)
    site.configure(login_groups={}, nodeset=plain | {"f": flex, "b": booked})
    site.world.define_nodes(site.config)
    site.cloud.capacity.windows["r"] = (1e9, 2e9)
    site.cloud.capacity.join_group(site.stray("c-f-0"), "g")
    site.cloud.capacity.join_group(site.stray("c-f-1"), "g", "zones/us-central1-a")
    site.cloud.capacity.announce(site.up(3)[0], 2e9)
    site.slurm.update("c-n-3", "drain", "XID")
    site.minutes(2)
    site.slurm.nodes["c-n-4"].flags.add("POWER_DOWN")
    site.run("hold", "c-n-4")
    site.run("doctor")
    site.configure(nodeset=plain)

    config = renderable(site, 8, cloudsql_secret="set")
    regional = "projects/p/regions/us-central1/instanceTemplates/r"
    config["nodeset"]["r"] = {"node_count_dynamic_max": 1, "instance_template": regional}
    publish(site, config)
    site.cloud.catalog.secrets["c-slurm-secret-cloudsql"] = b"{}"
    site.run("--dry-run")


def test_masks_bodies_and_the_emulators_whole_replies(make_site):
    seen = set()

    def checked(handler):
        def handle(request):
            reply = handler(request)
            exchanges.append((request, reply if isinstance(reply, bytes) else json.dumps(reply)))
            return reply

        return handle

    exchanges = []
    for site in exercise_every_route(make_site):
        for method, route in site.cloud.routes.items():
            site.cloud.routes[method] = route._replace(handler=checked(route.handler))
    for request, reply in exchanges:
        real_document, real = described(request.method)
        context = real_document["schemas"], request.method
        if isinstance(reply, str):
            check(json.loads(reply), real["response"], *context)
        check_mask(parse_mask(request.query.get("fields", "")), real["response"], *context)
        if request.body:
            check(request.body, real["request"], *context)
        seen.add(request.method)
    assert seen == set(routes.ROUTES) == set(site.cloud.routes)
