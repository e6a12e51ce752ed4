"""Compute's ways to get and keep hardware: groups, reservations and host repair."""

from functools import partial

from slurmsync.emulator.compute import Compute
from slurmsync.emulator.protocol import Json, Refusal, Request, Route, not_found, stamp


class Capacity:
    def __init__(self, compute: Compute) -> None:
        self._compute = compute
        self.windows: dict[str, tuple[float, float]] = {}  # Of future reservations, by name.
        # When each fills, and when it is deleted. One in calendar mode has both.
        self.reservations: dict[str, tuple[float, float | None]] = {}
        self.groups: dict[str, set[str]] = {}  # The members that each has not been told to delete.
        self.report_seconds = 660.0  # From a host's report until its operation is DONE.
        self.lull_seconds = 45.0  # From DONE until the repair begins.
        self.repair_seconds = 240.0
        self.migrates = False  # A reported VM moves without stopping.
        self.repair_error: str | None = None

    def routes(self) -> dict[str, Route]:
        project = "compute/v1/projects/{project}"
        zone, region = project + "/zones/{zone}", project + "/regions/{region}"
        routes = {
            "compute.futureReservations.get": Route(
                "GET", zone + "/futureReservations/{futureReservation}", self._future_reservation
            ),
            "compute.reservations.get": Route(
                "GET", zone + "/reservations/{reservation}", self._reservation
            ),
            "compute.instances.reportHostAsFaulty": Route(
                "POST", zone + "/instances/{instance}/reportHostAsFaulty", self._report
            ),
        }
        for kind, scope in (("instance", zone), ("regionInstance", region)):
            api = f"compute.{kind}GroupManagers"
            path = scope + "/instanceGroupManagers/{instanceGroupManager}"
            routes[f"{api}.get"] = Route("GET", path, self._get_group)
            routes[f"{api}.delete"] = Route("DELETE", path, self._delete_group)
            routes[f"{api}.deleteInstances"] = Route(
                "POST", path + "/deleteInstances", self._shrink
            )
        return routes

    def join_group(self, instance: Json, group: str, scope: str = "regions/us-central1") -> None:
        link = f"projects/123/{scope}/instanceGroupManagers/{group}"
        instance["metadata"]["items"].append({"key": "created-by", "value": link})
        self.groups.setdefault(f"{scope}/{group}", set()).add(self._compute.key(instance))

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

    def _reservation(self, request: Request) -> Json:
        if (name := request.path["reservation"]) not in self.reservations:
            raise not_found(f"reservations/{name}")
        start, end = self.reservations[name]
        assured = "8" if start <= self._compute.clock.now() else "0"
        reply: Json = {"name": name, "specificReservation": {"count": "8", "assuredCount": assured}}
        return reply | {"deleteAtTime": stamp(end)} if end else reply

    def _report(self, request: Request) -> Json:
        """The VM runs on the faulty host throughout the operation, and for a while after it."""

        def reported() -> str | None:
            if not self.repair_error:
                compute.after(self.lull_seconds, move if self.migrates else stop)
            return self.repair_error

        def stop() -> None:
            if instance["status"] == "RUNNING":
                restarts = instance["scheduling"]["automaticRestart"]
                compute.set_status(instance, "REPAIRING" if restarts else "TERMINATED")
                compute.after(self.repair_seconds, restart)

        def restart() -> None:
            if instance["status"] == "REPAIRING":
                move()
                compute.set_status(instance, "RUNNING")

        def move() -> None:
            status = instance.setdefault("resourceStatus", {})
            status["physicalHost"] = status.get("physicalHost", "/hall/rack/host") + "-spare"

        compute = self._compute
        instance = compute.get_instance(request)
        if instance["status"] != "RUNNING":
            raise Refusal(400, "INSTANCE_SHOULD_BE_RUNNING", "The instance is not running.")
        return compute.begin(
            request, compute.key(instance), instance, reported, self.report_seconds
        )

    def _group(self, request: Request) -> str:
        key = f"{self._compute.scope(request)}/{request.path['instanceGroupManager']}"
        if key not in self.groups:
            raise not_found(key)
        return key

    def _get_group(self, request: Request) -> Json:
        return {"targetSize": len(self.groups[self._group(request)])}

    def _delete_group(self, request: Request) -> Json:
        def finish() -> None:
            for member in self.groups.pop(key, ()):
                self._compute.instances.pop(member, None)

        key = self._group(request)
        return self._compute.begin(request, key, {"id": "1"}, finish)

    def _shrink(self, request: Request) -> Json:
        """Done as soon as the deletes are scheduled."""
        compute = self._compute
        key = self._group(request)
        members = self.groups[key]
        asked = {link.replace("/instances/", "/") for link in request.body["instances"]}
        if asked - members and not request.body.get("skipInstancesOnValidationError"):
            raise Refusal(400, "invalid", "An instance is no member, or is being deleted.")
        for instance in (compute.instances[each] for each in asked & members):
            instance["status"] = "STOPPING"
            compute.after(compute.operation_seconds, partial(compute.remove, instance))
        members -= asked
        return compute.begin(request, key, {"id": "1"}, lambda: None, 0)
