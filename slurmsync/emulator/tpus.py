"""The TPU API: nodes, and its own kind of operation."""

from collections.abc import Callable, Sequence
from datetime import datetime, timezone
from itertools import count

from slurmsync.clock import Clock
from slurmsync.emulator.protocol import Json, Refusal, Request, Route, not_found, page

_RESOURCE_EXHAUSTED = 8


class Tpus:
    def __init__(self, clock: Clock, project: str) -> None:
        self._clock, self._project = clock, project
        self.nodes: dict[str, Json] = {}  # By short name.
        self.operations: dict[str, Json] = {}
        self.operation_seconds = 0.0
        self.out_of_capacity = False
        self.unreachable: set[str] = set()
        self._pending: list[tuple[float, Json, Callable[[], int | None]]] = []
        self._ids = count(1)

    def routes(self) -> dict[str, Route]:
        api, zone = "tpu.projects.locations.", "v2/projects/{projectsId}/locations/{locationsId}"
        node = zone + "/nodes/{nodesId}"
        return {
            api + "nodes.list": Route("GET", zone + "/nodes", self._list),
            api + "nodes.start": Route("POST", node + ":start", self._start),
            api + "nodes.stop": Route("POST", node + ":stop", self._stop),
            api + "nodes.delete": Route("DELETE", node, self._delete),
            api + "operations.get": Route("GET", zone + "/operations/{operationsId}", self._check),
        }

    def add(
        self,
        workers: Sequence[str],
        cluster: str,
        state: str = "READY",
        zone: str = "us-central1-a",
        age: float = 3600,
    ) -> Json:
        created = datetime.fromtimestamp(self._clock.now() - age, timezone.utc)
        self.nodes[workers[0]] = {
            "id": str(next(self._ids)),
            "name": f"projects/{self._project}/locations/{zone}/nodes/{workers[0]}",
            "state": state,
            "createTime": created.strftime("%Y-%m-%dT%H:%M:%S.%f000Z"),
            "networkEndpoints": [{"port": 8470} for _ in workers],
            "metadata": {
                "slurm_cluster_name": cluster,
                "slurm_instance_role": "compute",
                "slurm_names": ";".join(f"WORKER_{i}:{name}" for i, name in enumerate(workers)),
            },
        }
        return self.nodes[workers[0]]

    def backing(self, worker: str) -> Json | None:
        for node in self.nodes.values():
            if f":{worker};" in node["metadata"].get("slurm_names", "") + ";":
                return node
        return None

    def finish_operations(self) -> None:
        while self._pending and self._pending[0][0] <= self._clock.now():
            _, operation, finish = self._pending.pop(0)
            operation["done"] = True
            if code := finish():
                operation["error"] = {"code": code, "message": "There is no more capacity."}

    def _list(self, request: Request) -> Json:
        zone = request.path["locationsId"]
        if zone in self.unreachable:
            return {"unreachable": [zone]}
        token = request.query.get("pageToken", "")
        found, more = page(self.nodes, token, 100, lambda node: f"/{zone}/" in node["name"])
        return more | ({"nodes": list(found.values())} if found else {})

    def _node(self, request: Request) -> Json:
        if (name := request.path["nodesId"]) not in self.nodes:
            raise not_found(name)
        return self.nodes[name]

    def _begin(self, node: Json, state: str, finish: Callable[[], int | None]) -> Json:
        node["state"] = state
        name = f"{node['name'].partition('/nodes/')[0]}/operations/operation-{next(self._ids)}"
        operation = self.operations[name.rpartition("/")[2]] = {"name": name, "done": False}
        self._pending.append((self._clock.now() + self.operation_seconds, operation, finish))
        return operation

    def _start(self, request: Request) -> Json:
        node = self._node(request)
        if node["state"] != "STOPPED":
            raise Refusal(400, "FAILED_PRECONDITION", f"Cannot start a {node['state']} node.")

        def finish() -> int | None:
            node["state"] = "STOPPED" if self.out_of_capacity else "READY"
            return _RESOURCE_EXHAUSTED if self.out_of_capacity else None

        return self._begin(node, "STARTING", finish)

    def _stop(self, request: Request) -> Json:
        node = self._node(request)
        if len(node["networkEndpoints"]) > 1:
            raise Refusal(400, "INVALID_ARGUMENT", "Only single nodes can be stopped.")
        return self._begin(node, "STOPPING", lambda: node.update(state="STOPPED"))

    def _delete(self, request: Request) -> Json:
        node = self._node(request)

        def finish() -> None:
            if self.nodes.get(request.path["nodesId"]) is node:
                del self.nodes[request.path["nodesId"]]

        return self._begin(node, "DELETING", finish)

    def _check(self, request: Request) -> Json:
        if (name := request.path["operationsId"]) not in self.operations:
            raise not_found(name)
        return self.operations[name]
