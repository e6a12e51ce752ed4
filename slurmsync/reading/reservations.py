"""Reads Slurm's reservations, which a pass does once for all features."""

from slurmsync.errors import Failure
from slurmsync.model.finding import FindingKind
from slurmsync.model.job import ReservationsReading
from slurmsync.reading.readers import Readers


def read_reservations_early(readers: Readers, are_needed: bool) -> ReservationsReading:
    """A node that owes a test must be reserved before it is brought back."""
    try:
        return ReservationsReading(readers.slurm.reservations() if are_needed else None)
    except Failure as failure:
        readers.error(
            FindingKind.SLURM,
            f"cannot keep users off nodes that must still pass their checks: {failure}",
        )
        return ReservationsReading()


def read_reservations_once(readers: Readers, so_far: ReservationsReading) -> ReservationsReading:
    if so_far.reservations is not None:
        return so_far
    if readers.settings.has_checks:  # So the early reading has failed.
        raise Failure("the reservations could not be read")
    return ReservationsReading(readers.slurm.reservations())
