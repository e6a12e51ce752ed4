"""Compute's ways to get and keep hardware: groups, future reservations and host repair."""

from slurmsync.emulator.compute import Compute
from slurmsync.emulator.protocol import Json, Request, Route, not_found, stamp


class Capacity:
    def __init__(self, compute: Compute) -> None:
        self._compute = compute
        self.windows: dict[str, tuple[float, float]] = {}  # Of future reservations, by name.
        self.repair_error: str | None = None

    def routes(self) -> dict[str, Route]:
        project = "compute/v1/projects/{project}"
        zone, region = project + "/zones/{zone}", project + "/regions/{region}"
        group = "/instanceGroupManagers/{instanceGroupManager}/deleteInstances"
        return {
            "compute.futureReservations.get": Route(
                "GET", zone + "/futureReservations/{futureReservation}", self._future_reservation
            ),
            "compute.instances.reportHostAsFaulty": Route(
                "POST", zone + "/instances/{instance}/reportHostAsFaulty", self._repair
            ),
            "compute.instanceGroupManagers.deleteInstances": Route(
                "POST", zone + group, self._delete_member
            ),
            "compute.regionInstanceGroupManagers.deleteInstances": Route(
                "POST", region + group, self._delete_member
            ),
        }

    def join_group(self, instance: Json, group: str, scope: str = "regions/us-central1") -> None:
        link = f"projects/123/{scope}/instanceGroupManagers/{group}"
        instance["metadata"]["items"].append({"key": "created-by", "value": link})

    def announce(self, instance: Json, start: float | None) -> None:
        """Give notice of maintenance, or withdraw it."""
        status = instance.setdefault("resourceStatus", {})
        status.pop("upcomingMaintenance", None)
        if start:
            notice = {"maintenanceStatus": "PENDING", "windowStartTime": stamp(start)}
            status["upcomingMaintenance"] = notice

    def _future_reservation(self, request: Request) -> Json:
        if (name := request.path["futureReservation"]) not in self.windows:
            raise not_found(f"futureReservations/{name}")
        start, end = self.windows[name]
        return {"name": name, "timeWindow": {"startTime": stamp(start), "endTime": stamp(end)}}

    def _repair(self, request: Request) -> Json:
        compute = self._compute
        instance = compute.get_instance(request)
        instance["status"] = "REPAIRING"

        def finish() -> str | None:
            compute.set_status(instance, "RUNNING")
            return self.repair_error

        return compute.begin(request, compute.key(instance), instance, finish)

    def _delete_member(self, request: Request) -> Json:
        compute, group = self._compute, request.path["instanceGroupManager"]
        (link,) = request.body["instances"]
        instance = compute.instances.get(link.replace("/instances/", "/"))
        if instance is None or f"/{group}'" not in str(instance["metadata"]["items"][1:]):
            raise not_found(link)
        instance["status"] = "STOPPING"
        key = f"{compute.scope(request)}/{group}"
        return compute.begin(request, key, instance, lambda: compute.remove(instance))
