"""What is remembered and read about announced maintenance."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from slurmsync.model.action import Action, Topic
from slurmsync.model.cluster import Cluster
from slurmsync.model.fleet import Fleet
from slurmsync.model.job import OwnJob
from slurmsync.model.step import Outcome, Result
from slurmsync.model.timers import Past

SCRIPT = "perform_maintenance.sh"
RESERVATIONS, JOBS = "reservations", "maintenance jobs"  # The two ways to meet maintenance.


class Maintenance(NamedTuple):
    """A notice that stands."""

    target_id: str
    last_start: float | None
    submitted: bool = False


class MaintenanceState(NamedTuple):
    maintenance: Mapping[str, Maintenance] = {}  # By node.
    in_use: Mapping[str, bool] = {}  # The ways that may have left something behind.

    def ways(self, cluster: Cluster) -> set[str]:
        """With a nodeset's key switched off, what it made is still cleared away once."""
        return ways_wanted(cluster) | self.in_use.keys()

    def after_sending(
        self, outcomes: Sequence[Result], fleet: Fleet, now: Past
    ) -> "MaintenanceState":
        notices = dict(self.maintenance)
        for step, outcome, *_ in outcomes:
            is_our_job = (step.action, step.topic) == (Action.SUBMIT, Topic.MAINTENANCE)
            if is_our_job and outcome is Outcome.DONE and step.name in notices:
                notices[step.name] = notices[step.name]._replace(submitted=True)
        return self._replace(maintenance=notices)


class MaintenanceReading(NamedTuple):
    maintenance_jobs: tuple[OwnJob, ...] = ()
    has_maintenance_script: bool = False
    # The partitions in which a job has no time limit unless it asks for one, with their hostlists.
    unlimited_partitions: Mapping[str, str] = {}


def ways_wanted(cluster: Cluster) -> set[str]:
    nodesets = cluster.nodesets.values()
    reserves = {RESERVATIONS for each in nodesets if each.reserves_maintenance}
    return reserves | {JOBS for each in nodesets if each.takes_maintenance_early}
