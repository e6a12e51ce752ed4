"""One node's checks: a chain of jobs, and how a pass goes on with it.

Slurm holds the whole state. Each job's name says which attempt it is part of, so a pass that was
killed midway leaves nothing to reconcile.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from slurmsync.model.job import ENDED, OwnJob
from slurmsync.model.machine import Phase
from slurmsync.model.memory import FirstSeen, Stage, first_seen
from slurmsync.model.orders import CHECKS, MAINTENANCE, Cancel, NewJob, Reserve, Submit
from slurmsync.model.reason import Why
from slurmsync.model.situation import Situation
from slurmsync.model.step import Action, Step, Topic, Wait
from slurmsync.model.words import duration

FOLLOWER = 999
_OWED = "it owes checks"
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
    reason: str = ""

    @property
    def job_name(self) -> str:
        return f"slurmsync-check-{self.run}-{self.attempt}-{self.position}"


class Chain(NamedTuple):
    """What to do about one node's checks."""

    steps: list[Step]
    progress: FirstSeen | None = None
    notice: str = ""


def scripts_of(name: str, situation: Situation) -> tuple[str, ...]:
    nodeset = situation.nodeset_of(name)
    return situation.settings_of(name).checks if nodeset and not nodeset.exclusive else ()


def owes_checks(name: str, situation: Situation) -> bool:
    """Whether this node can owe checks. One that has failed them, or will stay off, owes none."""
    node = situation.nodes[name]
    failed = node.is_drained and node.reason.why is Why.FAILED_CHECK
    row = situation.memory.replacements.get(name)
    comes_back = row and row.leg is not Stage.WAITING and (row.first or name in situation.static)
    off = node.is_off and not comes_back
    return bool(scripts_of(name, situation)) and not (failed or off)


def log_of(name: str, script: str, situation: Situation) -> str:
    folder = situation.settings_of(name).check_log_dir or situation.cluster.log_dir
    return f"{folder}/check-{name}-{script.rpartition('/')[2]}.log"


def failure_reason(name: str, script: str, situation: Situation, how: str = "failed") -> str:
    what = f"{script.rpartition('/')[2]} {how}; see {log_of(name, script, situation)}"
    return Why.FAILED_CHECK.value + what


def is_link(job: OwnJob) -> bool:
    return _JOB_NAME.fullmatch(job.name) is not None


def maintenance_jobs(jobs: Sequence[OwnJob]) -> dict[str, OwnJob]:
    """The newest of each node."""
    return {
        job.node: job
        for job in sorted(jobs, key=lambda j: int(j.id))
        if job.name == job.node + MAINTENANCE and job.state != "CANCELLED"
    }


