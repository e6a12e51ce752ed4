"""Reads both sides, and then what the nodes in trouble call for."""

from collections.abc import Iterable, Sequence

from slurmsync.engine.knowledge import Knowledge
from slurmsync.engine.nodes.rulebook import Rulebook
from slurmsync.errors import Failure
from slurmsync.features.checks.state import ChecksState
from slurmsync.features.health.read import read_health
from slurmsync.features.health.state import HealthState
from slurmsync.features.jobs.state import JobsReading
from slurmsync.features.nodes.read_groups import read_groups
from slurmsync.features.nodes.read_stops import read_stops
from slurmsync.features.nodes.state import NodesState
from slurmsync.features.repair.state import RepairsReading
from slurmsync.features.replace.state import ReplaceState, RollJobsReading, TemplatesReading
from slurmsync.gate.requests import about_machines
from slurmsync.gate.state import ExcStatesReading, Timing
from slurmsync.model.action import Action, Wait
from slurmsync.model.finding import FindingKind
from slurmsync.model.hostlists import expand
from slurmsync.model.machine import Phase
from slurmsync.model.node import Flag, Node
from slurmsync.model.observation import Observation
from slurmsync.model.request import Operation, ProgressReading, Requests
from slurmsync.model.step import Step
from slurmsync.reading.both_sides import read_both_sides
from slurmsync.reading.progress import read_progress
from slurmsync.reading.readers import Readers
from slurmsync.reading.reservations import read_reservations_early
from slurmsync.slurm import parse


def look_at_both_sides(readers: Readers, known: Knowledge) -> Knowledge:
    """Raises Failure if Slurm cannot be read."""
    zone_sizes = known.state(NodesState).zone_sizes
    return known._replace(seen=read_both_sides(readers, known.seen, zone_sizes))


def read_nodes(readers: Readers, known: Knowledge) -> Knowledge:
    slurm, has_checks = readers.slurm, readers.settings.has_checks
    reservations = readers.host.start(lambda: read_reservations_early(readers, has_checks))
    known = look_at_both_sides(readers, known).having_read(reservations.result())
    book = Rulebook(known)
    if not has_checks and _needs_reservations(book):
        book = Rulebook(known.having_read(read_reservations_early(readers, True)), book.fleet)
    book = _with_suspended_jobs(readers, book)
    known, fleet = book.known, book.fleet

    repairs, their_repairs = _repairs(readers, book)
    stops = read_stops(readers, book.stops, known.state(Timing).last_look)
    stops = stops._replace(groups=read_groups(readers, book.stops))
    health = read_health(readers, known.state(HealthState), fleet)
    operations = [*about_machines(known.state(Requests).operations).values(), *repairs]
    progress = read_progress(readers, fleet, operations, known.reading(ProgressReading))
    known = known.having_read(their_repairs, stops, health, progress, _templates(readers, book))
    known = known.having_read(_roll_jobs(readers, book, known.reading(TemplatesReading)))

    # A change takes two more calls: the second look, and the update.
    is_slow = 3 * slurm.slowest > readers.deadline.remaining()
    return known._replace(seen=known.seen._replace(slurm_is_slow=is_slow))


def _needs_reservations(book: Rulebook) -> bool:
    """Slurm marks a reserved node some seconds late, so any that we might touch is asked about."""
    fleet, known = book.fleet, book.known
    is_in_use = known.state(ChecksState).checks or known.state(ReplaceState).rolls
    if is_in_use or fleet.claims.on_test or fleet.claims.marked_vms or fleet.seen.is_asked:
        return True
    return bool(fleet.where(_may_be_reserved))


def _may_be_reserved(node: Node, phase: Phase | None) -> bool:
    is_out = phase is Phase.RUNNING and node.is_down_or_drained
    return is_out or node.has(Flag.MAINTENANCE)


def _repairs(readers: Readers, book: Rulebook) -> tuple[Iterable[Operation], RepairsReading]:
    if not book.repairs_are_on:
        return (), RepairsReading()
    from slurmsync.features.repair.progress import repairs_asked_for
    from slurmsync.features.repair.read import read_their_repairs

    theirs = read_their_repairs(readers) if book.fleet.asking_for_repair() else RepairsReading()
    return repairs_asked_for(
        book.known.state(Requests).repairs, theirs, book.fleet
    ).values(), theirs


