"""Return-to-service checks: a reservation keeps users off a node until it has passed them."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from slurmsync.features.checks.chain import owes_checks, plan_chain
from slurmsync.model import hostlists
from slurmsync.model.decision import Decision
from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.job import Reservation
from slurmsync.model.memory import FirstSeen
from slurmsync.model.orders import CHECKS, MAINTENANCE, Reserve
from slurmsync.model.situation import Situation
from slurmsync.model.step import Action, Step, Topic, group


def owed(situation: Situation) -> dict[str, Reservation]:
    return {
        each.nodes: each
        for key, each in sorted((situation.seen.reservations or {}).items())
        if key == each.nodes + CHECKS and each.is_like_ours_on(each.nodes)
        if each.nodes in situation.nodes and situation.is_managed(each.nodes)
    }


def owe(names: Iterable[str], situation: Situation) -> Decision:
    """Reserve those of these nodes that have checks, and are not reserved."""
    wanted = {name for name in names if owes_checks(name, situation)} - owed(situation).keys()
    why = "users must stay off it until it has passed its checks"
    steps = [
        Step(Action.RESERVE, name, Topic.CHECKS, why, order=Reserve(name + CHECKS))
        for name in sorted(wanted - _being_reserved(situation))
    ]
    rows = {**situation.memory.checks, **dict.fromkeys(wanted, FirstSeen("owed", situation.now))}
    return Decision(situation.memory._replace(checks=rows), steps)


def _being_reserved(situation: Situation) -> set[str]:
    return {
        s.name for s in situation.planned if (s.action, s.topic) == (Action.RESERVE, Topic.CHECKS)
    }


def plan(situation: Situation) -> Decision:
    seen, idle = situation.seen, FirstSeen("owed", situation.now)
    jobs = group(seen.check_jobs, lambda job: job.node)
    theirs = worked_on(seen.reservations or {}, situation.now)
    chains = {
        name: plan_chain(name, each.start, jobs.get(name, []), name in theirs, situation)
        for name, each in owed(situation).items()
    }
    rows = dict.fromkeys(_being_reserved(situation), idle)
    rows |= {name: chain.progress or idle for name, chain in chains.items()}
    findings = [
        Finding(
            FindingKind.CHECKS, f"the check {script} cannot be read, so its nodes stay reserved"
        )
        for script in seen.missing_checks
    ]
    findings += (
        Finding(FindingKind.CHECKS, chain.notice, (name,))
        for name, chain in chains.items()
        if chain.notice
    )
    steps = [step for chain in chains.values() for step in chain.steps]
    return Decision(situation.memory._replace(checks=rows), steps, findings)


def worked_on(reservations: Mapping[str, Reservation], now: float) -> set[str]:
    """The nodes in an active maintenance reservation of somebody else's."""
    names: set[str] = set()
    for key, each in reservations.items():
        ours = key in (each.nodes + CHECKS, each.nodes + MAINTENANCE)
        if "MAINT" in each.flags and each.start <= now and not ours:
            with suppress(ValueError):
                names.update(hostlists.expand(each.nodes))
    return names
