"""Opens an outage when a node cannot take jobs, and ends it when the node does again."""

from collections.abc import Sequence

from slurmsync.features.health.deadlines import Health
from slurmsync.features.health.offenders import with_offences
from slurmsync.features.health.reboots import follow_reboots
from slurmsync.features.health.state import Effect, HealthState, OpenOutage, Outage, Remedy, Trouble
from slurmsync.features.health.troubles import TRAITS
from slurmsync.model.boot import BootEnd
from slurmsync.model.fleet import Fleet
from slurmsync.model.machine import StopCause
from slurmsync.model.node import Node
from slurmsync.model.timers import Past

_MAY_STOP_A_VM = (Trouble.NOTICE, Trouble.HOST_REPAIR, Trouble.FAULT)  # By their remedies.
_CAUSE_MAY_FOLLOW = 300  # A shutdown script, or Slurm, may see a loss before Google tells of it.


def follow_outages(health: Health, boot_ends: Sequence[BootEnd]) -> HealthState:
    fleet, state = health.fleet, health.state
    found = ((name, health.trouble_with(name)) for name in sorted(health.classifier.suspects()))
    troubles = {name: trouble for name, trouble in found if trouble}
    failed_boots = {end.name: end for end in boot_ends if end.failure}
    outages, ended = {}, []
    for name in sorted({*troubles, *state.outages, *failed_boots}):
        watch = _followed(name, troubles.get(name), failed_boots.get(name), health)
        if watch and watch.outage.ended is None:
            outages[name] = watch
        elif watch and (watch.finding or not TRAITS[watch.outage.cause].is_passing):
            ended.append(watch.outage)
    boot_times, reboots = follow_reboots(state, fleet)
    ended += reboots
    return state._replace(
        troubles=health.timers(troubles),
        outages=outages,
        boot_times=boot_times,
        offences=with_offences(state, ended, fleet.now),
        ended_outages={**state.ended_outages, **{f"{o.node} {o.began}": o for o in ended}},
    )


def _followed(
    name: str, trouble: Trouble | None, failed_boot: BootEnd | None, health: Health
) -> OpenOutage | None:
    fleet, watch = health.fleet, health.state.outages.get(name)
    if watch and not fleet.has_seen(name):
        return watch
    if name not in fleet.nodes:
        return _ended(watch, fleet) if watch else None
    if watch is None:
        cause = Trouble.FAILED_BOOT if failed_boot and trouble is not Trouble.FAULT else trouble
        if cause is None or not _is_an_outage(name, cause, health):
            return None
        watch = _opened(name, cause, health)
    elif trouble is None and _is_back(name, watch, fleet):
        return _ended(watch, fleet)
    return _continued(watch, trouble or Trouble.RETURNING, failed_boot, health)


def _is_an_outage(name: str, trouble: Trouble, health: Health) -> bool:
    """A dynamic node is often on its way up or down, and loses nothing while it is off."""
    fleet, traits = health.fleet, TRAITS[trouble]
    node, is_static = fleet.nodes[name], name in fleet.static
    if traits.is_planned:
        return not _still_runs_jobs(name, fleet) and (is_static or not node.is_off)
    return is_static or not traits.is_passing or health.has_lasted(name, trouble)


def _opened(name: str, trouble: Trouble, health: Health) -> OpenOutage:
    since = Past(min(health.since(name, trouble), health.by_timestamps(name, trouble)))
    idle = None if _still_runs_jobs(name, health.fleet) else since
    outage = _with_cause(Outage(name, since, trouble, idle=idle), trouble, health)
    return OpenOutage(outage, trouble, since)


def _with_cause(outage: Outage, cause: Trouble, health: Health) -> Outage:
    outage = outage._replace(cause=cause, words=_words_for(outage.node, cause, health)[:200])
    if machine := health.fleet.machines.get(outage.node):
        return outage._replace(machine=machine.id, host=outage.host or machine.host)
    return outage


