"""Announced host maintenance: a reservation over its window, and a job that takes it early."""

from collections.abc import Callable, Iterator, Mapping
from math import ceil

from slurmsync.features.checks.chain import maintenance_jobs
from slurmsync.features.checks.owing import Reserver, owes_checks
from slurmsync.features.checks.state import ChecksState
from slurmsync.features.maintenance.state import (
    RESERVATIONS,
    SCRIPT,
    Maintenance,
    MaintenanceReading,
    MaintenanceState,
    ways_wanted,
)
from slurmsync.model import hostlists
from slurmsync.model.action import Action, Topic
from slurmsync.model.cluster import Nodeset
from slurmsync.model.decision import Decision, Planned
from slurmsync.model.finding import THE_NODE, Finding, FindingKind
from slurmsync.model.fleet import Fleet
from slurmsync.model.job import OwnJob, Reservation, ReservationsReading
from slurmsync.model.machine import Machine
from slurmsync.model.orders import CHECKS, MAINTENANCE, Cancel, NewJob, Order, Reserve, Submit
from slurmsync.model.step import Step

_MINUTES = 180  # Of the job, and the least that is reserved.


def plan(
    fleet: Fleet,
    state: MaintenanceState,
    reading: MaintenanceReading,
    reserved: ReservationsReading,
    checks: ChecksState,
    planned: Planned,
) -> Decision:
    known, ways = state.maintenance, state.ways(fleet.cluster)
    jobs = maintenance_jobs(reading.maintenance_jobs)
    steps = _reservations(reserved.reservations or {}, fleet) if RESERVATIONS in ways else []
    submits = _submits(jobs, known, fleet)
    steps += submits + _cancels(jobs, fleet) + _cancels_of_dead_jobs(jobs, fleet)

    # A maintenance job may end long before the maintenance, so users are kept off from its start.
    will_run = [step.name for step in submits if not fleet.hold_on(step.name)]
    to_check = _under_way(known, fleet) + (will_run if reading.has_maintenance_script else [])
    owing = Reserver(fleet, checks, reserved, planned).reserve(to_check)
    # The sign of a restart is kept until the reservation is seen to be there.
    unchecked = {step.name: known[step.name] for step in owing.steps if step.name in known}
    may_be_left = steps or fleet.seen.snapshot.unreachable
    in_use = dict.fromkeys(sorted(ways if may_be_left else ways_wanted(fleet.cluster)), True)
    state = MaintenanceState(_track(jobs, known, fleet) | unchecked, in_use)
    findings = list(_jobs_kept_out(reading.unlimited_partitions, fleet))
    return owing.then(Decision(steps, findings, states=[state]))


def reserved_ahead(fleet: Fleet) -> set[str]:
    """The nodes that are reserved for a window that has yet to open."""
    announced = _announced_in(fleet, lambda nodeset: nodeset.reserves_maintenance)
    return {name for name, vm in announced.items() if (vm.maintenance or 0) > fleet.now}


def _jobs_kept_out(unlimited: Mapping[str, str], fleet: Fleet) -> Iterator[Finding]:
    """Slurm takes a job with no limit to be a year long, and notice can come 90 days ahead."""
    reserved = reserved_ahead(fleet) if unlimited else set()
    for partition, nodes in unlimited.items():
        if names := sorted(reserved.intersection(hostlists.expand(nodes))):
            text = (
                f"{THE_NODE} is reserved for upcoming host maintenance. Until that is over, it "
                f"starts no job of partition {partition} that has no time limit. Submit jobs with "
                f"`--time`, or run `scontrol update PartitionName={partition} DefaultTime=1-0`. "
                "To keep that default after a reload, set DefaultTime in the blueprint's "
                "partition_conf"
            )
            subject = f"time limit of {partition}"
            yield Finding(FindingKind.SETUP, text, tuple(names), subject)


def _announced(fleet: Fleet) -> dict[str, Machine]:
    return {
        name: machine
        for name, machine in fleet.machines.items()
        if machine.maintenance and machine.ours and fleet.is_managed_vm(name)
        if name in fleet.nodes
    }


def _announced_in(fleet: Fleet, is_meant: Callable[[Nodeset], bool]) -> dict[str, Machine]:
    nodesets = {name for name, nodeset in fleet.cluster.nodesets.items() if is_meant(nodeset)}
    return {n: vm for n, vm in _announced(fleet).items() if fleet.nodeset_name_of(n) in nodesets}


def _reservations(reservations: Mapping[str, Reservation], fleet: Fleet) -> list[Step]:
    announced = _announced_in(fleet, lambda nodeset: nodeset.reserves_maintenance)
    due = {name: max(vm.maintenance or 0, fleet.now) for name, vm in announced.items()}
    return [
        step
        for name in sorted({*due, *_reserved(reservations, fleet)})
        for step in _reservation(name, reservations.get(name + MAINTENANCE), due.get(name), fleet)
    ]


