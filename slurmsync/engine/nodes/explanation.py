"""Both sides' view of one node, and what a decision makes of it."""

from collections.abc import Iterator, Sequence
from typing import Any

from slurmsync.features.capacity import rests
from slurmsync.features.health import troubles
from slurmsync.features.nodes import restarts as retries
from slurmsync.features.nodes import table
from slurmsync.features.replace import view as fleet
from slurmsync.features.replace.wanted import outdated
from slurmsync.model.decision import Decision
from slurmsync.model.finding import TERMS, Severity
from slurmsync.model.hold import NEVER
from slurmsync.model.node import NodeStatus
from slurmsync.model.observation import Observation
from slurmsync.model.situation import Situation
from slurmsync.model.step import MACHINE_ACTIONS, Step
from slurmsync.model.verdict import Verdict
from slurmsync.model.words import count, relative


def explain(name: str, observation: Observation, decision: Decision) -> dict[str, Any]:
    situation = Situation(observation, decision.memory)
    node, machine = situation.pair(name)
    verdict = decision.verdicts.get(name) or table.classify(name, situation)
    rule = situation.rule_for(node) if node else None
    sharing = machine.workers if machine else ()
    steps = [
        step
        for step in decision.steps
        if step.name == name or (step.name in sharing and step.action in MACHINE_ACTIONS)
    ]
    return {
        "node": name,
        "slurm": node and {"state": node.state, "reason": node.reason.text},
        "machine": machine
        and {key: getattr(machine, key) for key in ("name", "id", "zone", "status", "spot")},
        "status": verdict.status.value,
        "why": verdict.why,
        "steps": [
            {"action": s.action.value, "why": s.why, "waiting": s.detail, "until": s.until}
            for s in steps
        ],
        "outdated": name in outdated(situation.narrowed([name])),
        "drain_rule": rule and {"reason": rule.reason, "action": rule.action.value},
        "replacing": list(fleet.about(name, situation)),
        "next": [*_next(name, situation, steps), *_account(name, verdict, situation)]
        or ["nothing"],
    }


def _next(name: str, situation: Situation, steps: Sequence[Step]) -> Iterator[str]:
    now, memory = situation.now, situation.memory
    machine, nodeset = situation.machines.get(name), situation.nodeset_of(name)
    operation = memory.operations.get(machine.name if machine else name)
    for step in steps:
        if not step.waiting:
            yield f"{step.action.value}, on the next pass: {step.why}"
        elif step.until:
            yield f"{step.action.value} {relative(step.until, now)}, since {step.detail}"
        elif not (operation and step.action in MACHINE_ACTIONS):
            yield f"{step.action.value} waits, since {step.detail}"
    if operation:
        end = relative(operation.sent + situation.settings.operation_deadline, now)
        sent = relative(operation.sent, now)
        yield f"the {operation.action.value} that was sent {sent} is followed, and times out {end}"
    if machine and (retry := retries.retry_of(machine, situation)):
        times = count(retry.failures, "time")
        yield f"{retry.action.value} has failed {times}, last with {retry.error}"
    if (hold := situation.hold_on(name)) and hold.owner:
        if hold.until < NEVER:
            yield f"the hold ends {relative(hold.until, now)}"
        else:
            yield "the hold lasts until `slurmsync release`"
    rest = memory.rests.get(nodeset.name) if nodeset else None
    if rest and rest.reopened is None:
        ends = rests.rest_ends(rest, situation.settings_of(name))
        first = f"one node reopens {relative(ends, now)}"
        then = f"{rest.probe} is being tried" if rest.probing else first
        yield f"its nodeset rests after {rest.story}; {then}"


def _account(name: str, verdict: Verdict, situation: Situation) -> Iterator[str]:
    node = situation.nodes.get(name)
    if verdict.notice and TERMS[verdict.notice.about].severity is Severity.INFO:
        yield verdict.notice.text
    elif verdict.notice or verdict.status is NodeStatus.unknown:
        yield f"it needs a person: {verdict.notice.text if verdict.notice else verdict.why}"
    elif (way := troubles.way_of(name, situation)) and way.says:
        yield f"{way.says} {relative(way.until, situation.now)}" if way.until < NEVER else way.says
    elif node is None and situation.place(name).defined:
        yield "it needs a person: Slurm hides it, as it does a FUTURE node, or its files lack it"
    elif node and (node.is_down or node.is_drained) and (why := situation.why_not_managed(name)):
        yield f"slurmsync does not bring it back, since {why}"
