"""Compute Engine: instances, resource policies, and operations that finish late or fail."""

import re
from bisect import insort
from collections import Counter
from collections.abc import Callable, Mapping
from itertools import count
from typing import NamedTuple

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
from slurmsync.emulator.quotas import Quotas, region_of

ZONES = ("us-central1-a", "us-central1-b", "us-central1-c", "us-central1-f", "europe-west4-a")
_LATE_STATUS = {"ZONE_RESOURCE_POOL_EXHAUSTED": 503, "INTERNAL_ERROR": 503, "QUOTA_EXCEEDED": 403}


_MESSAGES = {"UNSUPPORTED_OPERATION": "Instance failed to start due to preemption."}
_HOST_EVENTS = ("compute.instances.hostError", "compute.instances.terminateOnHostMaintenance")
_BOUND = re.compile(r'\(creationTimestamp [<>] "[^"]+"\)')


class _Pending(NamedTuple):
    due: float
    effect: Callable[[], object]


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
        self.quotas = Quotas(clock)
        self.old_operations = 0  # How many more Google keeps, from long ago.
        self.restart_seconds = 180.0  # Until Google restarts a VM that a host event has stopped.
        self.running = Counter[tuple[str, str]]()  # Operations, by method and region.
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
            "compute.instances.setDeletionProtection": Route(
                "POST", zone + "/instances/{resource}/setDeletionProtection", self.protect_instance
            ),
            "compute.instances.getSerialPortOutput": Route(
                "GET", instance + "/serialPort", self.read_console
            ),
            "compute.zoneOperations.list": Route("GET", zone + "/operations", self.list_operations),
            "compute.zoneOperations.get": Route(
                "GET", zone + "/operations/{operation}", self.get_operation
            ),
            "compute.regionOperations.get": Route(
                "GET", region + "/operations/{operation}", self.get_operation
            ),
            "compute.resourcePolicies.list": Route(
                "GET", region + "/resourcePolicies", self.list_policies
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
        bucket: str = "",
    ) -> Json:
        created = stamp(self.clock.now() - age)
        instance: Json = {
            "id": str(next(self._ids)),
            "name": name,
            "zone": f"{self.link}/zones/{zone}",
            "machineType": f"{self.link}/zones/{zone}/machineTypes/n2-standard-8",
            "status": "RUNNING",
            "creationTimestamp": created,
            "lastStartTimestamp": created,
            "labels": {"slurm_cluster_name": cluster, "slurm_instance_role": role},
            "metadata": {"items": [{"key": "startup-script", "value": _STARTUP_SCRIPT}]},
            "scheduling": {
                "automaticRestart": not spot,
                "preemptible": spot,
                "provisioningModel": "SPOT" if spot else "STANDARD",
            },
        }
        if bucket:
            instance["metadata"]["items"].append({"key": "slurm_bucket_path", "value": bucket})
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

        def restart() -> None:
            if (instance["status"], instance.get("lastStopTimestamp")) == ("TERMINATED", stopped):
                self.record(
                    "compute.instances.automaticRestart", self.key(instance), instance["id"]
                )
                self.set_status(instance, "RUNNING")

        self.record(cause, self.key(instance), instance["id"], user)
        self.set_status(instance, status)
        stopped = instance.get("lastStopTimestamp")
        if cause in _HOST_EVENTS and instance["scheduling"]["automaticRestart"]:
            self.after(self.restart_seconds, restart)

    def limit_run(self, instance: Json, seconds: float, action: str) -> None:
        """As maxRunDuration does, with the action Stop or Delete."""

        def end() -> None:
            if instance["status"] == "RUNNING":
                self.halt(instance, f"compute.instances.deferred{action}")
                if action == "Delete":
                    self.remove(instance)

        self.after(seconds, end)

    def after(self, seconds: float, effect: Callable[[], object]) -> None:
        insort(self._pending, _Pending(self.clock.now() + seconds, effect), key=lambda p: p.due)

    def finish_operations(self, early: bool = False) -> None:
        while self._pending and (early or self._pending[0].due <= self.clock.now()):
            self._pending.pop(0).effect()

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
        self,
        request: Request,
        key: str,
        target: Json,
        finish: Callable[[], str | None],
        seconds: float | None = None,
    ) -> Json:
        """`finish` returns the error's code, if it fails."""

        def end() -> None:
            self.running[request.method, region_of(request)] -= 1
            operation.update(status="DONE", endTime=stamp(self.clock.now()))
            if code := finish():
                message = _MESSAGES.get(code, f"Operation on '{operation['targetLink']}' failed.")
                operation["error"] = {"errors": [{"code": code, "message": message}]}
                operation["httpErrorStatusCode"] = _LATE_STATUS.get(code, 400)

        kind = request.method.rpartition(".")[2]
        operation = self.record(kind, key, target["id"], "controller@example.com")
        operation["status"] = "RUNNING"
        self.running[request.method, region_of(request)] += 1
        self.after(self.operation_seconds if seconds is None else seconds, end)
        if request_id := request.query.get("requestId"):
            self._by_request_id[request_id] = operation
        return operation

    def repeated(self, request: Request) -> Json | None:
        return self._by_request_id.get(request.query.get("requestId", ""))

    def list_instances(self, request: Request) -> Json:
        return self.aggregate(request, "instances", self._listed(), [f"zones/{z}" for z in ZONES])

    def list_zone(self, request: Request) -> Json:
        return self._list(request, self._listed())

    def _list(self, request: Request, items: Mapping[str, Json], unseen: int = 0) -> Json:
        prefix = self.scope(request) + "/"
        here = {key: item for key, item in items.items() if key.startswith(prefix)}
        found, reply = self._page(request, here, unseen)
        return reply | ({"items": list(found.values())} if found else {})

    def _listed(self) -> dict[str, Json]:
        return {key: vm for key, vm in (self.instances | self.lagging).items() if vm is not None}

    def list_policies(self, request: Request) -> Json:
        return self._list(request, self.policies)

    def list_operations(self, request: Request) -> Json:
        """Their time of creation is indexed, so what it rules out is never looked at."""
        bounds = " AND ".join(_BOUND.findall(request.query.get("filter", "")))
        within = parse_filter(bounds)
        operations = {key: each for key, each in self.operations.items() if within(each)}
        return self._list(request, operations, 0 if ">" in bounds else self.old_operations)

    def read_console(self, request: Request) -> Json:
        return {"contents": f"{self.get_instance(request)['name']} login:\n"}

    def aggregate(
        self, request: Request, collection: str, items: Mapping[str, Json], scopes: list[str]
    ) -> Json:
        down = [scope for scope in scopes if scope.partition("/")[2] in self.unreachable]
        if down:
            items = {key: item for key, item in items.items() if key.rpartition("/")[0] not in down}
        found, reply = self._page(request, items)
        by_scope: dict[str, Json] = {}
        for key, item in found.items():
            by_scope.setdefault(key.rpartition("/")[0], {collection: []})[collection].append(item)
        empty = {scope: {"warning": {"code": "NO_RESULTS_ON_PAGE"}} for scope in scopes}
        reply["items"] = empty | by_scope
        if down:
            self._signal_outage(reply, down)
        return reply

    def _signal_outage(self, reply: Json, scopes: list[str]) -> None:
        if self.outage_signal == "scope":
            reply["items"].update({scope: {"warning": {"code": "UNREACHABLE"}} for scope in scopes})
        elif self.outage_signal == "unreachables":
            reply["unreachables"] = scopes
        else:
            reply["warning"] = {"code": "PARTIAL_SUCCESS"}

    def _page(
        self, request: Request, items: Mapping[str, Json], unseen: int = 0
    ) -> tuple[dict[str, Json], Json]:
        query = request.query.get("filter", "")
        keep = parse_filter(query)
        is_first_page = "pageToken" not in request.query
        if query and is_first_page and len(items) + unseen > 10_000:
            self.quotas.charge_filter(request, unseen + sum(not keep(i) for i in items.values()))
        return page(items, request.query.get("pageToken", ""), self.page_size, keep)

    def scope(self, request: Request) -> str:
        zone = request.path.get("zone")
        if zone in self.unreachable:
            raise Refusal(503, "backendError", f"The zone '{zone}' is unavailable.")
        return f"zones/{zone}" if zone else f"regions/{request.path['region']}"

    def get_instance(self, request: Request) -> Json:
        scope = self.scope(request)
        wanted = request.path.get("instance") or request.path["resource"]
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

    def protect_instance(self, request: Request) -> Json:
        def finish() -> None:
            instance["deletionProtection"] = request.query["deletionProtection"] == "true"

        instance = self.get_instance(request)
        if any(item["key"] == "created-by" for item in instance["metadata"]["items"]):
            raise Refusal(400, "badRequest", "A member of a managed group cannot be protected.")
        return self.begin(request, self.key(instance), instance, finish, 0)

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
