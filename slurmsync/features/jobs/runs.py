"""Notices the runs of jobs that a node has interrupted, where slurmsync set no node DOWN.

A requeued job no longer says where it ran, or since when. So each pass remembers every run as one
line of text, which is taken apart only when a node has failed.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from slurmsync.features.health.state import HealthState, Trouble
from slurmsync.model.fleet import Fleet
from slurmsync.model.hold import NEVER
from slurmsync.model.hostlists import expand
from slurmsync.model.job import ENDED, Job
from slurmsync.model.node import Flag

_JUST_ENDED = "ended"  # The key of runs that have gone, and whose node may yet turn out lost.
LOOK_BACK = 3600  # For a reboot.
_MARGIN = 5  # Google gives its time in whole seconds, and replies lag.
_OF_THE_VM = (Trouble.PREEMPTED, Trouble.RUN_LIMIT, Trouble.VM_STOPPED, Trouble.NO_VM)
_NO_INTERRUPTION = ("COMPLETED", "CANCELLED", "TIMEOUT", "DEADLINE", "OUT_OF_MEMORY", "COMPLETING")


class Run(NamedTuple):
    job: Job
    batch_host: str
    line: str


class Hit(NamedTuple):
    """What some of its nodes did to a run."""

    job: Job  # As it was during that run.
    nodes: tuple[str, ...]
    cause: str
    at: float
    runs_on: bool = False
    is_a_reboot: bool = False  # Which Slurm has not acted on.
    is_confirmed: bool = False  # By Google: the VM of its batch host has booted again.


def _run_in(line: str) -> Run:
    job, started, user, nodes, batch_host, _reservation = line.split("|")
    return Run(Job(job, "RUNNING", int(started), user, nodes), batch_host.partition(".")[0], line)


def _runs_in(lines: Iterable[str]) -> Iterator[Run]:
    for line in sorted(lines):
        with suppress(ValueError):  # The state may be damaged.
            run = _run_in(line)
            expand(run.job.nodes)
            yield run


def _lines(text: str) -> set[str]:
    return set(text.splitlines())


def remember(
    known: Mapping[str, str], running: str, unsettled: Iterable[str], settled: set[str], now: float
) -> dict[str, str]:
    """`now` is by Google's clock. Runs from over an hour ago share the latest of their times."""
    new, runs = _lines(running), dict[float, set[str]]()
    ended = set(unsettled)
    for seen, lines in _by_time(known).items():
        runs[seen] = lines & new
        ended |= lines - new
        new -= lines
    old = [seen for seen in runs if seen < now - LOOK_BACK]
    if len(old) > 1:
        runs[max(old)] = set().union(*map(runs.pop, old))
    runs[now] = runs.get(now, set()) | new
    texts = {f"{seen:.0f}": lines for seen, lines in runs.items()} | {_JUST_ENDED: ended - settled}
    return {key: "\n".join(sorted(lines)) for key, lines in texts.items() if lines}


def _by_time(known: Mapping[str, str]) -> dict[float, set[str]]:
    return {float(key): _lines(text) for key, text in known.items() if key.isdecimal()}


