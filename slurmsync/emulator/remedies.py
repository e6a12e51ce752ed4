"""Compute's remedies that keep a VM: a reset, and maintenance that is started early."""

from collections import Counter

from slurmsync.emulator.compute import Compute
from slurmsync.emulator.protocol import Json, Refusal, Request, Route, stamp


class Remedies:
    def __init__(self, compute: Compute) -> None:
        self._compute = compute
        self.boots = Counter[str]()  # By instance id: those that the instance does not show.
        self.maintenance_seconds = 600.0

    def routes(self) -> dict[str, Route]:
        instance = "compute/v1/projects/{project}/zones/{zone}/instances/{instance}"
        return {
            "compute.instances.reset": Route("POST", instance + "/reset", self._reset),
            "compute.instances.performMaintenance": Route(
                "POST", instance + "/performMaintenance", self._perform_maintenance
            ),
        }

    def announce_fault(
        self, instance: Json, reason: str, start: float, can_reschedule: bool = True
    ) -> None:
        instance.setdefault("resourceStatus", {})["upcomingMaintenance"] = {
            "type": "UNSCHEDULED",
            "maintenanceStatus": "PENDING",
            "maintenanceReasons": [reason],
            "canReschedule": can_reschedule,
            "windowStartTime": stamp(start),
            "windowEndTime": stamp(start + 4 * 3600),
        }

    def _reset(self, request: Request) -> Json:
        """The VM is RUNNING throughout, and keeps its host and its lastStartTimestamp."""
        compute = self._compute
        instance = compute.get_instance(request)
        if instance["status"] != "RUNNING":
            problem = f"The resource '{instance['name']}' is not ready"
            raise Refusal(400, "resourceNotReady", problem)
        self.boots[instance["id"]] += 1
        return compute.begin(request, compute.key(instance), instance, lambda: None)

    def _perform_maintenance(self, request: Request) -> Json:
        """The VM stops, and Google restarts it on another host if it has automaticRestart."""

        def stop() -> None:
            if instance["status"] == "RUNNING":
                kind = "compute.instances.terminateOnHostMaintenance"
                compute.record(kind, compute.key(instance), instance["id"])
                compute.set_status(instance, "TERMINATED")
            compute.after(self.maintenance_seconds, finish)

        def finish() -> None:
            status.pop("upcomingMaintenance", None)
            status["physicalHost"] = status.get("physicalHost", "/hall/rack/host") + "-spare"
            if instance["status"] == "TERMINATED" and instance["scheduling"]["automaticRestart"]:
                compute.set_status(instance, "RUNNING")

        compute = self._compute
        instance = compute.get_instance(request)
        status = instance.get("resourceStatus", {})
        notice = status.get("upcomingMaintenance", {})
        if not (notice.get("canReschedule") and notice["maintenanceStatus"] == "PENDING"):
            raise Refusal(400, "badRequest", "The instance has no maintenance to reschedule.")
        notice["maintenanceStatus"] = "ONGOING"
        return compute.begin(request, compute.key(instance), instance, stop)
