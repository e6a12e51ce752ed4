"""Reads the jobs that check the nodes which have come back."""

import os
from typing import NamedTuple

from slurmsync.config.installation import Installation
from slurmsync.features.checks.owing import owed
from slurmsync.features.checks.state import ChecksReading
from slurmsync.model.fleet import Fleet
from slurmsync.model.job import ReservationsReading
from slurmsync.reading.readers import Readers
from slurmsync.reading.reservations import read_reservations_once


def read(readers: Readers, fleet: Fleet, reserved: ReservationsReading) -> list[NamedTuple]:
    reserved = read_reservations_once(readers, reserved)
    jobs = readers.slurm.own_jobs() if owed(fleet, reserved) else ()
    return [reserved, ChecksReading(jobs, missing_scripts(readers.installation))]


def missing_scripts(installation: Installation) -> tuple[str, ...]:
    scripts = {script for each in installation.settings.every for script in each.checks}
    return tuple(sorted(s for s in scripts if not os.access(installation.path(s), os.R_OK)))