class Lookout(NamedTuple):
    fleet: Fleet
    health: HealthState
    known: Mapping[str, str]
    running: str

    # Runs that have ended.

    def ended_on_lost_nodes(self) -> list[tuple[Run, Hit]]:
        """Whether each was interrupted depends on what has become of its job."""
        ended = _lines("\n".join(self.known.values())) - _lines(self.running)
        suspects = self._suspects() if ended else set()
        hits = ((run, self._hit(run, suspects)) for run in _runs_in(ended if suspects else ()))
        return [(run, hit) for run, hit in hits if hit]

    def _suspects(self) -> set[str]:
        fleet = self.fleet
        taken_out = fleet.where(lambda node, _: node.is_down or node.has(Flag.POWERING_DOWN))
        return {*taken_out, *self.health.outages, *self._rebooted()} & fleet.nodes.keys()

    def _hit(self, run: Run, suspects: set[str]) -> Hit | None:
        names = (name for name in expand(run.job.nodes) if name in suspects)
        losses = {
            name: loss for name in names if (loss := self._loss_of(name, run.job.started or 0))
        }
        if not losses:
            return None
        at, cause = min(losses.values())
        return Hit(run.job, tuple(losses), cause, at)

    def _loss_of(self, name: str, started: float) -> tuple[float, str] | None:
        node, now = self.fleet.nodes[name], self.fleet.now
        watch = self.health.outages.get(name)
        has_new_reason = bool(node.reason.text) and started <= node.reason_time <= now + _MARGIN
        at = min(node.reason_time, now) if has_new_reason else now
        if watch and (node.is_down or watch.trouble in _OF_THE_VM):
            is_the_cause = watch.outage.cause is watch.trouble or watch.outage.began >= started
            return at, watch.outage.story if is_the_cause else watch.trouble.value
        # An exclusive partition powers a node down as soon as it is DOWN.
        was_down = node.is_off and has_new_reason and not self.fleet.drained_by_slurm(node)
        if node.is_down or was_down:
            return at, f"it was set DOWN ({node.reason.text:.200})"
        if node.is_up and node.has_booted_since(started):
            return min(node.booted, now), Trouble.REBOOTED.value
        return None

    # Runs that go on.

    def _rebooted(self) -> set[str]:
        """The nodes that show a sign of a recent reboot, in Slurm or at Google."""
        start = self.fleet.cloud_now - LOOK_BACK
        restarted = (
            name
            for name, vm in self.fleet.machines.items()
            if vm.stopped and (vm.started or 0) > max(start, vm.stopped - 1) and vm.is_running
        )
        return {*self.health.boot_times, *restarted} & self.fleet.nodes.keys()

    def rebooted_under_runs(self, host_events: Mapping[str, float]) -> list[Hit]:
        rebooted = {name for name in self._rebooted() if self.fleet.nodes[name].runs_jobs}
        running = _lines(self.running) if rebooted else set()
        hits = (
            self._reboot_under(run, seen, rebooted, host_events)
            for seen, lines in _by_time(self.known if rebooted else {}).items()
            for run in _runs_in(lines & running)
        )
        return [hit for hit in hits if hit]

    def _reboot_under(
        self, run: Run, seen: float, rebooted: set[str], host_events: Mapping[str, float]
    ) -> Hit | None:
        fleet = self.fleet

        def is_confirmed(name: str) -> bool:
            """By Google's clock alone, so that no jump of this host's can end a job."""
            vm = fleet.machines.get(name)
            started = (vm.started or 0) if vm and vm.ours else 0
            return max(started, host_events.get(name, 0)) > seen + _MARGIN

        def shows_in_slurm(name: str) -> bool:
            return fleet.nodes[name].has_booted_since(run.job.started or NEVER)

        names = rebooted.intersection(expand(run.job.nodes))
        hit = tuple(sorted(name for name in names if is_confirmed(name) or shows_in_slurm(name)))
        if not hit:
            return None
        at = fleet.nodes[hit[0]].booted if shows_in_slurm(hit[0]) else fleet.now
        has_no_script = run.batch_host in hit and is_confirmed(run.batch_host)
        found = Hit(run.job, hit, Trouble.REBOOTED.value, min(at, fleet.now), runs_on=True)
        return found._replace(is_a_reboot=True, is_confirmed=has_no_script)


def as_it_turned_out(hit: Hit, job: Job | None) -> Hit | None:
    """None if the run had come to an end of its own. A job may fail before Slurm sees why."""
    if job is None or job.state in _NO_INTERRUPTION:
        return None
    is_the_same_run = job.started == hit.job.started and job.state not in (*ENDED, "PENDING")
    if not is_the_same_run:
        return hit
    # With --no-kill, Slurm takes only the node away.
    left = tuple(name for name in hit.nodes if name not in expand(job.nodes))
    return hit._replace(nodes=left, runs_on=True) if left else None
