"""The API methods that slurmsync calls, as small discovery documents for Google's client.

Compute's real document is 5 MB, and loading it costs a third as much again as importing the
client. A test holds this table to the real documents.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

# From 2026-09-01 on, a listing names the zones that it could not reach instead of failing.
COMPUTE_VERSION = "2026-11-01"


class Route(NamedTuple):
    verb: str
    path: str
    permission: str
    query: tuple[str, ...] = ()
    takes_body: bool = False

    @property
    def writes(self) -> bool:
        return self.verb != "GET" and not self.path.endswith(":testIamPermissions")


_LIST = ("filter", "pageToken")
_CHANGE = ("requestId",)
_PROJECT = "projects/{project}"
_ZONE = _PROJECT + "/zones/{zone}"
_REGION = _PROJECT + "/regions/{region}"
_INSTANCE = _ZONE + "/instances/{instance}"
_GROUP = "/instanceGroupManagers/{instanceGroupManager}"
_TEMPLATE = "/instanceTemplates/{instanceTemplate}"
_TPU = "tpu.projects.locations."
_OF_GROUPS = {
    "get": Route("GET", "", "compute.instanceGroupManagers.get"),
    "delete": Route("DELETE", "", "compute.instanceGroupManagers.delete", _CHANGE),
    "deleteInstances": Route(
        "POST", "/deleteInstances", "compute.instanceGroupManagers.update", _CHANGE, True
    ),
}

ROUTES = {
    "compute.instances.aggregatedList": Route(
        "GET", _PROJECT + "/aggregated/instances", "compute.instances.list", _LIST
    ),
    "compute.instances.list": Route("GET", _ZONE + "/instances", "compute.instances.list", _LIST),
    "compute.instances.get": Route("GET", _INSTANCE, "compute.instances.get"),
    "compute.instances.start": Route(
        "POST", _INSTANCE + "/start", "compute.instances.start", _CHANGE
    ),
    "compute.instances.reset": Route(
        "POST", _INSTANCE + "/reset", "compute.instances.reset", _CHANGE
    ),
    "compute.instances.performMaintenance": Route(
        "POST", _INSTANCE + "/performMaintenance", "compute.instances.performMaintenance", _CHANGE
    ),
    "compute.instances.delete": Route("DELETE", _INSTANCE, "compute.instances.delete", _CHANGE),
    "compute.instances.setDeletionProtection": Route(
        "POST",
        _ZONE + "/instances/{resource}/setDeletionProtection",
        "compute.instances.setDeletionProtection",
        (*_CHANGE, "deletionProtection"),
    ),
    "compute.instances.getSerialPortOutput": Route(
        "GET", _INSTANCE + "/serialPort", "compute.instances.getSerialPortOutput", ("start",)
    ),
    "compute.zoneOperations.list": Route(
        "GET", _ZONE + "/operations", "compute.zoneOperations.list", _LIST
    ),
    "compute.instances.reportHostAsFaulty": Route(
        "POST", _INSTANCE + "/reportHostAsFaulty", "compute.instances.update", _CHANGE, True
    ),
    **{
        f"compute.{kind}GroupManagers.{name}": route._replace(path=scope + _GROUP + route.path)
        for kind, scope in (("instance", _ZONE), ("regionInstance", _REGION))
        for name, route in _OF_GROUPS.items()
    },
    "compute.futureReservations.get": Route(
        "GET", _ZONE + "/futureReservations/{futureReservation}", "compute.futureReservations.get"
    ),
    "compute.reservations.get": Route(
        "GET", _ZONE + "/reservations/{reservation}", "compute.reservations.get"
    ),
    "compute.zoneOperations.get": Route(
        "GET", _ZONE + "/operations/{operation}", "compute.zoneOperations.get"
    ),
    "compute.regionOperations.get": Route(
        "GET", _REGION + "/operations/{operation}", "compute.regionOperations.get"
    ),
    "compute.resourcePolicies.list": Route(
        "GET", _REGION + "/resourcePolicies", "compute.resourcePolicies.list", ("pageToken",)
    ),
    "compute.resourcePolicies.delete": Route(
        "DELETE",
        _REGION + "/resourcePolicies/{resourcePolicy}",
        "compute.resourcePolicies.delete",
        _CHANGE,
    ),
    "compute.instanceTemplates.get": Route(
        "GET", _PROJECT + "/global" + _TEMPLATE, "compute.instanceTemplates.get"
    ),
    "compute.regionInstanceTemplates.get": Route(
        "GET", _REGION + _TEMPLATE, "compute.instanceTemplates.get"
    ),
    "compute.machineTypes.aggregatedList": Route(
        "GET", _PROJECT + "/aggregated/machineTypes", "compute.machineTypes.list", _LIST
    ),
    "storage.objects.list": Route(
        "GET", "b/{bucket}/o", "storage.objects.list", ("prefix", "pageToken")
    ),
    "storage.objects.get": Route(
        "GET", "b/{bucket}/o/{object}", "storage.objects.get", ("generation",)
    ),
    "secretmanager.projects.secrets.versions.access": Route(
        "GET", "v1/{+name}:access", "secretmanager.versions.access"
    ),
    "cloudresourcemanager.projects.testIamPermissions": Route(
        "POST", "v1/projects/{resource}:testIamPermissions", "", takes_body=True
    ),
    "logging.entries.write": Route(
        "POST", "v2/entries:write", "logging.logEntries.create", takes_body=True
    ),
    "monitoring.projects.timeSeries.create": Route(
        "POST", "v3/{+name}/timeSeries", "monitoring.timeSeries.create", takes_body=True
    ),
    _TPU + "acceleratorTypes.get": Route("GET", "v2/{+name}", "tpu.acceleratortypes.get"),
    _TPU + "nodes.list": Route("GET", "v2/{+parent}/nodes", "tpu.nodes.list", ("pageToken",)),
    _TPU + "nodes.start": Route("POST", "v2/{+name}:start", "tpu.nodes.start", takes_body=True),
    _TPU + "nodes.stop": Route("POST", "v2/{+name}:stop", "tpu.nodes.stop", takes_body=True),
    _TPU + "nodes.delete": Route("DELETE", "v2/{+name}", "tpu.nodes.delete"),
    _TPU + "operations.get": Route("GET", "v2/{+name}", "tpu.operations.get"),
}
SERVICE_PATHS = {"compute": "compute/v1/", "storage": "storage/v1/"}
_ROLES = {
    "compute.futureReservations.": "roles/compute.futureReservationViewer",
    "compute.": "roles/compute.instanceAdmin.v1",
    "storage.": "roles/storage.objectViewer",
    "secretmanager.": "roles/secretmanager.secretAccessor",
    "logging.": "roles/logging.logWriter",
    "monitoring.": "roles/monitoring.metricWriter",
    "tpu.": "roles/tpu.admin",
}


def role_with(permission: str) -> str:
    return next(role for start, role in _ROLES.items() if permission.startswith(start))


def root_url(api: str, universe: str, environ: Mapping[str, str]) -> str:
    override = environ.get(f"CLOUDSDK_API_ENDPOINT_OVERRIDES_{api.upper()}")
    if not override:
        return f"https://{api}.{universe}/"
    return re.sub(rf"{api}/[a-z0-9]+/$", "", override.rstrip("/") + "/")


def document(method: str, root: str) -> dict[str, Any]:
    """Describes one method, as `call`. Batches follow `rootUrl` too, unlike `api_endpoint`."""
    api, route = method.partition(".")[0], ROUTES[method]
    parameters = {name: {"type": "string", "location": "query"} for name in route.query}
    in_path = {
        name: {"type": "string", "location": "path", "required": True}
        for name in re.findall(r"{\+?(\w+)}", route.path)
    }
    description: dict[str, Any] = {
        "id": method,
        "httpMethod": route.verb,
        "path": route.path,
        "parameters": parameters | in_path,
        "response": {"$ref": "Any"},
    }
    if route.takes_body:
        description["request"] = {"$ref": "Any"}
    if method == "storage.objects.get":
        description["supportsMediaDownload"] = True
    if method.endswith("aggregatedList"):  # Nothing else gains by it.
        description["apiVersion"] = COMPUTE_VERSION
    return {
        "name": api,
        "rootUrl": root,
        "servicePath": SERVICE_PATHS.get(api, ""),
        "batchPath": f"batch/{SERVICE_PATHS.get(api, '')}".rstrip("/"),
        "parameters": {
            "fields": {"type": "string", "location": "query"},
            "prettyPrint": {"type": "boolean", "location": "query"},
        },
        "schemas": {"Any": {"id": "Any", "type": "object"}},
        "methods": {"call": description},
    }
