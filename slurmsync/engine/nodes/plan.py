"""The main duty: bring Slurm's nodes and the cloud's machines into agreement."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from slurmsync.engine.nodes.rulebook import judge_all
from slurmsync.features.capacity import rests
from slurmsync.features.checks import rules as checks
from slurmsync.features.checks.chain import owes_checks
from slurmsync.features.health import shared_faults as shared
from slurmsync.features.health import troubles, waste
from slurmsync.features.jobs import comments
from slurmsync.features.nodes import progress as machines
from slurmsync.features.nodes import stops as causes
from slurmsync.features.nodes.steps import steps_for
from slurmsync.features.nodes.table import unknown_finding
from slurmsync.features.reconfigure import old_vms
from slurmsync.features.reconfigure import rules as reconfigure
from slurmsync.features.replace import rolls
from slurmsync.features.replace.progress import is_back
from slurmsync.gate import clocks
from slurmsync.gate import foreign_vms as strangers
from slurmsync.model.decision import Decision
from slurmsync.model.error import ErrorKind
from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.hostlists import abridge
from slurmsync.model.machine import StopCause
from slurmsync.model.memory import Loss, Stage, added
from slurmsync.model.node import HALTED, NodeStatus
from slurmsync.model.situation import Situation
from slurmsync.model.step import Action, Step, Topic, Wait, group
from slurmsync.model.verdict import Verdict
from slurmsync.model.words import count

_LOSES_NODES = (
    FindingKind.OUT,
    FindingKind.LEAK,
    FindingKind.BOOT,
    FindingKind.SHARED,
    FindingKind.LEFT_ALONE,
)


def plan(situation: Situation) -> Decision:
    followed, situation = _remember(situation)
    verdicts = judge_all(situation)
    steps, situation = _with_checks(steps_for(verdicts, situation), verdicts, situation)
    steps += comments.before_downs(steps, situation)
    findings = list(_findings(verdicts, steps, situation))
    return followed.then(Decision(situation.memory, steps, findings, verdicts=verdicts))


def _remember(situation: Situation) -> tuple[Decision, Situation]:
    """Bring memory up to date with what was seen. Each part builds on those before it."""
    situation = situation.knowing(clocks.after_a_look(situation))
    losses, resumed = causes.learn(situation), rests.resumed_by_people(situation)
    situation = situation.remembering(
        totals=_with_preemptions(losses, situation),
        rests=resumed,
        drained={name: situation.memory.drained[name] for name in situation.our_drains},
        zone_sizes=dict(Counter(m.zone for m in situation.machines.values() if not m.workers)),
        losses=losses,
        strangers=strangers.still_there(situation),
        old_vms=old_vms.follow(situation),
    )
    if (states := situation.seen.unsuspendable) is not None:
        situation = situation.remembering(unsuspendable={" ".join(sorted(states)): situation.now})
    requests, restarts = machines.follow_requests(situation)
    followed = requests.then(machines.follow_repairs(situation.knowing(requests.memory)))
    boots, endings = rests.follow_boots(situation)
    tallies = rests.tally(endings + restarts, situation)
    resting = rests.next_rests(endings + restarts, tallies, situation)
    watched = troubles.watch(situation)
    memory = followed.memory._replace(troubles=watched, boots=boots, tallies=tallies, rests=resting)
    memory = memory._replace(
        totals=rests.with_failures(memory.totals, endings + restarts, situation)
    )
    situation = situation.knowing(memory._replace(shared_faults=shared.follow(situation)))
    situation = situation.remembering(waste=waste.follow(situation))
    return followed, situation.knowing(rolls.follow(situation, endings))


def _with_preemptions(losses: Mapping[str, Loss], situation: Situation) -> Mapping[str, float]:
    totals, known, new = (
        situation.memory.totals,
        situation.memory.losses,
        Counter[tuple[str, str]](),
    )
    for name, loss in losses.items():
        is_new = name not in known or known[name].happened != loss.happened
        if (
            loss.cause is StopCause.PREEMPTION
            and is_new
            and (nodeset := situation.nodeset_of(name))
        ):
            new[nodeset.name, loss.zone] += 1
    for (name, zone), number in new.items():
        totals = added(totals, "preemptions_total", number, nodeset=name, zone=zone)
    return totals


def _with_checks(
    steps: list[Step], verdicts: Mapping[str, Verdict], situation: Situation
) -> tuple[list[Step], Situation]:
    """Reserve the nodes that may come back on the same machine, or are replaced, before they do.

    Google or a person may start the machine too, and Slurm takes a node back as it registers.
    """

    def brings_back(step: Step) -> bool:
        repaired = (step.action, step.topic) == (Action.RESUME, Topic.REPAIR)
        return (repaired or step.action is Action.START) and owes_checks(step.name, situation)

    if not situation.settings.has_checks:
        return steps, situation
    if situation.seen.reservations is None:
        why = "it is not reserved for its checks yet"
        return [s.wait(Wait.NOT_READY, why) if brings_back(s) else s for s in steps], situation
    ready = [step for step in steps if not step.waiting]
    names = {s.name for s in ready if brings_back(s) or (s.action is Action.DOWN and s.machine)}
    names |= {n for n in verdicts if verdicts[n].status in HALTED and situation.nodes[n].is_down}
    names |= {s.name for s in ready if s.topic is Topic.REPLACE and s.action is not Action.DRAIN}
    for name, row in situation.memory.replacements.items():
        if (
            row.leg is Stage.RETURNING
            and name in situation.nodes
            and not is_back(name, row, situation)
        ):
            names.add(name)
    owing = checks.owe(names, situation)
    return [*steps, *owing.steps], situation.knowing(owing.memory)


def _findings(
    verdicts: Mapping[str, Verdict], steps: Sequence[Step], situation: Situation
) -> Iterator[Finding]:
    def notice(name: str) -> Finding | None:
        verdict = verdicts[name]
        if verdict.status is NodeStatus.unknown:
            return unknown_finding(name, verdict, situation)
        return verdict.notice

    def graded(finding: Finding, names: Sequence[str]) -> Finding:
        grave = finding.about in _LOSES_NODES and not situation.static.isdisjoint(names)
        return finding._replace(names=tuple(names), grave=grave)

    for name, rest in situation.memory.rests.items():
        if rest.reopened is None and (resting := situation.cluster.nodesets.get(name)):
            why = f"nodeset {name} rests after {rest.story}, so that jobs go elsewhere"
            grave = resting.static > 0 and rest.cause != ErrorKind.STOCKOUT.value
            yield Finding(
                FindingKind.CAPACITY, f"{why}; it reopens by itself", (), name, grave=grave
            )
    yield from (graded(found, names) for found, names in group(verdicts, notice).items() if found)
    yield from rolls.findings(situation)
    for leaving in situation.memory.leaving.values():
        names = tuple(sorted(situation.leaving.intersection(situation.nodes)))
        if names or leaving.obstacle:
            yield reconfigure.waiting(leaving)._replace(names=names)
    for nodeset in sorted(situation.settings.nodesets.keys() - situation.cluster.nodesets.keys()):
        problem = f"the settings name a nodeset that the config lacks: {nodeset}"
        meanwhile = "until that is corrected, what it forbids is forbidden for every nodeset"
        yield Finding(FindingKind.SETUP, f"{problem}; {meanwhile}", subject=problem)
    for name, each in situation.cluster.nodesets.items():
        if each.exclusive and situation.settings.of(name).checks:
            why = "Slurm deletes a VM there after its first job, so every job gets a new one"
            text = f"the checks of nodeset {name} cannot run: {why}; remove the setting"
            yield Finding(FindingKind.SETUP, text)
    if left := [step for step in steps if step.waiting is Wait.LEFT_ALONE]:
        text = f"left alone for an hour, because {left[0].detail}"
        yield graded(Finding(FindingKind.LEFT_ALONE, text), [step.name for step in left])
    if unlisted := list(situation.unlisted()):
        text = (
            f"Slurm does not list {count(len(unlisted), 'node')} that the config defines, so "
            f"their VMs are left alone: {abridge(unlisted, 500)}. On Slurm 22.05 the "
            "likely cure is PrivateData=cloud in slurm.conf; otherwise reconfigure Slurm"
        )
        yield Finding(FindingKind.UNLISTED, text, is_error=True)
