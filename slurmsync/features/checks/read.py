"""Reads the jobs that check the nodes which have come back."""

import os

from slurmsync.config.installation import Installation
from slurmsync.features.checks import rules as checks
from slurmsync.features.maintenance.read import with_reservations
from slurmsync.model.memory import Memory
from slurmsync.model.observation import Observation
from slurmsync.model.situation import Situation
from slurmsync.reading.readers import Readers


def read(readers: Readers, seen: Observation, memory: Memory) -> Observation | None:
    if not (seen.settings.has_checks or memory.checks):
        return None
    seen = with_reservations(readers, seen)
    jobs = readers.slurm.own_jobs() if checks.owed(Situation(seen, memory)) else ()
    return seen._replace(check_jobs=jobs, missing_checks=missing_scripts(readers.installation))


def missing_scripts(installation: Installation) -> tuple[str, ...]:
    scripts = {script for each in installation.settings.every for script in each.checks}
    return tuple(sorted(s for s in scripts if not os.access(installation.path(s), os.R_OK)))
