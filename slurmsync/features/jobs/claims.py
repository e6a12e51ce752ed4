"""One pass of all first claims: go on with those that stand, and make those that are due."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from slurmsync.features.jobs.first_claim import (
    MOST_IN_A_PASS,
    Claimer,
    claims_in,
    expedite,
    unclaim,
    waits_for_no_node,
    why_it_ends,
)
from slurmsync.features.jobs.incidents import with_last_loss
from slurmsync.features.jobs.state import Incident, IncidentState, JobsReading, JobsState
from slurmsync.model.action import Action, Topic, Wait
from slurmsync.model.fleet import Fleet
from slurmsync.model.hostlists import compress, expand
from slurmsync.model.job import Job, JobDetails, Reservation, ReservationsReading
from slurmsync.model.machine import Phase
from slurmsync.model.orders import CLAIM
from slurmsync.model.step import Step


class ClaimsPlanner(NamedTuple):
    fleet: Fleet
    state: JobsState
    reading: JobsReading
    reserved: ReservationsReading

    def steps(self) -> list[Step]:
        details, reservations = self.reading.uncommented, self.reserved.reservations
        if details is None or reservations is None:
            return []
        claimer = Claimer(self.fleet, self.state, self.reading, self.reserved)
        claims = claims_in(reservations)
        steps = [
            step
            for name, claim in claims.items()
            for step in self._go_on(name, details.get(name), claim, claimer)
        ]
        waiting = (each for each in self._waiting(claimer) if each.job not in claims)
        largest = sorted(waiting, key=lambda each: -len(expand(each.nodes)))
        due = filter(None, (self._begin(each, details[each.job], claimer) for each in largest))
        return steps + [step for own in islice(due, MOST_IN_A_PASS) for step in own]

    def _go_on(
        self, name: str, job: JobDetails | None, claim: Reservation, claimer: Claimer
    ) -> list[Step]:
        seconds = claimer.seconds_for(claim.nodes)
        why = why_it_ends(job, self._start_of(name), claim, seconds, self.fleet.now)
        if why or job is None:
            return [unclaim(name, job, why)]
        if why := self._why_not_yet(job, claim):
            step = Step(Action.EXPEDITE, name, Topic.JOBS, "it has lost a node")
            return [step.wait(Wait.COMPLETING, why)]
        incident = self.state.incidents.get(name)
        losses = incident.all_losses if incident and job.reservation else ()
        more = claimer.with_more_spares(job, claim, losses[-1]) if losses else []
        return more + self._expedite(job, CLAIM + name)

    def _why_not_yet(self, job: JobDetails, claim: Reservation) -> str:
        if job.state != "PENDING":
            return "it is still completing"
        return (
            "a VM that it lost is still stopping" if self._is_stopping(expand(claim.nodes)) else ""
        )

    def _is_stopping(self, names: Iterable[str]) -> bool:
        """With ReturnToService=2, a slurmd that still answers ends its DOWN and gets the job."""
        machines = filter(None, map(self.fleet.machines.get, names))
        return any(machine.phase is Phase.STOPPING for machine in machines)

    def _waiting(self, claimer: Claimer) -> Iterator[Incident]:
        """The jobs that have been requeued within `keep_nodes_for`."""
        for name, job in (self.reading.uncommented or {}).items():
            incident = self.state.incidents.get(name)
            if incident is None or incident.state is not IncidentState.RECOVERING:
                continue
            is_recent = self.fleet.now < incident.lost + claimer.seconds_for(incident.nodes)
            is_requeued = job.state in ("PENDING", "COMPLETING")
            needs_nodes = not waits_for_no_node(job, self._start_of(name), self.fleet.now)
            if is_recent and is_requeued and needs_nodes:
                yield incident

    def _begin(self, incident: Incident, job: JobDetails, claimer: Claimer) -> list[Step]:
        """Where no node could be kept, the job is still spared the wait."""
        run = Job(job.id, job.state, incident.run_started, job.user, incident.nodes)
        if self.state.claimed.get(job.id) == incident.run_started:
            must_wait = job.reservation or self._is_stopping(expand(incident.nodes))
            return [] if must_wait else self._expedite(job, "")
        if not claimer.may_help(run, job):
            return []
        lost = set(expand(incident.all_losses[-1].lost_nodes))
        claim = claimer.after_its_loss(run, job, lost)
        if self._is_stopping(lost):
            return claim
        return claim + self._expedite(job, CLAIM + job.id if claim else "")

    def _expedite(self, job: JobDetails, reservation: str) -> list[Step]:
        return expedite(job, self._start_of(job.id), reservation, self.fleet.now)

    def _start_of(self, job: str) -> float | None:
        summary = (self.reading.jobs or {}).get(job)
        return summary.started if summary else None


def with_kept_nodes(incident: Incident, claim: Reservation | None, now: float) -> Incident:
    """For the report: which nodes stood idle for the job, and until when."""
    loss = incident.losses[-1] if incident.losses else None
    if loss is None or loss.ran_on or loss.kept_until is not None:
        return incident
    kept = compress(set(expand(claim.nodes)) - set(expand(loss.lost_nodes))) if claim else loss.kept
    is_over = claim is None or incident.state is not IncidentState.RECOVERING
    until = min(now, loss.ran_again or now) if kept and is_over else None
    return with_last_loss(incident, kept=kept, kept_until=until)
