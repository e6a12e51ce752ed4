"""Reads the reservations and jobs that follow the cloud's maintenance notices."""

from slurmsync.errors import Failure
from slurmsync.features.maintenance import rules as maintenance
from slurmsync.model.memory import Memory
from slurmsync.model.observation import Observation
from slurmsync.reading.readers import Readers


def read(readers: Readers, seen: Observation, memory: Memory) -> Observation | None:
    used = maintenance.wanted(seen.cluster) | memory.in_use.keys()
    if not (used or seen.settings.has_checks):
        return None
    if seen.settings.has_checks or maintenance.RESERVATIONS in used:
        seen = with_reservations(readers, seen)
    return seen._replace(
        maintenance_jobs=readers.slurm.own_jobs() if maintenance.JOBS in used else (),
        has_maintenance_script=(readers.installation.scripts_dir / maintenance.SCRIPT).exists(),
    )


def with_reservations(readers: Readers, seen: Observation) -> Observation:
    """A pass reads them once. With checks, the nodes duty has done that."""
    if seen.reservations is not None:
        return seen
    if seen.settings.has_checks:
        raise Failure("the reservations could not be read")
    return seen._replace(reservations=readers.slurm.reservations())
