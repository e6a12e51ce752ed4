"""What has come of our requests about machines."""

from collections.abc import Iterable, Iterator
from functools import partial

from slurmsync.features.nodes.restarts import COMEBACK_LIMIT, COMEBACK_TOPICS
from slurmsync.features.nodes.state import NodesState
from slurmsync.features.nodes.stops import Stops
from slurmsync.gate.requests import Sign, Tracker, about_machines, about_policies, settle
from slurmsync.model.action import PROTECTIONS, RESETS, Action
from slurmsync.model.boot import BootEnd, BootFailure
from slurmsync.model.counters import summary_of
from slurmsync.model.decision import Decision
from slurmsync.model.error import REFUSALS
from slurmsync.model.fleet import Fleet
from slurmsync.model.machine import Machine, Mark, Phase, StopCause
from slurmsync.model.node import Node
from slurmsync.model.request import Operation, ProgressReading, Requests, Retry
from slurmsync.model.step import Outcome, Result, Step
from slurmsync.model.timers import Past
from slurmsync.model.words import printable


def follow_requests(
    stops: Stops, state: NodesState, requests: Requests, progress: ProgressReading
) -> tuple[Decision, list[BootEnd]]:
    """Also returns how the restarts among them ended."""
    fleet = stops.fleet
    patience = fleet.settings.operation_deadline
    tracker = Tracker(fleet, progress.progress, partial(_sign_of, stops), patience)
    still_open, ended = tracker.follow(about_machines(requests.operations))
    told, retries = settle(ended, requests.retries, fleet.now)
    done = [result.step for result in ended if result.outcome is Outcome.DONE]

    def seconds_to_recover(name: str) -> float:
        loss = state.losses.get(name)
        return fleet.now - (loss.noticed if loss else requests.operations[name].sent)

    recoveries = [seconds_to_recover(step.name) for step in done if step.action is Action.START]
    now_open = requests._replace(
        operations=still_open | about_policies(requests.operations),
        retries={n: row for n, row in retries.items() if _still_matters(n, row, requests, fleet)},
    )
    decision = Decision(
        states=[now_open, _with_comebacks(state, done, fleet.now)],
        results=told,
        counts=summary_of("node_recovery_seconds", recoveries),
    )
    return decision, list(_ends_of_restarts(ended))


def _with_comebacks(state: NodesState, done: Iterable[Step], now: Past) -> NodesState:
    comebacks = {
        name: times
        for name, times in state.comebacks.items()
        if now < max(times, default=0) + COMEBACK_LIMIT.within
    }
    for step in done:
        if step.topic in COMEBACK_TOPICS:
            comebacks[step.name] = (*comebacks.get(step.name, ()), now)[-COMEBACK_LIMIT.times :]
    return state._replace(comebacks=comebacks)


def _ends_of_restarts(ended: Iterable[Result]) -> Iterator[BootEnd]:
    for step, outcome, _, error, _ in ended:
        if step.action is Action.START and outcome is Outcome.DONE:
            yield BootEnd(step.name)
        elif step.action is Action.START and error and error.fault in REFUSALS:
            yield BootEnd(step.name, BootFailure(error.fault.value), printable(error.text[:200]))


def _sign_of(stops: Stops, name: str, operation: Operation) -> Sign:
    """Deleted means that the machine is gone, and started that its node is back in service."""
    machine = stops.fleet.machines.get(name)
    if stops.fleet.is_gone(name, operation.target_id):
        return Sign.GONE
    is_still_running = operation.id and not operation.finished
    if machine is None or is_still_running or operation.action is Action.DELETE:
        return _no_sign_yet(machine)
    if operation.action in (*PROTECTIONS, *RESETS):
        return Sign.WORKED if operation.finished else Sign.NONE
    if operation.action is Action.STOP:
        return _no_sign_yet(machine) if machine.is_running else Sign.WORKED
    return _sign_of_a_start(stops, name, machine, operation)


def _no_sign_yet(machine: Machine | None) -> Sign:
    is_changing = machine and machine.phase in (Phase.STARTING, Phase.STOPPING)
    return Sign.UNDER_WAY if is_changing else Sign.NONE


def _sign_of_a_start(stops: Stops, name: str, machine: Machine, start: Operation) -> Sign:
    node = stops.fleet.nodes.get(name)
    if node is None or node.is_off or machine.mark is Mark.PREEMPTED:
        return Sign.OVERTAKEN
    if machine.is_running:
        return Sign.WORKED if _is_back(name, node, machine, stops.fleet) else Sign.BOOTING
    has_run_and_stopped = machine.is_stopped and machine.started != start.last_start
    if not has_run_and_stopped:
        return _no_sign_yet(machine)
    if stops.cause_of(name) in (StopCause.PREEMPTION, StopCause.PERSON):
        return Sign.OVERTAKEN
    return Sign.WORKED if node.has_joined(machine) else Sign.STOPPED_AGAIN


def _is_back(name: str, node: Node, machine: Machine, fleet: Fleet) -> bool:
    """A node that its slurmd has joined, and that stays out, is somebody else's doing."""
    is_ours_to_resume = node.is_down_by_us and not fleet.hold_on(name)
    return node.has_joined(machine) and not is_ours_to_resume


def _still_matters(name: str, retry: Retry, requests: Requests, fleet: Fleet) -> bool:
    """A failure is forgotten once its machine is gone, or needs that action no more."""
    if retry.action is Action.DELETE_POLICY:
        return True
    if fleet.is_gone(name, retry.target_id):
        return False
    node, machine = fleet.pair(name)
    if node is None or machine is None:
        return True
    return _still_needs(retry.action, node, machine, requests, fleet)


def _still_needs(
    action: Action, node: Node, machine: Machine, requests: Requests, fleet: Fleet
) -> bool:
    if action is Action.PROTECT:
        return fleet.hold_on(machine.name) is not None and not machine.protected
    if action is Action.UNPROTECT:
        return machine.name in fleet.seen.holds.protected
    if action is Action.MAINTAIN:
        return bool(machine.fault)
    if action is Action.RESET:
        return node.is_down_or_drained
    if action is Action.REPORT_HOST:  # Of a stopped VM, only an unanswered report is repeated.
        may_be_sent = not machine.is_stopped or node.name in requests.unanswered
        return may_be_sent and fleet.asks_for_repair(node)
    return not (node.is_up and machine.is_running)
