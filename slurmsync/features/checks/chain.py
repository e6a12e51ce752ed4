"""One node's checks: a chain of jobs, and how a pass goes on with it.

Slurm holds the whole state. Each job's name says which attempt it is part of, so a pass that was
killed midway leaves nothing to reconcile.
"""

import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from slurmsync.features.checks.owing import EMPTY_JOB, owes_checks, scripts_of
from slurmsync.model.action import Action, Topic, Wait
from slurmsync.model.fleet import Fleet
from slurmsync.model.job import ENDED, OwnJob
from slurmsync.model.machine import Machine
from slurmsync.model.orders import CHECKS, MAINTENANCE, Cancel, NewJob, Order, Reserve, Submit
from slurmsync.model.reason import Why
from slurmsync.model.step import Step
from slurmsync.model.timers import FirstSeen, first_seen
from slurmsync.model.words import duration

FOLLOWER = 999


_JITTER = 1  # Of a BootTime, in seconds.
_OWED = "it must pass its checks first"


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
    submitted: float = 0

    @property
    def job_name(self) -> str:
        return f"slurmsync-check-{self.run}-{self.attempt}-{self.position}"


class Chain(NamedTuple):
    """What to do about one node's checks."""

    steps: list[Step]
    progress: FirstSeen | None = None
    notice: str = ""


def log_of(name: str, script: str, fleet: Fleet) -> str:
    folder = fleet.settings_of(name).check_log_dir or fleet.cluster.log_dir
    return f"{folder}/check-{name}-{script.rpartition('/')[2]}.log"


def failure_reason(name: str, script: str, fleet: Fleet, how: str = "failed") -> str:
    if script == EMPTY_JOB:
        return f"{Why.FAILED_CHECK.value}with an empty job {how}"
    what = f"{script.rpartition('/')[2]} {how}; see {log_of(name, script, fleet)}"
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


