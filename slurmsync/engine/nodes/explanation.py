"""Both sides' view of one node, and what a decision makes of it."""

from collections.abc import Iterator, Sequence
from typing import Any

from slurmsync.engine.nodes.rulebook import Rulebook
from slurmsync.features.capacity.rests import rest_ends
from slurmsync.features.replace.state import ReplaceState
from slurmsync.features.replace.view import explain_replacing
from slurmsync.features.replace.wanted import is_outdated
from slurmsync.gate.back_off import retry_of
from slurmsync.model.action import MACHINE_ACTIONS
from slurmsync.model.decision import Decision
from slurmsync.model.finding import TERMS, Severity
from slurmsync.model.fleet import Fleet
from slurmsync.model.hold import NEVER
from slurmsync.model.machine import Machine, nodes_sharing
from slurmsync.model.node import HALTED, NodeStatus
from slurmsync.model.request import Operation
from slurmsync.model.step import Step
from slurmsync.model.verdict import Verdict
from slurmsync.model.words import count, relative
from slurmsync.notify.commands import with_names
from slurmsync.notify.sentences import phrase


def explain(name: str, decision: Decision, book: Rulebook) -> dict[str, Any]:
    """`book` knows what was remembered after the decision."""
    fleet, replacing = book.fleet, book.known.state(ReplaceState)
    node, machine = fleet.pair(name)
    verdict = decision.verdicts.get(name) or book.table.classify(name)
    rule = fleet.rule_for(node) if node else None
    steps = [step for step in decision.steps if _concerns(step, name, machine)]
    next_ = [
        *_steps(name, steps, book),
        *_requests(name, book),
        *_waits(name, book),
        *_left_stopped(name, verdict, book),
        *_account(name, verdict, book),
    ]
    return {
        "node": name,
        "slurm": node and {"state": node.state, "reason": node.reason.text},
        "machine": machine and _machine_as_json(machine),
        "status": verdict.status.value,
        "why": verdict.why,
        "steps": list(map(_step_as_json, steps)),
        "outdated": is_outdated(name, fleet, replacing.templates),
        "drain_rule": rule and {"reason": rule.reason, "action": rule.action.value},
        "replacing": list(explain_replacing(name, fleet, replacing)),
        "next": next_ or ["nothing"],
    }


def _concerns(step: Step, name: str, machine: Machine | None) -> bool:
    is_on_its_tpu = step.action in MACHINE_ACTIONS and step.name in nodes_sharing(name, machine)
    return step.name == name or is_on_its_tpu


def _machine_as_json(machine: Machine) -> dict[str, Any]:
    return {key: getattr(machine, key) for key in ("name", "id", "zone", "status", "spot")}


def _step_as_json(step: Step) -> dict[str, Any]:
    return {
        "action": step.action.value,
        "why": step.why,
        "waiting": step.detail,
        "until": step.until,
    }


def _operation_of(name: str, book: Rulebook) -> Operation | None:
    machine = book.fleet.machines.get(name)
    return book.restarts.requests.operations.get(machine.name if machine else name)


def _steps(name: str, steps: Sequence[Step], book: Rulebook) -> Iterator[str]:
    for step in steps:
        what = phrase(step.action, step.name)
        if not step.waiting:
            yield f"the next pass will {what}: {step.why}"
        elif step.until:
            yield (
                f"slurmsync will {what} {relative(step.until, book.fleet.now)}, and waits because "
                f"{step.detail}"
            )
        elif not (step.action in MACHINE_ACTIONS and _operation_of(name, book)):
            yield f"slurmsync waits to {what}, because {step.detail}"


def _requests(name: str, book: Rulebook) -> Iterator[str]:
    fleet = book.fleet
    if operation := _operation_of(name, book):
        end = relative(operation.sent + fleet.settings.operation_deadline, fleet.now)
        sent = relative(operation.sent, fleet.now)
        yield (
            f"slurmsync asked Google to {phrase(operation.action, name)} {sent}, and waits for "
            f"the result; the request times out {end}"
        )
    machine = fleet.machines.get(name)
    if machine and (retry := retry_of(machine, book.restarts.requests.retries)):
        times = count(retry.failures, "time")
        yield (
            f"the request to {phrase(retry.action, name)} has failed {times}, last with "
            f"{retry.error}"
        )


def _waits(name: str, book: Rulebook) -> Iterator[str]:
    fleet, hold = book.fleet, book.fleet.hold_on(name)
    if hold and hold.owner:
        if hold.until < NEVER:
            yield f"the hold ends {relative(hold.until, fleet.now)}"
        else:
            yield f"the hold lasts until `slurmsync release {name}`"
    if rest := book.capacity.resting.get(fleet.nodeset_name_of(name)):
        reopens = (
            "slurmsync tries one node again "
            f"{relative(rest_ends(rest, fleet.settings_of(name)), fleet.now)}"
        )
        then = f"slurmsync is trying {rest.probe} first" if rest.probing else reopens
        yield f"the powered-down nodes of its nodeset are drained after {rest.story}; {then}"


def _left_stopped(name: str, verdict: Verdict, book: Rulebook) -> Iterator[str]:
    """Its finding will say the same, but only once the node is overdue."""
    is_halted = verdict.status in HALTED and name in book.fleet.machines
    is_spoken_for = verdict.notice or book.fleet.hold_on(name)
    if is_halted and not is_spoken_for and not book.restarts.how_to_recover(name):
        vm = book.fleet.machines[name].noun
        yield f"slurmsync will not restart this {vm}. Start it yourself, or delete it"


def _account(name: str, verdict: Verdict, book: Rulebook) -> Iterator[str]:
    """Who brings the node back, if it is out."""
    outlook = book.health.outlook_of(name)
    if verdict.notice:
        is_handled = (
            verdict.notice.is_handled or TERMS[verdict.notice.about].severity is Severity.INFO
        )
        text = with_names(verdict.notice.text, [name])
        yield text if is_handled else f"it needs a person: {text}"
    elif verdict.status is NodeStatus.unknown:
        yield f"it needs a person: {verdict.why}"
    elif outlook and outlook.says:
        when = f" {relative(outlook.until, book.fleet.now)}" if outlook.until < NEVER else ""
        yield outlook.says + when
    else:
        yield from _not_ours(name, book.fleet)


def _not_ours(name: str, fleet: Fleet) -> Iterator[str]:
    node = fleet.nodes.get(name)
    if node is None and fleet.place(name).defined:
        yield (
            f"it needs a person: Slurm does not list {name}. Either its state is FUTURE, or "
            "Slurm's config files lack it"
        )
    elif node and node.is_down_or_drained and (why := fleet.why_not_managed(name)):
        yield f"slurmsync will not bring {name} back, because {why}"
