"""Goes on with the checks of every node that is reserved for them."""

from collections.abc import Mapping
from contextlib import suppress

from slurmsync.features.checks.chain import Planner
from slurmsync.features.checks.owing import being_reserved, owed
from slurmsync.features.checks.state import ChecksReading, ChecksState
from slurmsync.model import hostlists
from slurmsync.model.decision import Decision, Planned
from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.fleet import Fleet
from slurmsync.model.grouping import group
from slurmsync.model.job import Reservation, ReservationsReading
from slurmsync.model.orders import CHECKS, MAINTENANCE
from slurmsync.model.timers import FirstSeen


def plan(
    fleet: Fleet,
    state: ChecksState,
    reading: ChecksReading,
    reserved: ReservationsReading,
    planned: Planned,
) -> Decision:
    jobs = group(reading.check_jobs, lambda job: job.node)
    theirs = _worked_on(reserved.reservations or {}, fleet.now)
    only_owed = FirstSeen("owed", fleet.now)
    rows = dict.fromkeys(being_reserved(planned), only_owed)
    steps = []
    findings = [
        Finding(
            FindingKind.CHECKS, f"the check {script} cannot be read, so its nodes stay reserved"
        )
        for script in reading.missing_checks
    ]
    for name, reservation in owed(fleet, reserved).items():
        planner = Planner(name, jobs.get(name, []), state.checks.get(name), fleet)
        chain = planner.plan(reservation.start, is_worked_on=name in theirs)
        steps += chain.steps
        rows[name] = chain.progress or only_owed
        if chain.notice:
            findings.append(Finding(FindingKind.CHECKS, chain.notice, (name,)))
    return Decision(steps, findings, [ChecksState(rows)])


def _worked_on(reservations: Mapping[str, Reservation], now: float) -> set[str]:
    """The nodes in an active maintenance reservation of somebody else's."""
    names: set[str] = set()
    for key, each in reservations.items():
        ours = key in (each.nodes + CHECKS, each.nodes + MAINTENANCE)
        if "MAINT" in each.flags and each.start <= now and not ours:
            with suppress(ValueError):
                names.update(hostlists.expand(each.nodes))
    return names
