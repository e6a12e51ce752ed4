"""Goes on with the checks of every node that is reserved for them."""

from slurmsync.features.checks.chain import Planner
from slurmsync.features.checks.owing import Reserver, being_reserved, owed, owes_checks, scripts_of
from slurmsync.features.checks.state import ChecksReading, ChecksState
from slurmsync.model.decision import Decision, Planned
from slurmsync.model.finding import THE_NODE, Finding, FindingKind
from slurmsync.model.fleet import Fleet
from slurmsync.model.grouping import group
from slurmsync.model.job import ReservationsReading
from slurmsync.model.timers import FirstSeen


def plan(
    fleet: Fleet,
    state: ChecksState,
    reading: ChecksReading,
    reserved: ReservationsReading,
    planned: Planned,
) -> Decision:
    jobs = group(reading.check_jobs, lambda job: job.node)
    only_owed = FirstSeen("owed", fleet.now)
    rows = dict.fromkeys(being_reserved(planned), only_owed)
    steps = []
    reservations = owed(fleet, reserved)
    findings = [
        Finding(
            FindingKind.SETUP,
            f"slurmsync cannot read the check script {script}. Nodes that must pass it stay "
            "reserved, and take no jobs. Correct its path or its mode",
            tuple(name for name in reservations if script in scripts_of(name, fleet)),
            cause=f"the check {script} cannot be read, so its nodes stay reserved",
        )
        for script in reading.missing_checks
    ]
    for name, reservation in reservations.items():
        planner = Planner(name, jobs.get(name, []), state.checks.get(name), fleet)
        chain = planner.plan(reservation.start)
        steps += chain.steps
        rows[name] = chain.progress or only_owed
        if chain.notice:
            text = f"{THE_NODE} takes no jobs until it has passed its checks, but {chain.notice}"
            findings.append(Finding(FindingKind.CHECKS, text, (name,), cause=chain.notice))
    unreserved = {
        name: True
        for name in state.unreserved.keys() - reservations.keys()
        if name in fleet.nodes and owes_checks(name, fleet)
    }
    state = ChecksState(rows, unreserved)
    asking_again = Reserver(fleet, state, reserved, planned).reserve(unreserved)
    return Decision(steps, findings, [state]).then(asking_again)