def _templates(readers: Readers, book: Rulebook) -> TemplatesReading:
    fleet = book.fleet
    are_shown = fleet.seen.is_asked or fleet.settings.metrics_file
    are_acted_on = fleet.claims.old_vms or any(
        each.replace_outdated for each in fleet.settings.every
    )
    if not (are_shown or are_acted_on):
        return TemplatesReading()
    from slurmsync.features.replace.read import read_templates

    return read_templates(readers, fleet, book.known.state(ReplaceState))


def _roll_jobs(readers: Readers, book: Rulebook, templates: TemplatesReading) -> RollJobsReading:
    fleet, state = book.fleet, book.known.state(ReplaceState)
    is_asked_for = any(each.replace_outdated for each in fleet.settings.every)
    if not (state.replacements or is_asked_for or fleet.claims.old_vms):
        return RollJobsReading()
    from slurmsync.features.replace.read import read_jobs

    return read_jobs(readers, fleet, state, templates)


def _with_suspended_jobs(readers: Readers, book: Rulebook) -> Rulebook:
    """A node with a suspended job looks idle, so those that could lose their VM are asked about."""
    fleet = book.fleet
    idle = fleet.where(lambda n, phase: phase and n.is_drained and n.is_up and not n.has_jobs)
    names = {name for name in idle if _may_lose_its_vm(name, book)}
    if not names:
        return book
    from slurmsync.features.jobs.incidents import at_risk

    try:
        names &= {
            name
            for job in at_risk(readers.slurm.jobs().values(), names)
            for name in expand(job.nodes)
        }
    except Failure as failure:
        readers.error(
            FindingKind.SLURM, f"cannot check drained nodes for suspended jobs: {failure}"
        )
    return Rulebook(book.known._replace(seen=_flagged(fleet.seen, names, Flag.SUSPENDED_JOB)))


def _flagged(seen: Observation, names: Iterable[str], flag: Flag) -> Observation:
    nodes = dict(seen.snapshot.nodes)
    for name in names:
        nodes[name] = nodes[name]._replace(flags=nodes[name].flags | {flag.value})
    return seen._replace(snapshot=seen.snapshot._replace(nodes=nodes))


def _may_lose_its_vm(name: str, book: Rulebook) -> bool:
    """Only a drained node can lose a running VM to us, and only if something asks for that."""
    fleet, node = book.fleet, book.fleet.nodes[name]
    if name in book.restarts.requests.repairs:
        return False
    machine = fleet.machines[name]
    is_replaced = fleet.is_being_replaced(name) or machine.id in fleet.claims.marked_vms
    has_a_fault = fleet.rule_for(node) or fleet.asks_for_repair(node) or machine.fault
    return bool(is_replaced or has_a_fault or name in book.health.state.healing)


def read_for_steps(readers: Readers, known: Knowledge, steps: Sequence[Step]) -> Knowledge:
    """What only some steps need. With a slow Slurm, a lost node does not wait for any of it."""
    downs = [step for step in steps if step.action is Action.DOWN and not step.waiting]
    busy = {step.node.name for step in downs if step.node and step.node.has_jobs}
    if known.seen.slurm_is_slow and downs:
        if busy:
            problem = "cannot record the jobs on lost nodes: Slurm is too slow"
            readers.error(FindingKind.SLURM, problem)
        return known
    return known.having_read(_exc_states(readers, steps), _jobs_at_risk(readers, busy))


def _exc_states(readers: Readers, steps: Iterable[Step]) -> ExcStatesReading:
    try:
        if any(step.waiting is Wait.EXCLUSIONS_UNREAD for step in steps):
            return ExcStatesReading(parse.unsuspendable_states(readers.slurm.config()))
    except Failure as failure:
        readers.error(FindingKind.SLURM, f"cannot read SuspendExcStates: {failure}")
    return ExcStatesReading()


def _jobs_at_risk(readers: Readers, nodes: set[str]) -> JobsReading:
    if not nodes:
        return JobsReading()
    from slurmsync.features.jobs.read import read_jobs_at_risk

    return read_jobs_at_risk(readers, nodes)
