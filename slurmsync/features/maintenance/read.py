"""Reads the reservations and jobs that follow the cloud's maintenance notices."""

from typing import NamedTuple

from slurmsync.features.maintenance.rules import reserved_ahead
from slurmsync.features.maintenance.state import (
    JOBS,
    RESERVATIONS,
    SCRIPT,
    MaintenanceReading,
    MaintenanceState,
)
from slurmsync.model.fleet import Fleet
from slurmsync.model.job import ReservationsReading
from slurmsync.reading.readers import Readers
from slurmsync.reading.reservations import read_reservations_once


def read(
    readers: Readers, fleet: Fleet, state: MaintenanceState, reserved: ReservationsReading
) -> list[NamedTuple]:
    ways = state.ways(fleet.cluster)
    if fleet.settings.has_checks or RESERVATIONS in ways:
        reserved = read_reservations_once(readers, reserved)
    jobs = readers.slurm.own_jobs() if JOBS in ways else ()
    has_script = (readers.installation.scripts_dir / SCRIPT).exists()
    partitions = readers.slurm.partitions() if reserved_ahead(fleet) else []
    unlimited = {each.name: each.nodes for each in partitions if not each.has_time_limit}
    return [reserved, MaintenanceReading(jobs, has_script, unlimited)]
