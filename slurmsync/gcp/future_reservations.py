"""The time windows of future reservations."""

from slurmsync.errors import Failure
from slurmsync.gcp.client import Google
from slurmsync.gcp.listing import timestamp


def read_window(google: Google, path: str) -> tuple[float, float]:
    """`path` is projects/P/zones/Z/futureReservations/N; the project may be another one."""
    project, zone, name = path.split("/")[-5::2]
    window = google.call(
        "compute.futureReservations.get",
        project=project,
        zone=zone,
        futureReservation=name,
        fields="timeWindow(startTime,endTime,duration/seconds)",
    ).get("timeWindow", {})
    start, end = timestamp(window.get("startTime")), timestamp(window.get("endTime"))
    seconds = int(window.get("duration", {}).get("seconds", 0))
    if not start or not (end or seconds):
        raise Failure(f"{path} has no time window")
    return start, end or start + seconds
