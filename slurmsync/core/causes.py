"""Why a machine stopped. The instance does not say, but Compute's operations do."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from slurmsync.core.memory import Loss, Past
from slurmsync.core.model import Cause, Phase
from slurmsync.core.situation import Situation

_RUN_IS_OVER = (Phase.STOPPING, Phase.STOPPED, Phase.SUSPENDED)
_ASK_AGAIN_FOR = 300  # An event may be listed a little after it happened.
_LOOK_BACK = 1800


class Event(NamedTuple):
    name: str
    target_id: str
    cause: Cause
    at: float
    user: str = ""


def ended_run(name: str, situation: Situation) -> str:
    """A key for this machine's last run if that has ended, or else ""."""
    node, machine = situation.snapshot.nodes.get(name), situation.snapshot.machines.get(name)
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


def cause_of(name: str, situation: Situation) -> Cause:
    machine = situation.snapshot.machines.get(name)
    loss = loss_of(name, situation)
    cause = loss.cause if loss else Cause.UNKNOWN
    preemptible = machine and machine.spot and machine.phase in (Phase.STOPPING, Phase.STOPPED)
    return Cause.PREEMPTION if cause is Cause.UNKNOWN and preemptible else cause


def is_explained(name: str, situation: Situation) -> bool:
    """Whether the operations have been read, so that a person's stop would be known."""
    machine = situation.snapshot.machines.get(name)
    return bool(machine and machine.is_tpu) or loss_of(name, situation) is not None


def story(name: str, situation: Situation) -> str:
    """Such as "its Spot VM was preempted in us-central1-a"."""
    machine, loss = situation.snapshot.machines[name], loss_of(name, situation)
    its, stopped = f"its {machine.noun}", machine.phase is not Phase.SUSPENDED
    return {
        Cause.PREEMPTION: f"its Spot {machine.noun} was preempted",
        Cause.HOST: f"{its} was stopped by a host error or maintenance",
        Cause.GUEST: f"{its} was shut down from inside",
        Cause.PERSON: f"{its} was {'stopped' if stopped else 'suspended'} by {loss and loss.user}",
        Cause.UNKNOWN: f"{its} is {machine.phase.value}, for an unknown cause,",
    }[cause_of(name, situation)] + f" in {machine.zone}"


def to_ask_about(names: Iterable[str], situation: Situation) -> Iterator[str]:
    for name in names:
        if ended_run(name, situation):
            loss = loss_of(name, situation)
            undecided = loss and loss.cause in (Cause.UNKNOWN, Cause.GUEST)
            if loss is None or (undecided and situation.now < loss.noticed + _ASK_AGAIN_FOR):
                yield name


def earliest_event(names: Sequence[str], situation: Situation) -> float:
    machines = (situation.snapshot.machines.get(name) for name in names)
    stops = [m.stopped for m in machines if m and m.stopped and m.phase is Phase.STOPPED]
    return min([situation.now, *stops]) - _LOOK_BACK


def explain(name: str, events: Sequence[Event], situation: Situation) -> Loss:
    node, machine = situation.snapshot.nodes.get(name), situation.snapshot.machines.get(name)
    if machine:
        events = [e for e in events if e.target_id == machine.id and e.at >= (machine.started or 0)]
    else:  # Its id went with it, and of these causes only preemption deletes a VM.
        began = (node.slurmd_started or 0) if node else 0
        events = [e for e in events if e.cause is Cause.PREEMPTION and e.at >= began]
    earlier = loss_of(name, situation)
    loss = Loss(ended_run(name, situation), earlier.noticed if earlier else Past(situation.now))
    if not events:
        return loss
    # Any stop also shuts the guest down, so that event is the weakest. A person's is the strongest.
    event = max(events, key=lambda e: (e.cause is Cause.PERSON, e.cause is not Cause.GUEST, e.at))
    return loss._replace(cause=event.cause, happened=event.at, user=event.user)