def _reservation(
    name: str, present: Reservation | None, due: float | None, fleet: Fleet
) -> Iterator[Step]:
    end = Reserve(name + MAINTENANCE)
    if present and not present.is_like_ours_on(name):
        return
    if due is None:
        if fleet.has_seen(name):
            yield _step(Action.UNRESERVE, name, "its maintenance is no longer due", end, fleet)
        return
    closes = fleet.machines[name].maintenance_ends or 0
    if present:
        if _covers(present, due, closes, fleet.now):
            return
        yield _step(Action.UNRESERVE, name, "its maintenance has moved", end, fleet)
    minutes = max(_MINUTES, ceil((closes - due) / 60))
    order = Reserve(name + MAINTENANCE, due if due > fleet.now + 1 else None, str(minutes))
    yield _step(Action.RESERVE, name, "its host has maintenance due", order, fleet)


def _covers(reservation: Reservation, opens: float, closes: float, now: float) -> bool:
    starts_with_it = abs(max(reservation.start, now) - opens) <= 1
    ends_too_soon = reservation.end is not None and reservation.end < closes - 1
    return starts_with_it and not ends_too_soon


def _reserved(reservations: Mapping[str, Reservation], fleet: Fleet) -> Iterator[str]:
    for key, reservation in reservations.items():
        name = key.removesuffix(MAINTENANCE)
        if name != key and reservation.is_like_ours_on(name) and fleet.is_managed_vm(name):
            yield name


def _submits(
    jobs: Mapping[str, OwnJob], known: Mapping[str, Maintenance], fleet: Fleet
) -> list[Step]:
    steps = []
    for name, vm in _announced_in(fleet, lambda nodeset: nodeset.takes_maintenance_early).items():
        was_submitted = name in jobs or (name in known and known[name].submitted)
        if fleet.nodes[name].is_up and vm.is_running and not was_submitted:
            why = "its host has maintenance due, which it can take while idle"
            steps.append(_step(Action.SUBMIT, name, why, _job_for(name, fleet), fleet))
    return steps


def _job_for(name: str, fleet: Fleet) -> Submit:
    # With no limit, it would never fit in before the reservation for the same window.
    options = [f"--time={_MINUTES}", "--time-min=10"]
    if owes_checks(name, fleet):
        options.append(f"--reservation={name}{CHECKS}")
    script = f"{fleet.settings.custom_scripts_dir}/{SCRIPT}"
    return Submit((NewJob(name + MAINTENANCE, script),), tuple(options))


def _cancels(jobs: Mapping[str, OwnJob], fleet: Fleet) -> list[Step]:
    """A job that runs is taking the maintenance, and a notice vanishes before that has ended."""
    due = _announced_in(fleet, lambda nodeset: nodeset.takes_maintenance_early)
    why = "its maintenance is no longer due"
    return [
        _step(Action.CANCEL, name, why, Cancel((job.id,), only_pending=True), fleet)
        for name, job in jobs.items()
        if job.state == "PENDING" and name not in due
        if fleet.has_seen(name) and fleet.is_managed_vm(name)
    ]


def _cancels_of_dead_jobs(jobs: Mapping[str, OwnJob], fleet: Fleet) -> list[Step]:
    """Slurm may overlook a reboot, and would then keep the node for the job's whole time limit."""
    why = "it has rebooted under its maintenance job"
    return [
        _step(Action.CANCEL, name, why, Cancel((job.id,)), fleet)
        for name, job in jobs.items()
        if job.state == "RUNNING" and job.started and name in fleet.nodes
        if fleet.nodes[name].has_booted_since(job.started) and fleet.is_managed_vm(name)
    ]


def _track(
    jobs: Mapping[str, OwnJob], known: Mapping[str, Maintenance], fleet: Fleet
) -> dict[str, Maintenance]:
    """The notices to remember. One is kept while its VM cannot be seen."""
    notices = {name: row for name, row in known.items() if not fleet.has_seen(name)}
    for name, machine in _announced(fleet).items():
        row = known.get(name)
        if row is None or row.target_id != machine.id:
            row = Maintenance(machine.id, machine.started)
        notices[name] = row._replace(submitted=row.submitted or name in jobs)
    return notices


def _under_way(known: Mapping[str, Maintenance], fleet: Fleet) -> list[str]:
    """The nodes whose maintenance has begun, or has just been seen to have restarted them."""

    def was_restarted(vm: Machine | None, row: Maintenance) -> bool:
        if vm is None or vm.id != row.target_id:
            return False
        return vm.started != row.last_start and not vm.maintenance

    begun = [name for name, vm in _announced(fleet).items() if (vm.maintenance or 0) <= fleet.now]
    over = [name for name, row in known.items() if was_restarted(fleet.machines.get(name), row)]
    return [name for name in begun + over if name in fleet.nodes]


def _step(action: Action, name: str, why: str, order: Order, fleet: Fleet) -> Step:
    return Step(action, name, Topic.MAINTENANCE, why, *fleet.pair(name), order=order)
