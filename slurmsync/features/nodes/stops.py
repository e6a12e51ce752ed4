"""Why a machine stopped. The instance does not say, but Compute's operations do."""

from collections.abc import Mapping, Sequence

from slurmsync.model.machine import Phase, StopCause
from slurmsync.model.memory import Loss
from slurmsync.model.node import Node
from slurmsync.model.observation import Event
from slurmsync.model.situation import Situation

_RUN_IS_OVER = (Phase.STOPPING, Phase.STOPPED, Phase.SUSPENDED)
_ASK_AGAIN_FOR = 300  # An event may be listed a little after it happened.
_LOOK_BACK = 1800
_LEAD = 300  # By how much an event may come before the status that it brings.
MOST_QUESTIONS = 50  # About single machines, in one pass.
DELETES = {
    StopCause.PREEMPTION: "preemption deleted its Spot VM",
    StopCause.RUN_LIMIT: "its VM was deleted at its run limit",
}
_STORIES = {
    StopCause.PREEMPTION: "Spot {0} was preempted",
    StopCause.HOST: "{0} was stopped by a host error or maintenance",
    StopCause.GUEST: "{0} was shut down from inside",
    StopCause.RUN_LIMIT: "{0} was stopped at its run limit",
    StopCause.PERSON: "{0} was {2} by {3}",
    StopCause.UNKNOWN: "{0} is {1}, for an unknown cause,",
}


def ended_run(name: str, situation: Situation) -> str:
    """A key for this machine's last run if that has ended, or else ""."""
    node, machine = situation.pair(name)
    if machine:
        ended = machine.ours and not machine.is_tpu and machine.phase in _RUN_IS_OVER
        being_deleted = machine.phase is Phase.STOPPING and (node is None or node.is_off)
        return f"{machine.id} {machine.started}" if ended and not being_deleted else ""
    if node is None or not situation.is_managed_vm(name):
        return ""
    if node.is_up:
        return f"gone {node.slurmd_started}"
    return f"gone at boot {node.reason_time}" if node.has_timed_out else ""


def loss_of(name: str, situation: Situation) -> Loss | None:
    loss = situation.memory.losses.get(name)
    return loss if loss and loss.run == ended_run(name, situation) else None


def cause_of(name: str, situation: Situation) -> StopCause:
    machine = situation.machines.get(name)
    loss = loss_of(name, situation)
    cause = loss.cause if loss else StopCause.UNKNOWN
    preemptible = machine and machine.spot and machine.phase in (Phase.STOPPING, Phase.STOPPED)
    return StopCause.PREEMPTION if cause is StopCause.UNKNOWN and preemptible else cause


def is_explained(name: str, situation: Situation) -> bool:
    """Whether the operations have been read, so that a person's stop would be known."""
    machine = situation.machines.get(name)
    loss = loss_of(name, situation)
    return bool(machine and machine.is_tpu) or (loss is not None and not loss.unread)


def story(name: str, cause: StopCause, situation: Situation) -> str:
    """Such as "its Spot VM was preempted in us-central1-a"."""
    machine, loss = situation.machines[name], situation.memory.losses.get(name)
    verb = "suspended" if machine.phase is Phase.SUSPENDED else "stopped"
    told = _STORIES[cause].format(machine.noun, machine.phase.value, verb, loss and loss.user)
    return f"its {told} in {machine.zone}"


def to_ask_about(situation: Situation) -> dict[str, float]:
    """Each name with the time after which its event must be."""

    def may_have_ended(node: Node, phase: Phase | None) -> bool:
        return phase in _RUN_IS_OVER or (phase is None and (node.is_up or node.is_down))

    since = {}
    for name in (*situation.where(may_have_ended), *situation.without_node):
        if ended_run(name, situation):
            loss = loss_of(name, situation)
            undecided = loss and loss.cause in (StopCause.UNKNOWN, StopCause.GUEST)
            if (
                not loss
                or loss.unread
                or (undecided and situation.now < loss.noticed + _ASK_AGAIN_FOR)
            ):
                since[name] = _earliest_event(name, loss, situation)
    return since


def _earliest_event(name: str, loss: Loss | None, situation: Situation) -> float:
    (node, machine), last = situation.pair(name), situation.memory.clocks.get("last")
    furthest = situation.cloud_now - _LOOK_BACK
    if loss and loss.after:
        return loss.after if machine else max(loss.after, furthest)
    ago = situation.now - last.looked if last and last.looked and not loss else _LOOK_BACK
    looked = situation.cloud_now - ago if 0 <= ago < _LOOK_BACK else None
    stopped = machine.stopped if machine and machine.phase is Phase.STOPPED else None
    if stopped and (looked is None or stopped < looked):
        return stopped - _LOOK_BACK
    return looked - _LEAD if looked and not (node and node.has_timed_out) else furthest


def zones_of(name: str, situation: Situation) -> list[str]:
    machine = situation.machines.get(name)
    return [machine.zone] if machine else situation.zones_of(situation.nodeset_of(name))


def sweeps(since: Mapping[str, float], situation: Situation) -> dict[str, float]:
    """From when to list each zone's events. Old stops, if they are few, are asked about singly."""
    recent = situation.cloud_now - _LOOK_BACK - _LEAD
    old = sorted(
        (n for n in since if since[n] < recent and n in situation.machines), key=since.__getitem__
    )
    zones: dict[str, float] = {}
    for name in since.keys() - old[:MOST_QUESTIONS]:
        for zone in zones_of(name, situation):
            zones[zone] = min(since[name], zones.get(zone, since[name]))
    return zones


def learn(situation: Situation) -> dict[str, Loss]:
    """The losses to remember: what the events say, less those that are over."""
    memory = situation.memory
    kept = {
        name: loss
        for name, loss in memory.losses.items()
        # While a start is tried the VM is STAGING, and it may fall back with the same cause.
        if loss_of(name, situation) or name in memory.operations or not situation.would_see(name)
    }
    for name, (after, refused) in situation.seen.unread_stops.items():
        loss = loss_of(name, situation) or Loss(
            ended_run(name, situation), situation.now, unread=True
        )
        failing = (loss.refused or situation.now) if refused and loss.unread else loss.refused
        kept[name] = loss._replace(after=after, refused=failing)
    for name, events in situation.seen.stops.items():
        kept[name] = _explain(name, events, situation)
    for name in situation.seen.groups.keys() & kept.keys():
        kept[name] = kept[name]._replace(group=situation.seen.groups[name])
    return kept


def _explain(name: str, events: Sequence[Event], situation: Situation) -> Loss:
    node, machine = situation.pair(name)
    if machine:
        events = [e for e in events if e.target_id == machine.id and e.at >= (machine.started or 0)]
    else:  # Its id went with it, so its name must do.
        began = (node.slurmd_started or 0) if node else 0
        events = [e for e in events if e.cause in DELETES and e.at >= began]
    earlier = loss_of(name, situation)
    loss = Loss(ended_run(name, situation), situation.now)
    if earlier:
        loss = loss._replace(noticed=earlier.noticed, group=earlier.group)
    if not events:
        return loss
    # Any stop also shuts the guest down, so that event is the weakest. A person's is the strongest.
    event = max(
        events, key=lambda e: (e.cause is StopCause.PERSON, e.cause is not StopCause.GUEST, e.at)
    )
    return loss._replace(cause=event.cause, happened=event.at, user=event.user, zone=event.zone)
