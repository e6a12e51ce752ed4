"""When reservations that were booked ahead begin and end."""

from slurmsync.errors import Failure
from slurmsync.gcp.client import Google
from slurmsync.gcp.errors import ApiError
from slurmsync.gcp.listing import timestamp
from slurmsync.model.error import ErrorKind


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


def has_begun(google: Google, path: str) -> bool:
    """False for a reservation in calendar mode that is still empty.

    `path` is projects/P/zones/Z/reservations/N. Only the beta API names the mode, and none the
    start, but such a reservation has an end, and is assured no VM before it begins.
    """
    project, zone, name = path.split("/")[1::2]
    try:
        reservation = google.call(
            "compute.reservations.get",
            project=project,
            zone=zone,
            reservation=name,
            fields="deleteAtTime,specificReservation/assuredCount",
        )
    except ApiError as error:
        # A project may use a shared reservation that it cannot read. Then the boots must tell.
        if error.fault in (ErrorKind.NEEDS_PERSON, ErrorKind.GONE):
            return True
        raise
    assured = int(reservation.get("specificReservation", {}).get("assuredCount", 0))
    return assured > 0 or not reservation.get("deleteAtTime")