def _words_for(name: str, cause: Trouble, health: Health) -> str:
    fleet, loss = health.fleet, health.classifier.stops.loss_of(name)
    if hold := fleet.hold_on(name):
        return f"{hold.owner}: {hold.why}"
    if loss and loss.cause is StopCause.PERSON:
        return f"{loss.user} stopped its VM"
    if loss and loss.cause is not StopCause.UNKNOWN:
        return str(loss.cause.value)
    if cause is Trouble.NOTICE:
        return fleet.machines[name].fault
    return (
        _what_bars(name, health)
        if cause is Trouble.BARRED
        else _reason_of(fleet.nodes[name], cause)
    )


def _what_bars(name: str, health: Health) -> str:
    reservation = (health.fleet.claims.worked_on or {}).get(name, "")
    closed = health.classifier.reading.closed_partitions.get(name)
    return closed or f"it is in the maintenance reservation {reservation}".strip()


def _reason_of(node: Node, cause: Trouble) -> str:
    """Slurm may leave an old one on a node that is in service."""
    is_current = node.is_down_or_drained or cause is Trouble.FAULT
    return node.reason.text if is_current else ""


def _continued(
    watch: OpenOutage, trouble: Trouble, failed_boot: BootEnd | None, health: Health
) -> OpenOutage:
    fleet, outage = health.fleet, watch.outage
    if _is_a_better_cause(trouble, outage, fleet.now):
        outage = _with_cause(outage, trouble, health)
    if failed_boot and (TRAITS[outage.cause].is_passing or outage.cause is Trouble.FAILED_BOOT):
        outage = outage._replace(cause=Trouble.FAILED_BOOT, words=failed_boot.story)
    if outage.idle is None and not _still_runs_jobs(outage.node, fleet):
        outage = outage._replace(idle=fleet.now)
    is_excused = health.excuse(outage.node, trouble) is not None
    was_given_back = watch.trouble is Trouble.PERSON and trouble is Trouble.SILENT  # By a resume.
    starts_anew = was_given_back or (watch.is_excused and not is_excused)
    since = fleet.now if starts_anew else watch.since
    is_theirs = health.classifier.has_persons_drain(fleet.nodes[outage.node])
    after = OpenOutage(outage, trouble, since, is_excused, is_theirs, watch.finding, watch.subject)
    return watch if after == watch else after  # A row that is the same is not encoded again.


def _still_runs_jobs(name: str, fleet: Fleet) -> bool:
    machine = fleet.machines.get(name)
    return fleet.nodes[name].runs_jobs and machine is not None and machine.is_running


def _is_a_better_cause(trouble: Trouble, outage: Outage, now: float) -> bool:
    if TRAITS[trouble].is_passing:  # The end of a job is the least of causes.
        return outage.cause is Trouble.COMPLETING and trouble is not Trouble.COMPLETING
    if TRAITS[outage.cause].is_passing:
        return True
    has_stopped = trouble in (Trouble.PREEMPTED, Trouble.RUN_LIMIT, Trouble.VM_STOPPED)
    is_ours = TRAITS[outage.cause].is_planned or outage.cause in _MAY_STOP_A_VM
    return has_stopped and now < outage.began + _CAUSE_MAY_FOLLOW and not is_ours


def _is_back(name: str, watch: OpenOutage, fleet: Fleet) -> bool:
    """Of a node with no trouble. One that is off has yet to show that it works."""
    is_on_trial = name in fleet.claims.on_trial and watch.outage.under_way is not None
    return fleet.nodes[name].is_up or not (name in fleet.static or is_on_trial)


def _ended(watch: OpenOutage, fleet: Fleet) -> OpenOutage:
    outage = watch.outage
    node, machine = fleet.pair(outage.node)
    last = outage.under_way
    keeps_the_vm = last is not None and last.remedy not in (Remedy.REPLACE, Remedy.RECREATE)
    has_that_vm = last is not None and machine is not None and machine.id == last.machine
    has_worked = node is not None and keeps_the_vm == has_that_vm
    outage = outage.with_effect(Effect.WORKED if has_worked else Effect.FAILED)
    return watch._replace(outage=outage._replace(ended=fleet.now))
