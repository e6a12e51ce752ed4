"""Announced host maintenance: a reservation over its window, and a job that takes it early."""

from collections.abc import Iterator, Mapping

from slurmsync.features.checks import rules as checks
from slurmsync.features.checks.chain import maintenance_jobs, owes_checks
from slurmsync.model.cluster import Cluster
from slurmsync.model.decision import Decision
from slurmsync.model.job import OwnJob, Reservation
from slurmsync.model.machine import Machine, Phase
from slurmsync.model.memory import Maintenance
from slurmsync.model.orders import CHECKS, MAINTENANCE, Cancel, NewJob, Reserve, Submit
from slurmsync.model.situation import Situation
from slurmsync.model.step import Action, Step, Topic

_MINUTES = 180
SCRIPT = "perform_maintenance.sh"
RESERVATIONS, JOBS = "reservations", "maintenance jobs"


def wanted(cluster: Cluster) -> set[str]:
    nodesets = cluster.nodesets.values()
    reserves = {RESERVATIONS for each in nodesets if each.reserves_maintenance}
    return reserves | {JOBS for each in nodesets if each.takes_maintenance_early}


def plan(situation: Situation) -> Decision:
    seen, known = situation.seen, situation.memory.maintenance
    # With the keys switched off, what they made is still cleared away once.
    used = wanted(situation.cluster) | situation.memory.in_use.keys()
    jobs = maintenance_jobs(seen.maintenance_jobs)
    steps = _reservations(seen.reservations or {}, situation) if RESERVATIONS in used else []
    steps += _jobs(jobs, situation)
    # A maintenance job may end long before the maintenance, so users are kept off from its start.
    submitting = [
        s.name for s in steps if s.action is Action.SUBMIT and not situation.hold_on(s.name)
    ]
    submitting = submitting if seen.has_maintenance_script else []
    owing = checks.owe([*_under_way(situation), *submitting], situation)
    # The sign of a restart is kept until the reservation is seen to be there.
    unchecked = {step.name: known[step.name] for step in owing.steps if step.name in known}
    in_use = used if steps or seen.snapshot.unreachable else wanted(situation.cluster)
    memory = owing.memory._replace(
        maintenance=_track(jobs, situation) | unchecked, in_use=dict.fromkeys(sorted(in_use), True)
    )
    return Decision(memory, [*owing.steps, *steps])


def _announced(situation: Situation) -> dict[str, Machine]:
    return {
        name: machine
        for name, machine in situation.machines.items()
        if machine.maintenance and machine.ours and situation.is_managed_vm(name)
        if name in situation.nodes
    }


def _reservations(reservations: Mapping[str, Reservation], situation: Situation) -> list[Step]:
    due = {
        name: max(machine.maintenance or 0, situation.now)
        for name, machine in _announced(situation).items()
        if (nodeset := situation.nodeset_of(name)) and nodeset.reserves_maintenance
    }
    steps = []
    for name in sorted({*due, *_reserved(reservations, situation)}):
        present = reservations.get(name + MAINTENANCE)
        if present and not present.is_like_ours_on(name):
            continue
        if present and name in due and abs(max(present.start, situation.now) - due[name]) <= 1:
            continue
        if present and (name in due or situation.has_seen(name)):
            why = "its maintenance has moved" if name in due else "its maintenance is no longer due"
            steps.append(_step(Action.UNRESERVE, name, why, Reserve(name + MAINTENANCE), situation))
        if name in due:
            start = due[name] if due[name] > situation.now + 1 else None
            order = Reserve(name + MAINTENANCE, start, str(_MINUTES))
            why = "its host has maintenance due"
            steps.append(_step(Action.RESERVE, name, why, order, situation))
    return steps


def _reserved(reservations: Mapping[str, Reservation], situation: Situation) -> Iterator[str]:
    for key, reservation in reservations.items():
        name = key.removesuffix(MAINTENANCE)
        if name != key and reservation.is_like_ours_on(name) and situation.is_managed_vm(name):
            yield name


def _jobs(jobs: Mapping[str, OwnJob], situation: Situation) -> list[Step]:
    due = {
        name: machine
        for name, machine in _announced(situation).items()
        if (nodeset := situation.nodeset_of(name)) and nodeset.takes_maintenance_early
    }
    steps = []
    for name, machine in due.items():
        known = situation.memory.maintenance.get(name)
        can_run = situation.nodes[name].is_up and machine.phase is Phase.RUNNING
        if can_run and name not in jobs and not (known and known.submitted):
            why = "its host has maintenance due, which it can take while idle"
            # With no limit, it would never fit in before the reservation for the same window.
            options = [f"--time={_MINUTES}", "--time-min=10"]
            options += [f"--reservation={name}{CHECKS}"] if owes_checks(name, situation) else []
            script = f"{situation.settings.custom_scripts_dir}/{SCRIPT}"
            order = Submit((NewJob(name + MAINTENANCE, script),), tuple(options))
            steps.append(_step(Action.SUBMIT, name, why, order, situation))
    for name, job in jobs.items():
        # One that runs is taking the maintenance, and a notice vanishes before that has ended.
        obsolete = job.state == "PENDING" and name not in due and situation.has_seen(name)
        if obsolete and situation.is_managed_vm(name):
            why, cancel = "its maintenance is no longer due", Cancel((job.id,), only_pending=True)
            steps.append(_step(Action.CANCEL, name, why, cancel, situation))
    return steps


def _track(jobs: Mapping[str, OwnJob], situation: Situation) -> dict[str, Maintenance]:
    """The notices to remember. One is kept while its VM cannot be seen."""
    known = situation.memory.maintenance
    notices = {name: row for name, row in known.items() if not situation.has_seen(name)}
    for name, machine in _announced(situation).items():
        row = known.get(name)
        if row is None or row.target_id != machine.id:
            row = Maintenance(machine.id, machine.started)
        notices[name] = row._replace(submitted=row.submitted or name in jobs)
    return notices


def _under_way(situation: Situation) -> list[str]:
    """The nodes whose maintenance has begun, or has just been seen to have restarted them."""
    names = [n for n, vm in _announced(situation).items() if (vm.maintenance or 0) <= situation.now]
    for name, row in situation.memory.maintenance.items():
        vm = situation.machines.get(name)
        if vm and vm.id == row.target_id and vm.started != row.last_start and not vm.maintenance:
            names.append(name)
    return [name for name in names if name in situation.nodes]


def _step(action: Action, name: str, why: str, order: object, situation: Situation) -> Step:
    return Step(action, name, Topic.MAINTENANCE, why, *situation.pair(name), order=order)
