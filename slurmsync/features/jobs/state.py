"""What is remembered and read about the jobs that have lost a node."""

from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from math import inf
from typing import NamedTuple

from slurmsync.model.fleet import Fleet
from slurmsync.model.hostlists import expand
from slurmsync.model.job import Job, JobDetails, Reservation
from slurmsync.model.node import Flag, Node
from slurmsync.model.orders import Claim
from slurmsync.model.step import Outcome, Result
from slurmsync.model.timers import Past

_SIGNS_OF_JOBS = frozenset({Flag.COMPLETING, Flag.DRAIN, Flag.POWERING_DOWN, Flag.RESERVED})


class IncidentState(str, Enum):
    RECOVERING = "recovering"
    RECOVERED = "recovered"
    FINISHED = "finished"
    CANCELLED = "cancelled"
    FAILED = "failed"


class JobLoss(NamedTuple):
    """One interruption of a job. A run that loses more nodes before it starts again has one."""

    at: float
    lost_nodes: str  # A hostlist, like the next.
    nodes: str  # All those of the run.
    cause: str
    node_hours: float = 0  # Of the work that was lost, as if the job had no checkpoint.
    ran_on: bool = False  # The run went on, so no work is counted as lost.
    ran_again: float | None = None
    kept: str = ""  # The nodes that stood idle for it, from `at` until `kept_until`.
    kept_until: float | None = None  # None while they still do.


class Incident(NamedTuple):
    job: str
    user: str
    began: float
    lost: float  # The last time.
    state: IncidentState = IncidentState.RECOVERING
    cause: str = ""
    nodes: str = ""
    lost_nodes: str = ""
    run_started: float = 0
    recoveries: int = 0
    seconds_to_run_again: float = 0  # Over all its recoveries.
    node_hours_lost: float = 0
    slurm_state: str = ""
    ended: float | None = None
    ended_without_running: bool = False
    losses: tuple[JobLoss, ...] = ()
    has_lost_its_script: bool = False  # Though Slurm still calls this run RUNNING.

    @property
    def all_losses(self) -> tuple[JobLoss, ...]:
        """Up to 1.1, an incident kept only the sums of its losses. Those count as one."""
        if self.losses or not self.lost_nodes:
            return self.losses
        has_run_again = self.recoveries and self.state is not IncidentState.RECOVERING
        ran_again = (
            self.lost + self.seconds_to_run_again / self.recoveries if has_run_again else None
        )
        loss = JobLoss(self.lost, self.lost_nodes, self.nodes, self.cause, self.node_hours_lost)
        return (loss._replace(ran_again=ran_again),)

    def end_of_wait(self, loss: JobLoss) -> float:
        """When the job ran again, or ended. It is infinite while the job still waits."""
        if loss.ran_again:
            return loss.ran_again
        is_latest = loss.at >= self.all_losses[-1].at
        has_run_on = loss.ran_on or self.state is IncidentState.RECOVERED
        if has_run_on or not is_latest:
            return loss.at
        return self.ended or inf


class JobsState(NamedTuple):
    incidents: Mapping[str, Incident] = {}  # By job, until it ends.
    commented: Mapping[str, float] = {}  # By job: the last loss that its comment tells of.
    claimed: Mapping[str, float] = {}  # By job: the start of the run whose claim has been sent.
    # The lines of the running jobs, by when a pass first saw them on Google's clock.
    runs: Mapping[str, str] = {}
    held: Mapping[str, bool] = {}  # The jobs that Slurm holds after a failed launch.

    def has_work(self, nodes: Iterable[Node]) -> bool:
        """An idle cluster needs no look at its jobs. A failed launch leaves a sign on its node."""
        if self.incidents or self.runs or self.held:
            return True
        return any(
            node.base != "IDLE" or not node.flags.isdisjoint(_SIGNS_OF_JOBS) for node in nodes
        )

    def after_sending(self, outcomes: Sequence[Result], fleet: Fleet, now: Past) -> "JobsState":
        sent = (each.step for each in outcomes if each.outcome is not Outcome.WAITING)
        claims = {s.name: s.order.run_started for s in sent if isinstance(s.order, Claim)}
        return self._replace(claimed={**self.claimed, **claims}) if claims else self

    def nodes_that_jobs_wait_for(self) -> set[str]:
        waiting = (
            each for each in self.incidents.values() if each.state is IncidentState.RECOVERING
        )
        return {name for incident in waiting for name in expand(incident.nodes)}


class JobsReading(NamedTuple):
    jobs_at_risk: tuple[Job, ...] = ()  # As they were before this pass's DOWNs.
    ending_jobs: Mapping[str, JobDetails] = {}  # Those of them that will not be requeued.
    lost: Mapping[str, str] = {}  # The nodes that this pass has set DOWN, and why.
    jobs: Mapping[str, Job] | None = None  # Those with an incident that Slurm still knows.
    uncommented: Mapping[str, JobDetails] | None = None  # Of those that may need a step.
    claimable: Mapping[str, JobDetails] = {}  # The largest of those at risk that will be requeued.
    partition_nodes: Mapping[str, str] = {}  # By partition, as hostlists: where a spare may be.
    later_reservations: Mapping[str, Reservation] | None = None  # With this pass's own claims.
    running: str | None = None  # A line for each run. None if they were not read.
    held_jobs: tuple[str, ...] = ()  # By Slurm, after a failed launch.
    host_events: Mapping[str, float] = {}  # By node: when Google last restarted or reset its VM.
