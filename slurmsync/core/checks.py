"""Return-to-service checks: a chain of jobs on a node that a reservation keeps users off.

Slurm holds the whole state. The reservation says that checks are owed, and each job's name says
which attempt it is part of, so a pass that was killed midway leaves nothing to reconcile.
"""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from slurmsync.core.memory import Sighting, sighted
from slurmsync.core.model import OUR_REASON, Node, OwnJob, Phase, Reservation
from slurmsync.core.placement import ENDED
from slurmsync.core.situation import Situation
from slurmsync.core.steps import Action, Step
from slurmsync.core.words import duration

SUFFIX = "_check"
FAILED = OUR_REASON + "check "
FOLLOWER = 999
_JOB_NAME = re.compile(r"slurmsync-check-([0-9]+-[0-9]+)-([0-9]+)-([0-9]+)")
_FAILURES = ("FAILED", "TIMEOUT", "OUT_OF_MEMORY", "DEADLINE")
_ABORTS = ("CANCELLED", "NODE_FAIL", "PREEMPTED", "BOOT_FAIL")


class Link(NamedTuple):
    """One job of a chain."""

    run: str  # The reservation and the boot that it proves.
    attempt: int
    position: int
    id: str = ""
    state: str = ""

    @property
    def job_name(self) -> str:
        return f"slurmsync-check-{self.run}-{self.attempt}-{self.position}"


class Chain(NamedTuple):
    """What to do about one node's checks."""

    steps: list[Step]
    active: list[Link]  # To cancel, the follower first.
    submitted: list[Link]
    missing: list[Link]
    progress: Sighting | None = None


def scripts_of(name: str, situation: Situation) -> tuple[str, ...]:
    nodeset = situation.cluster.locate(name).nodeset
    return situation.settings.of(nodeset.name).checks if nodeset else ()


def log_of(name: str, script: str, situation: Situation) -> str:
    folder = situation.settings.check_log_dir or situation.cluster.log_dir
    return f"{folder}/check-{name}-{script.rpartition('/')[2]}.log"


def failure_reason(name: str, script: str, situation: Situation, how: str = "failed") -> str:
    return f"{FAILED}{script.rpartition('/')[2]} {how}; see {log_of(name, script, situation)}"


def owed(reservations: Mapping[str, Reservation], situation: Situation) -> dict[str, Reservation]:
    return {
        each.nodes: each
        for key, each in reservations.items()
        if key == each.nodes + SUFFIX
        and {"OVERLAP", "IGNORE_JOBS"} <= each.flags
        and each.nodes in situation.snapshot.nodes
        and situation.is_managed(each.nodes)
    }


def plan_chain(
    name: str, reservation: Reservation, jobs: Sequence[OwnJob], situation: Situation
) -> Chain:
    node, machine = situation.snapshot.nodes[name], situation.snapshot.machines.get(name)
    links = [
        Link(parts[1], int(parts[2]), int(parts[3]), job.id, job.state)
        for job in jobs
        if (parts := _JOB_NAME.fullmatch(job.name))
    ]
    active = sorted((link for link in links if link.state not in ENDED), key=lambda x: -x.position)
    chain = Chain([], active, [], [])

    def step(action: Action, why: str, reason: str = "") -> Step:
        return Step(action, name, "checks", why, node, machine, reason)

    def stop(why: str, *then: Step) -> Chain:
        return chain._replace(steps=[*[step(Action.CANCEL, why)] * bool(active), *then])

    def close(why: str, *first: Step) -> Chain:
        return chain._replace(steps=[*first, *stop(why, step(Action.UNRESERVE, why)).steps])

    def pause(why: str) -> Chain:
        return stop(why, step(Action.SUBMIT, "it owes checks").wait(why))

    scripts = scripts_of(name, situation)
    if situation.hold_on(name):
        return pause("it is held")
    if node.is_drained and node.reason.startswith(FAILED):
        return close("a check failed, and it stays drained")
    if not scripts or node.is_off:
        return close("it owes no checks any more")
    if not situation.has_seen(name):
        return chain
    if why := _why_not_ready(name, node, situation):
        return pause(why)

    run = f"{reservation.start:.0f}-{node.slurmd_started or 0:.0f}"
    attempt = max((link.attempt for link in links if link.run == run), default=1)
    current = sorted(link for link in links if link[:2] == (run, attempt))
    checks = [link for link in current if link.position < len(scripts)]
    if failed := next((link for link in checks if link.state in _FAILURES), None):
        how = "timed out" if failed.state == "TIMEOUT" else "failed"
        reason = failure_reason(name, scripts[failed.position], situation, how)
        return close(f"a check {how}", step(Action.DRAIN, f"a check {how}", reason))
    if checks and (checks[-1].position, checks[-1].state) == (len(scripts) - 1, "COMPLETED"):
        return close("it has passed its checks")

    # A follower whose checks Slurm has all forgotten proves nothing either.
    broken = any(link.state in _ABORTS for link in current) or (current and not checks)
    if broken or any(link not in current for link in active):
        if active:
            return stop("its earlier checks were cut short")
        attempt, current, checks = attempt + 1, [], []
    first = checks[-1].position + 1 if checks else 0
    positions = (
        []
        if current and current[-1].position == FOLLOWER
        else [*range(first, len(scripts)), FOLLOWER]
    )
    chain = chain._replace(submitted=checks, missing=[Link(run, attempt, p) for p in positions])

    turn = next((link for link in checks if link.state not in ENDED), Link(run, attempt, first))
    behind_users = turn.state == "PENDING" and node.has_jobs
    earlier = None if behind_users else situation.memory.checks.get(name)
    progress = sighted(earlier, f"{turn.job_name} {turn.state}", situation.now)
    if situation.now >= progress.since + (limit := situation.settings.check_timeout):
        how = "timed out" if turn.state == "RUNNING" else f"did not start in {duration(limit)}"
        reason = failure_reason(name, scripts[turn.position], situation, how)
        return close(f"a check {how}", step(Action.DRAIN, f"a check {how}", reason))
    submit = step(Action.SUBMIT, "it owes checks")
    steps = [submit if chain.missing else submit.wait("its checks are under way")]
    return chain._replace(steps=steps, progress=progress)


def _why_not_ready(name: str, node: Node, situation: Situation) -> str:
    machine = situation.snapshot.machines.get(name)
    if machine is None or machine.phase is not Phase.RUNNING or not node.is_up:
        return "it is not up"
    if not node.has_joined(machine):
        return "its slurmd has not registered since the restart"
    if node.is_drained:
        return "it is drained"
    if machine.maintenance and machine.maintenance <= situation.now:
        return "its maintenance is under way"
    return ""