class _Planner:
    """The ways in which a pass can go on with one node's jobs."""

    def __init__(self, name: str, jobs: Sequence[OwnJob], situation: Situation) -> None:
        self.name, self.situation = name, situation
        self.node, self.machine = situation.nodes[name], situation.machines.get(name)
        self.scripts = scripts_of(name, situation)
        self.links = [_link(job, parts) for job in jobs if (parts := _JOB_NAME.fullmatch(job.name))]
        unended = (link for link in self.links if link.state not in ENDED)
        self.active = sorted(unended, key=lambda link: -link.position)

    def step(self, action: Action, why: str, order: object = None) -> Step:
        return Step(action, self.name, Topic.CHECKS, why, self.node, self.machine, order=order)

    def cancel(self, why: str, *then: Step) -> Chain:
        # The follower first, or it would take a cancelled check for a failed one.
        order = Cancel(tuple(link.id for link in self.active))
        return Chain([self.step(Action.CANCEL, why, order), *then] if self.active else [*then])

    def pause(self, why: str) -> Chain:
        return self.cancel(why, self.step(Action.SUBMIT, _OWED).wait(Wait.NOT_READY, why))

    def close(self, why: str) -> Chain:
        step = self.step(Action.UNRESERVE, why, Reserve(self.name + CHECKS))
        if any(link.state != "PENDING" for link in self.active):
            step = step.wait(Wait.NOT_READY, "Slurm keeps a reservation until its jobs have ended")
        return self.cancel(why, step)

    def fail(self, link: Link, how: str) -> Chain:
        why, script = f"a check {how}", self.scripts[link.position]
        reason = failure_reason(self.name, script, self.situation, how)
        drain = self.step(Action.DRAIN, why)._replace(reason=reason)
        return Chain([drain, *self.close(why).steps])

    def submit(self, links: Iterable[Link]) -> Chain:
        name, situation, jobs = self.name, self.situation, []
        for link in links:
            job = NewJob(link.job_name, id=link.id)
            if link.position != FOLLOWER:
                script = self.scripts[link.position]
                log, failure = (
                    log_of(name, script, situation),
                    failure_reason(name, script, situation),
                )
                job = job._replace(script=script, output=log, failure=failure)
            jobs.append(job)
        minutes = -int(-situation.settings_of(name).check_timeout // 60)
        options = f"--reservation={name}{CHECKS}", f"--time={minutes}", "--kill-on-invalid-dep=no"
        return Chain([self.step(Action.SUBMIT, _OWED, Submit(tuple(jobs), options))])

    def advance(self, run: str) -> Chain:
        last = len(self.scripts) - 1
        attempt = max((link.attempt for link in self.links if link.run == run), default=1)
        current = sorted(link for link in self.links if (link.run, link.attempt) == (run, attempt))
        checks = [link for link in current if link.position <= last]
        reached = checks[-1].position if checks else -1
        if failed := next((link for link in checks if link.state in _FAILURES), None):
            return self.fail(failed, "timed out" if failed.state == "TIMEOUT" else "failed")
        if reached == last and checks[-1].state == "COMPLETED":
            return self.close("it has passed its checks")

        whole = bool(current) and current[-1].position == FOLLOWER
        # Slurm may have forgotten its checks, or the settings may have gained one.
        broken = any(link.state in _ABORTS for link in current) or (whole and reached < last)
        if broken or any(link not in current for link in self.active):
            if self.active:
                return self.cancel("its earlier checks were cut short")
            attempt, checks, reached, whole = attempt + 1, [], -1, False
        if whole:
            return self._watch(next(link for link in checks if link.state != "COMPLETED"))
        missing = [Link(run, attempt, at) for at in (*range(reached + 1, last + 1), FOLLOWER)]
        return self.submit([*checks, *missing])

    def _watch(self, turn: Link) -> Chain:
        situation, limit = self.situation, self.situation.settings_of(self.name).check_timeout
        behind_users = turn.state == "PENDING" and self.node.has_jobs
        earlier = None if behind_users else situation.memory.checks.get(self.name)
        progress = first_seen(earlier, f"{turn.job_name} {turn.state}", situation.now)
        late = situation.now >= progress.since + limit
        if late and turn.state == "RUNNING":
            return self.fail(turn, "timed out")
        # That Slurm will not start a check says nothing about the node, so it is no failure.
        notice = f"a check has not started in {duration(limit)}: {turn.reason}" if late else ""
        waiting = self.step(Action.SUBMIT, _OWED).wait(Wait.NOT_READY, "its checks are under way")
        return Chain([waiting], progress, notice)


def plan_chain(
    name: str, since: float, jobs: Sequence[OwnJob], is_worked_on: bool, situation: Situation
) -> Chain:
    """`since` is when the node was reserved."""
    plan = _Planner(name, jobs, situation)
    node, machine = plan.node, plan.machine
    if situation.hold_on(name):
        return plan.pause("it is held")
    if (job := maintenance_jobs(jobs).get(name)) and job.state not in ENDED:
        return plan.pause("its maintenance job has yet to end")
    if not owes_checks(name, situation):
        return plan.close("it owes no checks any more")
    if not situation.has_seen(name):
        return Chain([])
    if machine is None or machine.phase is not Phase.RUNNING or not node.is_up:
        return plan.pause("it is not up")
    if not node.has_joined(machine):
        return plan.pause("its slurmd has not registered since the restart")
    if node.is_drained or is_worked_on:
        return plan.pause(
            "it is drained" if node.is_drained else "somebody has it reserved for maintenance"
        )
    if machine.maintenance and machine.maintenance <= situation.now:
        return plan.pause("its maintenance is under way")
    return plan.advance(f"{since:.0f}-{machine.started or 0:.0f}")


def _link(job: OwnJob, parts: re.Match[str]) -> Link:
    # A submission that Slurm refuses may still leave a FAILED job, which never ran.
    state = "CANCELLED" if (job.state, job.reason) == ("FAILED", "BadConstraints") else job.state
    return Link(parts[1], int(parts[2]), int(parts[3]), job.id, state, job.reason)