class Planner:
    """Goes on with one node's jobs."""

    def __init__(
        self, name: str, jobs: Sequence[OwnJob], watched: FirstSeen | None, fleet: Fleet
    ) -> None:
        self._name = name
        self._fleet = fleet
        self._watched = watched
        self._node, self._machine = fleet.nodes[name], fleet.machines.get(name)
        self._scripts = scripts_of(name, fleet)
        self._maintenance = maintenance_jobs(jobs).get(name)
        self._links = [
            _link(job, parts) for job in jobs if (parts := _JOB_NAME.fullmatch(job.name))
        ]
        # The follower first, or it would take a cancelled check for a failed one.
        unended = (link for link in self._links if link.state not in ENDED)
        self._active = sorted(unended, key=lambda link: -link.position)

    def plan(self, reserved_since: float) -> Chain:
        name, fleet, machine = self._name, self._fleet, self._machine
        if fleet.hold_on(name):
            return self._pause("it is held")
        if self._maintenance and self._maintenance.state not in ENDED:
            return self._pause("its maintenance job has yet to end")
        if not owes_checks(name, fleet):
            return self._close("it needs no checks any more")
        if not fleet.has_seen(name):
            return Chain([])
        if machine is None:
            return self._pause("it is not up")
        if why := self._why_it_cannot_run_them(machine):
            return self._pause(why)
        return self._advance(f"{reserved_since:.0f}-{machine.started or 0:.0f}")

    def _why_it_cannot_run_them(self, machine: Machine) -> str:
        if not (machine.is_running and self._node.is_up):
            return "it is not up"
        if not self._node.has_joined(machine):
            return "its slurmd has not registered since the restart"
        if self._node.is_drained:
            return "it is drained"
        if self._fleet.is_worked_on(self._name):
            return "somebody has it reserved for maintenance"
        is_under_way = machine.maintenance and machine.maintenance <= self._fleet.now
        return "its maintenance is under way" if is_under_way else ""

    def _advance(self, run: str) -> Chain:
        attempt = self._last_attempt(run)
        if attempt.links and not self._active and self._predates_the_boot(attempt):
            attempt = attempt._replace(number=attempt.number + 1, links=[])
        if failed := attempt.failed:
            return self._fail(failed, "timed out" if failed.state == "TIMEOUT" else "failed")
        if attempt.has_passed:
            return self._pass()
        if attempt.is_broken or any(link not in attempt.links for link in self._active):
            if self._active:
                return self._cancel("its earlier checks were cut short")
            attempt = attempt._replace(number=attempt.number + 1, links=[])
        if attempt.is_submitted:
            return self._watch(next(link for link in attempt.checks if link.state != "COMPLETED"))
        return self._submit([*attempt.checks, *attempt.missing])

    def _predates_the_boot(self, attempt: "_Attempt") -> bool:
        """A reset changes neither the reservation nor the VM's last start."""
        return all(0 < link.submitted < self._node.booted - _JITTER for link in attempt.links)

    def _last_attempt(self, run: str) -> "_Attempt":
        own = [link for link in self._links if link.run == run]
        number = max((link.attempt for link in own), default=1)
        links = sorted(link for link in own if link.attempt == number)
        return _Attempt(run, number, links, len(self._scripts), self._scripts != (EMPTY_JOB,))

    def _watch(self, turn: Link) -> Chain:
        now, limit = self._fleet.now, self._fleet.settings_of(self._name).check_timeout
        is_behind_users = turn.state == "PENDING" and self._node.has_jobs
        earlier = None if is_behind_users else self._watched
        progress = first_seen(earlier, f"{turn.job_name} {turn.state}", now)
        is_late = now >= progress.since + limit
        if is_late and turn.state == "RUNNING":
            return self._fail(turn, "timed out")
        if is_late and turn.state == "PENDING" and self._scripts == (EMPTY_JOB,):
            return self._close(f"Slurm does not start its test job ({turn.reason})")
        # That Slurm will not start a check says nothing about the node, so it is no failure.
        notice = f"a check has not started in {duration(limit)}: {turn.reason}" if is_late else ""
        waiting = self._step(Action.SUBMIT, _OWED).wait(Wait.NOT_READY, "its checks are under way")
        return Chain([waiting], progress, notice)

    def _step(self, action: Action, why: str, order: Order = None) -> Step:
        return Step(action, self._name, Topic.CHECKS, why, self._node, self._machine, order=order)

    def _cancel(self, why: str, *then: Step) -> Chain:
        cancel = self._step(Action.CANCEL, why, Cancel(tuple(link.id for link in self._active)))
        return Chain([cancel, *then] if self._active else [*then])

    def _pause(self, why: str) -> Chain:
        return self._cancel(why, self._step(Action.SUBMIT, _OWED).wait(Wait.NOT_READY, why))

    def _close(self, why: str) -> Chain:
        step = self._step(Action.UNRESERVE, why, Reserve(self._name + CHECKS))
        if any(link.state != "PENDING" for link in self._active):
            step = step.wait(Wait.NOT_READY, "Slurm keeps a reservation until its jobs have ended")
        return self._cancel(why, step)

    def _pass(self) -> Chain:
        closing = self._close("it has passed its checks")
        if self._name not in self._fleet.claims.grouped:
            return closing
        why = "the nodes of one job return together"
        drain = self._step(Action.DRAIN, why)._replace(reason=f"{Why.REPLACING.value}: {why}")
        return Chain([drain, *closing.steps])

    def _fail(self, link: Link, how: str) -> Chain:
        why = f"a check {how}"
        reason = failure_reason(self._name, self._scripts[link.position], self._fleet, how)
        drain = self._step(Action.DRAIN, why)._replace(reason=reason)
        return Chain([drain, *self._close(why).steps])

    def _submit(self, links: Iterable[Link]) -> Chain:
        minutes = math.ceil(self._fleet.settings_of(self._name).check_timeout / 60)
        reservation = f"--reservation={self._name}{CHECKS}"
        options = reservation, f"--time={minutes}", "--kill-on-invalid-dep=no"
        order = Submit(tuple(map(self._job_for, links)), options)
        return Chain([self._step(Action.SUBMIT, _OWED, order)])

    def _job_for(self, link: Link) -> NewJob:
        if link.position == FOLLOWER:
            return NewJob(link.job_name, id=link.id)
        script = self._scripts[link.position]
        if script == EMPTY_JOB:
            return NewJob(link.job_name, id=link.id, is_empty=True)
        output = log_of(self._name, script, self._fleet)
        failure = failure_reason(self._name, script, self._fleet)
        return NewJob(link.job_name, script, output, failure, link.id)


class _Attempt(NamedTuple):
    """The jobs of one try at all the checks, in their order."""

    run: str
    number: int
    links: list[Link]
    scripts: int  # How many the settings have.
    has_follower: bool  # If a prolog or an epilog fails, Slurm itself drains the node.

    @property
    def checks(self) -> list[Link]:
        return [link for link in self.links if link.position < self.scripts]

    @property
    def next_position(self) -> int:
        return self.checks[-1].position + 1 if self.checks else 0

    @property
    def missing(self) -> list[Link]:
        positions = [*range(self.next_position, self.scripts)]
        positions += [FOLLOWER] if self.has_follower else []
        return [Link(self.run, self.number, position) for position in positions]

    @property
    def failed(self) -> Link | None:
        return next((link for link in self.checks if link.state in _FAILURES), None)

    @property
    def has_passed(self) -> bool:
        return self.next_position == self.scripts and self.checks[-1].state == "COMPLETED"

    @property
    def is_submitted(self) -> bool:
        last = FOLLOWER if self.has_follower else self.scripts - 1
        return bool(self.links) and self.links[-1].position >= last

    @property
    def is_broken(self) -> bool:
        # Slurm may have forgotten its checks, or the settings may have gained one.
        lacks_a_check = self.is_submitted and self.next_position < self.scripts
        return lacks_a_check or any(link.state in _ABORTS for link in self.links)


def _link(job: OwnJob, parts: re.Match[str]) -> Link:
    # A submission that Slurm refuses may still leave a FAILED job, which never ran.
    state = "CANCELLED" if (job.state, job.reason) == ("FAILED", "BadConstraints") else job.state
    return Link(parts[1], int(parts[2]), int(parts[3]), job.id, state, job.reason, job.submitted)
