"""Announced host maintenance: a reservation over its window, and a job that takes it early."""

from collections.abc import Iterator, Mapping, Sequence

from slurmsync.core.memory import Maintenance
from slurmsync.core.model import Machine, OwnJob, Phase, Reservation
from slurmsync.core.situation import Situation
from slurmsync.core.steps import Action, Step

SUFFIX = "_maintenance"
_TOPIC = "maintenance"


def announced(situation: Situation) -> dict[str, Machine]:
    return {
        name: machine
        for name, machine in situation.snapshot.machines.items()
        if machine.maintenance and machine.ours and situation.is_managed_vm(name)
        if name in situation.snapshot.nodes
    }


def plan_reservations(reservations: Mapping[str, Reservation], situation: Situation) -> list[Step]:
    due = {
        name: max(machine.maintenance or 0, situation.now)
        for name, machine in announced(situation).items()
        if (nodeset := situation.cluster.locate(name).nodeset) and nodeset.reserves_maintenance
    }
    steps = []
    for name in sorted({*due, *_reserved(reservations, situation)}):
        present = reservations.get(name + SUFFIX)
        if present and not present.is_like_ours_on(name):
            continue
        if present and name in due and abs(max(present.start, situation.now) - due[name]) <= 1:
            continue
        if present and (name in due or situation.has_seen(name)):
            why = "its maintenance has moved" if name in due else "its maintenance is no longer due"
            steps.append(_step(Action.UNRESERVE, name, why, situation))
        if name in due:
            steps.append(_step(Action.RESERVE, name, "its host has maintenance due", situation))
    return steps


def _reserved(reservations: Mapping[str, Reservation], situation: Situation) -> Iterator[str]:
    for key, reservation in reservations.items():
        name = key.removesuffix(SUFFIX)
        if name != key and reservation.is_like_ours_on(name) and situation.is_managed_vm(name):
            yield name


def jobs_by_node(jobs: Sequence[OwnJob]) -> dict[str, OwnJob]:
    """The newest maintenance job of each node."""
    return {
        job.node: job
        for job in sorted(jobs, key=lambda j: int(j.id))
        if job.name == job.node + SUFFIX and job.state != "CANCELLED"
    }


def plan_jobs(jobs: Mapping[str, OwnJob], situation: Situation) -> list[Step]:
    due = {
        name: machine
        for name, machine in announced(situation).items()
        if (nodeset := situation.cluster.locate(name).nodeset) and nodeset.takes_maintenance_early
    }
    steps = []
    for name, machine in due.items():
        known = situation.memory.maintenance.get(name)
        can_run = situation.snapshot.nodes[name].is_up and machine.phase is Phase.RUNNING
        if can_run and name not in jobs and not (known and known.submitted):
            why = "its host has maintenance due, which it can take while idle"
            steps.append(_step(Action.SUBMIT, name, why, situation))
    for name, job in jobs.items():
        # One that runs is taking the maintenance, and a notice vanishes before that has ended.
        obsolete = job.state == "PENDING" and name not in due and situation.has_seen(name)
        if obsolete and situation.is_managed_vm(name):
            steps.append(_step(Action.CANCEL, name, "its maintenance is no longer due", situation))
    return steps


def track(jobs: Mapping[str, OwnJob], situation: Situation) -> dict[str, Maintenance]:
    """The notices to remember. One is kept while its VM cannot be seen."""
    known = situation.memory.maintenance
    notices = {name: row for name, row in known.items() if not situation.has_seen(name)}
    for name, machine in announced(situation).items():
        row = known.get(name)
        if row is None or row.target_id != machine.id:
            row = Maintenance(machine.id, machine.started)
        notices[name] = row._replace(submitted=row.submitted or name in jobs)
    return notices


def under_way(situation: Situation) -> list[str]:
    """The nodes whose maintenance has begun, or has just been seen to have restarted them."""
    names = [n for n, vm in announced(situation).items() if (vm.maintenance or 0) <= situation.now]
    for name, row in situation.memory.maintenance.items():
        vm = situation.snapshot.machines.get(name)
        if vm and vm.id == row.target_id and vm.started != row.last_start and not vm.maintenance:
            names.append(name)
    return [name for name in names if name in situation.snapshot.nodes]


def _step(action: Action, name: str, why: str, situation: Situation) -> Step:
    node, machine = situation.snapshot.nodes.get(name), situation.snapshot.machines.get(name)
    step = Step(action, name, _TOPIC, why, node, machine)
    return step.wait("it is held") if situation.hold_on(name) else step
