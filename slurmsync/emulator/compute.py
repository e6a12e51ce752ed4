"""Compute Engine: instances, resource policies, and operations that finish late or fail."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import count

from slurmsync.clock import Clock
from slurmsync.emulator.protocol import (
    Json,
    Refusal,
    Request,
    Route,
    not_found,
    page,
    parse_filter,
    stamp,
)

ZONES = ("us-central1-a", "us-central1-b", "us-central1-c", "us-central1-f", "europe-west4-a")
_LATE_STATUS = {"ZONE_RESOURCE_POOL_EXHAUSTED": 503, "INTERNAL_ERROR": 503, "QUOTA_EXCEEDED": 403}


@dataclass
class _Pending:
    operation: Json
    due: float
    finish: Callable[[], str | None]  # Returns the error code, if it failed.


class Compute:
    """Resources are keyed by `zones/<zone>/<name>` or `regions/<region>/<name>`."""

    def __init__(self, clock: Clock, project: str) -> None:
        self.clock = clock
        self.link = f"https://www.googleapis.com/compute/v1/projects/{project}"
        self.instances: dict[str, Json] = {}
        self.policies: dict[str, Json] = {}
        self.operations: dict[str, Json] = {}
        self.operation_seconds = 0.0
        self.page_size = 500
        self.start_errors: dict[str, str] = {}  # By instance name or zone.
        self.policies_in_use: set[str] = set()
        self.unreachable: set[str] = set()
        self.outage_signal = "scope"  # Or "unreachables" or "partial"; Google's is unconfirmed.
        self.lagging: dict[str, Json | None] = {}  # What listings show instead of these keys.
        self._pending: list[_Pending] = []
        self._by_request_id: dict[str, Json] = {}
        self._keys: dict[str, str] = {}  # By instance id.
        self._ids = count(10**18)

    def routes(self) -> dict[str, Route]:
        project = "compute/v1/projects/{project}"
        zone, region = project + "/zones/{zone}", project + "/regions/{region}"
        instance = zone + "/instances/{instance}"
        return {
            "compute.instances.aggregatedList": Route(
                "GET", project + "/aggregated/instances", self.list_instances
            ),
            "compute.instances.list": Route("GET", zone + "/instances", self.list_zone),
            "compute.instances.get": Route("GET", instance, self.get_instance),
            "compute.instances.start": Route("POST", instance + "/start", self.start_instance),
            "compute.instances.delete": Route("DELETE", instance, self.delete_instance),
            "compute.instances.getSerialPortOutput": Route(
                "GET", instance + "/serialPort", self.read_console
            ),
            "compute.globalOperations.aggregatedList": Route(
                "GET", project + "/aggregated/operations", self.list_operations
            ),
            "compute.zoneOperations.get": Route(
                "GET", zone + "/operations/{operation}", self.get_operation
            ),
            "compute.regionOperations.get": Route(
                "GET", region + "/operations/{operation}", self.get_operation
            ),
            "compute.resourcePolicies.aggregatedList": Route(
                "GET", project + "/aggregated/resourcePolicies", self.list_policies
            ),
            "compute.resourcePolicies.delete": Route(
                "DELETE", region + "/resourcePolicies/{resourcePolicy}", self.delete_policy
            ),
        }

    def add_instance(
        self,
        name: str,
        cluster: str,
        *,
        status: str = "RUNNING",
        zone: str = ZONES[0],
        spot: bool = False,
        age: float = 3600,
        role: str = "compute",
    ) -> Json:
        created = stamp(self.clock.now() - age)
        instance = {
            "id": str(next(self._ids)),
            "name": name,
            "zone": f"{self.link}/zones/{zone}",
            "status": "RUNNING",
            "creationTimestamp": created,
            "lastStartTimestamp": created,
            "labels": {"slurm_cluster_name": cluster, "slurm_instance_role": role},
            "metadata": {"items": [{"key": "startup-script", "value": _STARTUP_SCRIPT}]},
            "scheduling": {
                "preemptible": spot,
                "provisioningModel": "SPOT" if spot else "STANDARD",
            },
        }
        key = self._keys[str(instance["id"])] = f"zones/{zone}/{name}"
        self.instances[key] = instance
        self.set_status(instance, status)
        return instance

    def add_policy(
        self, name: str, kind: str = "groupPlacementPolicy", region: str = "us-central1"
    ) -> None:
        policy = {"id": str(next(self._ids)), "name": name, kind: {}}
        self.policies[f"regions/{region}/{name}"] = policy

    def find(self, name: str) -> Json | None:
        keys = (f"zones/{zone}/{name}" for zone in ZONES)
        return next((self.instances[key] for key in keys if key in self.instances), None)

    def key(self, instance: Json) -> str:
        return self._keys[instance["id"]]

    def remove(self, instance: Json) -> None:
        if self.instances.get(self.key(instance)) is instance:
            del self.instances[self.key(instance)]

    def set_status(self, instance: Json, status: str) -> None:
        if status != instance["status"] and status in ("RUNNING", "TERMINATED"):
            field = "lastStartTimestamp" if status == "RUNNING" else "lastStopTimestamp"
            instance[field] = stamp(self.clock.now())
        instance["status"] = status

    def halt(
        self,
        instance: Json,
        cause: str = "compute.instances.preempted",
        status: str = "TERMINATED",
        user: str = "system",
    ) -> None:
        """Stop a VM as Google or a person would, leaving the operation that says so."""
        self.record(cause, self.key(instance), instance["id"], user)
        self.set_status(instance, status)

    def finish_operations(self, early: bool = False) -> None:
        now = self.clock.now()
        while self._pending and (early or self._pending[0].due <= now):
            pending = self._pending.pop(0)
            pending.operation.update(status="DONE", endTime=stamp(now))
            if code := pending.finish():
                message = f"Operation on '{pending.operation['targetLink']}' failed."
                pending.operation["error"] = {"errors": [{"code": code, "message": message}]}
                pending.operation["httpErrorStatusCode"] = _LATE_STATUS.get(code, 400)

    def record(self, kind: str, key: str, target_id: str, user: str = "system") -> Json:
        """Add a finished operation, as Google does for what it or a person did."""
        scope, _, name = key.rpartition("/")
        collection = "instances" if scope.startswith("zones") else "resourcePolicies"
        operation = {
            "name": f"operation-{next(self._ids)}",
            "status": "DONE",
            "operationType": kind,
            "targetId": target_id,
            "targetLink": f"{self.link}/{scope}/{collection}/{name}",
            "insertTime": stamp(self.clock.now()),
            "user": user,
        }
        self.operations[f"{scope}/{operation['name']}"] = operation
        return operation

    def begin(
        self, request: Request, key: str, target: Json, finish: Callable[[], str | None]
    ) -> Json:
        kind = request.method.rpartition(".")[2]
        operation = self.record(kind, key, target["id"], "controller@example.com")
        operation["status"] = "RUNNING"
        self._pending.append(_Pending(operation, self.clock.now() + self.operation_seconds, finish))
        self._pending.sort(key=lambda pending: pending.due)
        if request_id := request.query.get("requestId"):
            self._by_request_id[request_id] = operation
        return operation

    def repeated(self, request: Request) -> Json | None:
        return self._by_request_id.get(request.query.get("requestId", ""))

    def list_instances(self, request: Request) -> Json:
        return self.aggregate(request, "instances", self._listed(), [f"zones/{z}" for z in ZONES])

    def list_zone(self, request: Request) -> Json:
        found, reply = self._page(request, self._listed(self.scope(request) + "/"))
        return reply | ({"items": list(found.values())} if found else {})

    def _listed(self, prefix: str = "") -> dict[str, Json]:
        shown = self.instances | self.lagging
        return {key: vm for key, vm in shown.items() if vm is not None and key.startswith(prefix)}

    def list_policies(self, request: Request) -> Json:
        return self.aggregate(request, "resourcePolicies", self.policies, ["regions/us-central1"])

    def list_operations(self, request: Request) -> Json:
        return self.aggregate(request, "operations", self.operations, [f"zones/{z}" for z in ZONES])

    def read_console(self, request: Request) -> Json:
        return {"contents": f"{self.get_instance(request)['name']} login:\n"}

    def aggregate(
        self, request: Request, collection: str, items: Mapping[str, Json], scopes: list[str]
    ) -> Json:
        out = [scope for scope in scopes if scope.partition("/")[2] in self.unreachable]
        if out:
            items = {key: item for key, item in items.items() if key.rpartition("/")[0] not in out}
        found, reply = self._page(request, items)
        by_scope: dict[str, Json] = {}
        for key, item in found.items():
            by_scope.setdefault(key.rpartition("/")[0], {collection: []})[collection].append(item)
        empty = {scope: {"warning": {"code": "NO_RESULTS_ON_PAGE"}} for scope in scopes}
        reply["items"] = empty | by_scope
        if out and self.outage_signal == "scope":
            reply["items"].update({scope: {"warning": {"code": "UNREACHABLE"}} for scope in out})
        elif out and self.outage_signal == "unreachables":
            reply["unreachables"] = out
        elif out:
            reply["warning"] = {"code": "PARTIAL_SUCCESS"}
        return reply

    def _page(self, request: Request, items: Mapping[str, Json]) -> tuple[dict[str, Json], Json]:
        keep = parse_filter(request.query.get("filter", ""))
        return page(items, request.query.get("pageToken", ""), self.page_size, keep)

    def scope(self, request: Request) -> str:
        zone = request.path.get("zone")
        if zone in self.unreachable:
            raise Refusal(503, "backendError", f"The zone '{zone}' is unavailable.")
        return f"zones/{zone}" if zone else f"regions/{request.path['region']}"

    def get_instance(self, request: Request) -> Json:
        scope, wanted = self.scope(request), request.path["instance"]
        instance = self.instances.get(self._keys.get(wanted, f"{scope}/{wanted}"))
        if instance is None or wanted not in (instance["id"], instance["name"]):
            raise not_found(f"{scope}/instances/{wanted}")
        return instance

    def start_instance(self, request: Request) -> Json:
        instance = self.get_instance(request)
        if instance["status"] == "RUNNING":
            return self.begin(request, self.key(instance), instance, lambda: None)
        if instance["status"] not in ("TERMINATED", "STOPPED"):
            raise Refusal(
                400, "resourceNotReady", f"The resource '{instance['name']}' is not ready"
            )
        instance["status"] = "STAGING"

        def finish() -> str | None:
            errors = self.start_errors
            if code := errors.get(instance["name"]) or errors.get(request.path["zone"]):
                instance["status"] = "TERMINATED"
            elif instance["status"] == "STAGING":
                self.set_status(instance, "RUNNING")
            return code

        return self.begin(request, self.key(instance), instance, finish)

    def delete_instance(self, request: Request) -> Json:
        instance = self.get_instance(request)
        if instance.get("deletionProtection"):
            problem = "Resource cannot be deleted if it's protected against deletion."
            raise Refusal(400, "invalidResourceUsage", f"Invalid resource usage: '{problem}'.")
        if instance["status"] == "RUNNING":
            instance["status"] = "STOPPING"
        return self.begin(request, self.key(instance), instance, lambda: self.remove(instance))

    def delete_policy(self, request: Request) -> Json:
        name = request.path["resourcePolicy"]
        key = f"{self.scope(request)}/{name}"
        if key not in self.policies:
            raise not_found(key)
        if name in self.policies_in_use:
            problem = f"The resource_policy resource '{key}' is already being used"
            raise Refusal(400, "resourceInUseByAnotherResource", problem)

        def finish() -> None:
            self.policies.pop(key, None)

        return self.begin(request, key, self.policies[key], finish)

    def get_operation(self, request: Request) -> Json:
        key = f"{self.scope(request)}/{request.path['operation']}"
        if key not in self.operations:
            raise not_found(key)
        return self.operations[key]


# As large as a real one, so that a listing that asks for metadata is seen to be expensive.
_STARTUP_SCRIPT = "#!/bin/bash\n" + "# set up this node\n" * 323
