"""What is only looked up: instance templates, machine and TPU types, secrets and permissions."""

from base64 import b64encode

from slurmsync.emulator.compute import ZONES, Compute
from slurmsync.emulator.protocol import Json, Request, Route, not_found, stamp


class Catalog:
    def __init__(self, compute: Compute) -> None:
        self._compute = compute
        self.templates: dict[str, Json] = {}  # Their `properties`, by name.
        self.created: dict[str, float] = {}  # Of those templates that are not very old.
        self.machine_types: dict[str, Json] = {}
        self.tpu_topologies: dict[str, str] = {}
        self.secrets: dict[str, bytes] = {}
        self.not_granted: set[str] = set()  # Only testIamPermissions heeds these.

    def routes(self) -> dict[str, Route]:
        project, template = "compute/v1/projects/{project}", "/instanceTemplates/{instanceTemplate}"
        return {
            "compute.instanceTemplates.get": Route(
                "GET", project + "/global" + template, self._template
            ),
            "compute.regionInstanceTemplates.get": Route(
                "GET", project + "/regions/{region}" + template, self._template
            ),
            "compute.machineTypes.aggregatedList": Route(
                "GET", project + "/aggregated/machineTypes", self._machine_types
            ),
            "tpu.projects.locations.acceleratorTypes.get": Route(
                "GET",
                "v2/projects/{projectsId}/locations/{locationsId}"
                "/acceleratorTypes/{acceleratorTypesId}",
                self._tpu_type,
            ),
            "cloudresourcemanager.projects.testIamPermissions": Route(
                "POST", "v1/projects/{resource}:testIamPermissions", self._granted
            ),
            "secretmanager.projects.secrets.versions.access": Route(
                "GET",
                "v1/projects/{projectsId}/secrets/{secretsId}/versions/{versionsId}:access",
                self._secret,
            ),
        }

    def _template(self, request: Request) -> Json:
        if (name := request.path["instanceTemplate"]) not in self.templates:
            raise not_found(f"instanceTemplates/{name}")
        created = stamp(self.created.get(name, 10**9))
        return {"name": name, "creationTimestamp": created, "properties": self.templates[name]}

    def _machine_types(self, request: Request) -> Json:
        scopes = [f"zones/{zone}" for zone in ZONES]
        items = {
            f"{scope}/{name}": {"name": name, **fields}
            for scope in scopes
            for name, fields in self.machine_types.items()
        }
        return self._compute.aggregate(request, "machineTypes", items, scopes)

    def _tpu_type(self, request: Request) -> Json:
        if (name := request.path["acceleratorTypesId"]) not in self.tpu_topologies:
            raise not_found(f"acceleratorTypes/{name}")
        return {"type": name, "acceleratorConfigs": [{"topology": self.tpu_topologies[name]}]}

    def _granted(self, request: Request) -> Json:
        granted = [each for each in request.body["permissions"] if each not in self.not_granted]
        return {"permissions": granted} if granted else {}

    def _secret(self, request: Request) -> Json:
        if (name := request.path["secretsId"]) not in self.secrets:
            raise not_found(f"secrets/{name}")
        return {"payload": {"data": b64encode(self.secrets[name]).decode()}}
