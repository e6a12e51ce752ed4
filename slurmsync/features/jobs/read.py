"""Reads the running jobs, those that are about to lose a node, and those that have lost one."""

from collections.abc import Iterable
from typing import NamedTuple

from slurmsync.errors import Failure
from slurmsync.features.health.state import HealthState
from slurmsync.features.jobs.first_claim import MOST_IN_A_PASS, claims_in, size_of
from slurmsync.features.jobs.incidents import at_risk
from slurmsync.features.jobs.runs import LOOK_BACK, Lookout
from slurmsync.features.jobs.state import JobsReading, JobsState
from slurmsync.gcp.events import list_reboots
from slurmsync.model.finding import FindingKind
from slurmsync.model.fleet import Fleet
from slurmsync.model.node import Flag
from slurmsync.model.orders import CLAIM
from slurmsync.reading.readers import Readers

_PATIENCE, _POLL = 5, 0.5  # Seconds, for the epilog of a job that has just been given a claim.


def read_jobs_at_risk(readers: Readers, nodes: set[str]) -> JobsReading:
    """Before the DOWN of these nodes, since a requeued job no longer says where it ran."""
    reading = JobsReading()
    try:
        with readers.deadline.share(0.2):
            reading = JobsReading(at_risk(readers.slurm.jobs().values(), nodes))
            sizes = {job.id: size_of(job) for job in reading.jobs_at_risk}
            details = [job for job in readers.slurm.job_details() if job.id in sizes]
            requeued = sorted(
                (job for job in details if job.requeues), key=lambda job: -sizes[job.id]
            )
            reading = reading._replace(
                ending_jobs={job.id: job for job in details if not job.requeues},
                claimable={job.id: job for job in requeued[:MOST_IN_A_PASS]},
            )
            reading = _with_partitions(reading, readers) if requeued else reading
    except Failure as failure:
        readers.error(FindingKind.SLURM, f"cannot record the jobs on lost nodes: {failure}")
    return reading


def read(
    readers: Readers,
    fleet: Fleet,
    state: JobsState,
    reading: JobsReading,
    health: HealthState,
) -> list[NamedTuple] | None:
    has_nodes = bool(fleet.nodes) and not fleet.seen.slurm_is_slow
    if not (has_nodes or state.incidents or reading.jobs_at_risk):
        return None
    reader = _Reader(readers, fleet, state, reading)
    try:
        if has_nodes:
            reader.read_runs(health)
            reader.read_claims()
        reader.read_jobs(with_details=has_nodes)
    except Failure as failure:  # This pass's losses are still to be recorded.
        readers.error(FindingKind.SLURM, f"cannot read the jobs: {failure}")
    return [reader.reading]


class _Reader:
    """Each read shows which jobs the next must ask about. What was read before a failure stays."""

    def __init__(
        self, readers: Readers, fleet: Fleet, state: JobsState, reading: JobsReading
    ) -> None:
        self.reading = reading
        self._readers = readers
        self._fleet = fleet
        self._state = state
        untold = (
            job for job, each in state.incidents.items() if state.commented.get(job) != each.lost
        )
        self._may_need_steps = {*untold, *(job.id for job in reading.jobs_at_risk if reading.lost)}

    def read_runs(self, health: HealthState) -> None:
        running, held = self._readers.slurm.queue_summary()
        lookout = Lookout(self._fleet, health, self._state.runs, running)
        rebooted = lookout.rebooted_under_runs({})
        unconfirmed = {name for hit in rebooted if not hit.is_confirmed for name in hit.nodes}
        events = _host_events(self._readers, unconfirmed, self._fleet) if unconfirmed else {}
        self.reading = self.reading._replace(running=running, held_jobs=held, host_events=events)
        hits = [*rebooted, *(hit for _, hit in lookout.ended_on_lost_nodes())]
        self._may_need_steps.update(hit.job.id for hit in hits)

    def read_claims(self) -> None:
        """Afresh, since this pass may have made some."""
        if self._may_need_steps or _may_have_claims(self._fleet, self.reading):
            reservations = self._readers.slurm.reservations()
            self.reading = self.reading._replace(later_reservations=reservations)
            claimed = claims_in(reservations).keys()
            self._may_need_steps.update(claimed)
            _await_epilogs(self._readers, claimed & self.reading.claimable.keys())

    def read_jobs(self, with_details: bool) -> None:
        slurm, wanted = self._readers.slurm, self._may_need_steps
        if names := wanted | self._state.incidents.keys():
            jobs = slurm.jobs()
            self.reading = self.reading._replace(
                jobs={n: jobs[n] for n in sorted(names) if n in jobs}
            )
        if wanted and with_details:
            details = {job.id: job for job in slurm.job_details() if job.id in wanted}
            self.reading = self.reading._replace(uncommented=details)
            self.reading = _with_partitions(self.reading, self._readers)


def _with_partitions(reading: JobsReading, readers: Readers) -> JobsReading:
    if reading.partition_nodes:
        return reading
    nodes = {each.name: each.nodes for each in readers.slurm.partitions()}
    return reading._replace(partition_nodes=nodes)


def _host_events(readers: Readers, names: Iterable[str], fleet: Fleet) -> dict[str, float]:
    """A reset leaves no trace on the VM, and a restart after a host error may leave none."""
    vms = {vm.id: vm for vm in map(fleet.machines.get, names) if vm and not vm.is_tpu}
    since = dict.fromkeys((vm.zone for vm in vms.values()), fleet.cloud_now - LOOK_BACK)
    with readers.deadline.share(0.2):
        reboots, listing = list_reboots(readers.google, since)
    if listing.gaps:
        readers.error(FindingKind.GOOGLE, f"cannot learn why nodes rebooted: {listing.problem()}")
    return {vms[vm_id].name: at for vm_id, at in reboots.items() if vm_id in vms}


def _may_have_claims(fleet: Fleet, reading: JobsReading) -> bool:
    """Slurm shows them, whatever the state has lost."""
    is_reserved = fleet.where(
        lambda node, _: node.has(Flag.RESERVED) and not node.has(Flag.MAINTENANCE)
    )
    return bool(is_reserved or reading.claimable) or f"|{CLAIM}" in (reading.running or "")


def _await_epilogs(readers: Readers, jobs: set[str]) -> None:
    """Most take a moment, and then the job can be started in this very pass."""
    clock = readers.host.clock
    give_up = clock.monotonic() + min(_PATIENCE, readers.deadline.remaining() / 4)
    while (
        jobs
        and not jobs.isdisjoint(readers.slurm.completing_jobs())
        and clock.monotonic() < give_up
    ):
        clock.sleep(_POLL)
